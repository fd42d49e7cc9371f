//! How links end: by a clean close, and by the expiry of a session key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use rota_engine::Lane::{Batches, Consensus};
use rota_engine::{BoxError, PublicKey, Signature, Signer, Timestamp};
use tokio::time::{Instant, sleep};

use crate::relay::Conditions;
use crate::simulation::flows::{CLOCK, Cluster};
use crate::simulation::log;

const HOUR: u64 = 3_600_000;

fn far() -> Conditions {
    Conditions { delay: Duration::from_millis(50), ..Default::default() }
}

async fn until(holds: impl Fn() -> bool) -> Duration {
    let (start, real_start) = (Instant::now(), std::time::Instant::now());
    while !holds() {
        assert!(real_start.elapsed().as_secs() < 60, "gave up waiting");
        sleep(Duration::from_millis(5)).await;
    }
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_cannot_be_flushed_delays_a_close_briefly_and_no_other_peer() {
    let cluster = Cluster::start(&[far(); 3], 4).await;
    cluster.net.stall(2, Duration::from_secs(60));
    for to in [1, 2] {
        cluster.offer((0, to, Consensus), 200, 60_000);
        cluster.offer((0, to, Batches), 50_000, 60_000);
    }
    sleep(Duration::from_millis(1)).await;
    let start = Instant::now();
    let ((), told) = tokio::join!(cluster.close(0), until(|| !cluster.is_linked(1, 0)));
    assert_eq!([Consensus, Batches].map(|lane| cluster.arrived_bytes((0, 1, lane))), [200, 50_000]);
    assert!(told.as_millis() < 400 && start.elapsed().as_millis() < 1100, "{told:?}");
}

#[derive(Default)]
struct Switch {
    is_off: AtomicBool,
    calls: AtomicUsize,
}

struct Switched(Arc<dyn Signer>, Arc<Switch>);

impl Signer for Switched {
    fn public_key(&self) -> PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<Signature, BoxError> {
        self.1.calls.fetch_add(1, Ordering::Relaxed);
        if self.1.is_off.load(Ordering::Relaxed) { Err("off".into()) } else { self.0.sign(message) }
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_outlives_its_session_keys_only_while_they_are_renewed() {
    let switch = Arc::new(Switch::default());
    let signer = |key| Arc::new(Switched(key, switch.clone())) as _;
    let cluster = Cluster::start_with(&[far(); 2], 4, 0, signer).await;
    cluster.offer((0, 1, Consensus), 200, 1000);
    let calls = || switch.calls.load(Ordering::Relaxed);
    cluster.measure(30.0).await;
    assert_eq!(calls(), 4, "two for each bind, and none for a handshake");

    CLOCK.set(Timestamp(23 * HOUR));
    until(|| calls() >= 6).await;
    cluster.measure(60.0).await;
    switch.is_off.store(true, Ordering::Relaxed);
    CLOCK.set(Timestamp(46 * HOUR));
    until(|| log::lines("session_key_not_renewed").len() >= 2).await;
    // It fails if there has been any news of the link.
    assert!(cluster.measure(30.0).await[&(0, 1, Consensus)].bytes > 0);

    CLOCK.set(Timestamp(47 * HOUR + 1));
    assert!(until(|| !cluster.is_linked(0, 1)).await <= Duration::from_secs(6));
    sleep(Duration::from_secs(20)).await;
    assert!(!cluster.is_linked(0, 1) && !cluster.is_linked(1, 0));
    assert!(!log::lines("its session key has expired").is_empty());
    assert!(!log::lines("this node's session key expired").is_empty());

    switch.is_off.store(false, Ordering::Relaxed);
    until(|| cluster.is_linked(0, 1)).await;
}
