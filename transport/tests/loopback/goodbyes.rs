//! The last frames before a clean close.

use bytes::Bytes;
use rota_engine::{Incoming, Lane, Network, Shard};

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Close,
    LeaveAndClose,
    LeaveOnlyShard,
    LeaveOneOfTwo,
}

#[tokio::test]
async fn what_was_queued_arrives_before_the_news_that_its_sender_has_gone() {
    use Ending::*;
    for ending in [Close, LeaveAndClose, LeaveOnlyShard, LeaveOneOfTwo] {
        let (a, b) = Node::pair();
        let mut spec = spec(&[&a, &b]);
        let (at_a, at_b) = link(&a, &b, &spec).await;
        spec.shard = Shard(1);
        let other = if ending == LeaveOneOfTwo { Some(link(&a, &b, &spec).await) } else { None };
        let batch = Bytes::from(vec![7; 100_000]);
        at_a.send(&b.key, Lane::Batches, batch.clone());
        at_a.send(&b.key, Lane::Consensus, "goodbye".into());
        a.transport.messenger().send(&b.key, "farewell").unwrap();
        let _kept = (ending == Close).then_some(at_a);
        if matches!(ending, Close | LeaveAndClose) {
            a.transport.close().await;
        }
        assert_eq!(news(&at_b).await, Incoming::Frame(a.key, "goodbye".into()));
        assert_eq!(news(&at_b).await, Incoming::Disconnected(a.key));
        assert_eq!(next(&at_b, Lane::Batches).await, Incoming::Frame(a.key, batch));
        assert_eq!(soon(b.transport.messenger().receive()).await.unwrap().bytes, "farewell");
        if let Some((at_a, at_b)) = &other {
            exchange((&a, at_a), (&b, at_b), Lane::Consensus).await;
        }
    }
}
