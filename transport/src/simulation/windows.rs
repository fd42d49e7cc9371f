//! Receive windows, and the pool that they borrow from.

use std::sync::Arc;
use std::time::Duration;

use quinn::congestion::CubicConfig;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::queues::limits::{FIRST_CREDIT, LARGEST_STREAM_WINDOW, MOST_BORROWED, WINDOW_POOL};
use crate::relay::Conditions;
use crate::simulation::network::Net;
use crate::simulation::plain_quic::connect;
use crate::wire::flow::{Grants, Windows};

/// Reads `mebibytes`, and takes `millis` for each.
async fn read(grants: &mut Grants, mebibytes: usize, millis: u64) {
    for _ in 0..4 * mebibytes {
        sleep(Duration::from_millis(millis) / 4).await;
        grants.count_read(1 << 18).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fast_stream_borrows_within_bounds_and_a_slow_or_ended_one_gives_back() {
    let (net, pool) = (Net::default(), Arc::new(Semaphore::new(WINDOW_POOL)));
    let sockets = [0, 1].map(|node| net.socket(node, Conditions::default()));
    let [connection, _peer] = connect(sockets, Arc::new(CubicConfig::default())).await;
    let windows = Arc::new(Windows::new(connection.clone(), 255, pool.clone()));
    let start = async || Grants::start(connection.open_uni().await.unwrap(), windows.clone()).await;
    let lent = || WINDOW_POOL - pool.available_permits();

    let mut streams = [start().await, start().await, start().await];
    read(&mut streams[0], 10, 1000).await;
    assert_eq!(lent(), 0);
    read(&mut streams[0], 50, 0).await;
    assert_eq!(lent(), LARGEST_STREAM_WINDOW - FIRST_CREDIT);
    read(&mut streams[0], 100, 2000).await;
    assert_eq!(lent(), 0);

    for stream in &mut streams {
        read(stream, 50, 0).await;
    }
    assert_eq!(lent(), MOST_BORROWED);
    drop(streams);
    assert_eq!(lent(), MOST_BORROWED, "the peer still has its credit");
    drop(windows);
    assert_eq!(lent(), 0);
}
