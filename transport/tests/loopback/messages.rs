//! The application's own messages.

use rota_engine::{Committee, CommitteeSpec, Lane, Shard};
use rota_transport::{MAX_MESSAGE_BYTES, Message, MessageError};

use crate::support::*;

fn from(node: &Node, text: &'static str) -> Option<Message> {
    Some(Message { from: node.key, bytes: text.into() })
}

#[tokio::test]
async fn a_broadcast_reaches_every_validator_of_the_shard_and_the_sender() {
    let (a, b) = Node::pair();
    let _networks = link(&a, &b, &spec(&[&a, &b])).await;
    let (at_a, at_b) = (a.transport.messenger(), b.transport.messenger());
    assert_eq!(at_a.broadcast(Shard(0), "all"), Ok(2));
    assert_eq!(soon(at_a.receive()).await, from(&a, "all"));
    assert_eq!(soon(at_b.receive()).await, from(&a, "all"));

    assert_eq!(at_a.send(&b.key, vec![7; MAX_MESSAGE_BYTES]), Ok(()));
    assert_eq!(soon(at_b.receive()).await.unwrap().bytes.len(), MAX_MESSAGE_BYTES);
    let over = MAX_MESSAGE_BYTES + 1;
    assert_eq!(at_a.send(&b.key, vec![7; over]), Err(MessageError::TooLarge(over)));
    assert_eq!(at_a.broadcast(Shard(9), ""), Err(MessageError::UnknownShard(Shard(9))));

    b.transport.close().await;
    assert_eq!(soon(at_b.receive()).await, None);
    assert_eq!(at_b.send(&a.key, ""), Err(MessageError::Closed));
    until(|| at_a.send(&b.key, "") == Err(MessageError::NotConnected)).await;
}

#[tokio::test]
async fn contacts_link_nodes_that_share_no_shard() {
    let (a, b) = Node::pair();
    let (ours, theirs) = (spec(&[&a]), CommitteeSpec { shard: Shard(1), ..spec(&[&b]) });
    let (shard_a, shard_b) = (a.join(&ours), b.join(&theirs));
    let (at_a, at_b) = (a.transport.messenger(), b.transport.messenger());
    assert_eq!(at_a.send(&b.key, ""), Err(MessageError::UnknownPeer(b.key)));
    at_a.add_contacts(&Committee::new(theirs).unwrap());
    at_b.add_contacts(&Committee::new(ours).unwrap());
    until(|| at_a.broadcast(Shard(1), "across") == Ok(1)).await;
    assert_eq!(soon(at_b.receive()).await, from(&a, "across"));
    assert!(is_quiet(&shard_a, Lane::Consensus).await && is_quiet(&shard_b, Lane::Consensus).await);

    at_a.remove_contacts(Shard(1));
    assert_eq!(at_a.send(&b.key, ""), Err(MessageError::UnknownPeer(b.key)));
    until(|| at_b.send(&a.key, "") == Err(MessageError::NotConnected)).await;
}

#[tokio::test]
async fn unread_messages_fill_a_bounded_queue_and_hold_up_no_lane() {
    let (a, b) = Node::pair();
    let (shard_a, shard_b) = link(&a, &b, &spec(&[&a, &b])).await;
    let (at_a, at_b) = (a.transport.messenger(), b.transport.messenger());
    for to in [a.key, b.key] {
        let mut queued = 0;
        for _ in 0..30 {
            queued += usize::from(at_a.send(&to, vec![0; MAX_MESSAGE_BYTES]).is_ok());
            for lane in Lane::ALL {
                exchange((&a, &shard_a), (&b, &shard_b), lane).await;
            }
        }
        assert!((4..=12).contains(&queued), "{queued}");
        for _ in 0..queued {
            soon(if to == a.key { &at_a } else { &at_b }.receive()).await.unwrap();
        }
    }
}
