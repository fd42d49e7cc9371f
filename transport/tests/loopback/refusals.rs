//! Strangers, garbage, and committees that differ.

use std::sync::Arc;

use rota_engine::{
    BoxError, Committee, CommitteeSpec, Epoch, Incoming, Lane, PublicKey, Roster, SecretKey,
    Signature, Signer, Weight,
};
use rota_transport::Transport;
use tokio::net::UdpSocket;

use crate::raw::{Raw, hello};
use crate::support::*;

#[tokio::test]
async fn a_stranger_is_refused_and_both_sides_say_why() {
    let (member, stranger) = Node::pair();
    let at_member = member.join(&spec(&[&member]));
    let at_stranger = stranger.join(&spec(&[&member, &stranger]));
    logged(&["peer_refused", &stranger.key.to_string(), "in no committee"]).await;
    logged(&["peer_refused", &member.name(), "does not accept this node's key"]).await;
    assert!(is_quiet(&at_member, Lane::Consensus).await);
    assert!(is_quiet(&at_stranger, Lane::Consensus).await);
}

#[tokio::test]
async fn another_key_at_a_members_address_is_refused() {
    let (a, b) = Node::pair();
    let _at_b = b.join(&spec(&[&b]));
    let (mut spec, expected) = (spec(&[&a]), secret().public_key());
    spec.validators.push(validator(expected, b.validator().address));
    let at_a = a.join(&spec);
    logged(&["peer_refused", &name(expected), "another key", &b.key.to_string()]).await;
    assert!(is_quiet(&at_a, Lane::Consensus).await);
}

/// Shows one key and signs with another.
struct Impostor(PublicKey, Arc<SecretKey>);

impl Signer for Impostor {
    fn public_key(&self) -> PublicKey {
        self.0
    }

    fn sign(&self, message: &[u8]) -> Result<Signature, BoxError> {
        self.1.sign(message)
    }
}

#[tokio::test]
async fn a_members_public_key_without_its_secret_is_refused_in_both_directions() {
    let (node, member, spec) = Raw::with_node();
    let impostor = || Arc::new(Impostor(member.key, secret()));
    let answering = Transport::bind(([127, 0, 0, 1], 0).into(), impostor()).unwrap();
    let mut roster = Roster::of(&Committee::new(spec.clone()).unwrap(), &member.key);
    roster.peers[0].address = None;
    let _joined = answering.join_roster(roster).unwrap();
    let network = node.join_via(&spec, member.key, &answering.local_addr().to_string());
    logged(&["peer_refused", &name(member.key), "BadSignature"]).await;

    let dialling = Raw::new(impostor());
    let (connection, _hellos) = dialling.greet(&node, &hello(1, &spec)).await;
    let error = soon(connection.closed()).await;
    assert!(error.to_string().contains("BadSignature"), "{error}");
    assert!(is_quiet(&network, Lane::Consensus).await);
}

#[tokio::test]
async fn both_sides_name_what_differs_between_their_committees() {
    type Edit = fn(&mut CommitteeSpec);
    let cases: [(Edit, &str, &str); 6] = [
        (|s| s.network = "main".into(), r#"\"test\" here and \"main\""#, r#"\"main\" here"#),
        (|s| s.suspension.suspend_after = 3, "suspend_after is 2 here and 3", "is 3 here and 2"),
        (|s| s.limits.max_execution_lag = 9, "max_execution_lag is 64 here", "is 9 here and 64"),
        (|s| s.validators[2].weight = Weight(5), "weight 1 here and 5", "weight 5 here and 1"),
        (|s| s.validators.swap(0, 1), "place 1 here and 2", "place 1 here and 2"),
        (|s| _ = s.validators.pop(), "listed only here", "listed only there"),
    ];
    for (edit, seen_by_a, seen_by_b) in cases {
        let ((a, b), absent) = (Node::pair(), Node::new());
        let ours = spec(&[&a, &b, &absent]);
        let mut theirs = ours.clone();
        edit(&mut theirs);
        let (at_a, at_b) = (a.join(&ours), b.join(&theirs));
        logged(&["peer_refused", &format!("peer={:?}", b.name()), "shard=0", seen_by_a]).await;
        logged(&["peer_refused", &format!("peer={:?}", a.name()), "shard=0", seen_by_b]).await;
        assert!(is_quiet(&at_a, Lane::Consensus).await && is_quiet(&at_b, Lane::Consensus).await);
    }
}

#[tokio::test]
async fn another_epoch_other_names_and_other_timeouts_are_no_conflict() {
    let edits: [fn(&mut CommitteeSpec); 3] = [
        |spec| (spec.epoch, spec.suspension.suspend_after) = (Epoch(1), 7),
        |spec| spec.validators[0].name = "renamed".into(),
        |spec| spec.timing.view_timeout *= 2,
    ];
    for edit in edits {
        let (a, b) = Node::pair();
        let mut other = spec(&[&a, &b]);
        edit(&mut other);
        connected((&a, &a.join(&spec(&[&a, &b]))), (&b, &b.join(&other))).await;
    }
}

#[tokio::test]
async fn garbage_strangers_and_half_open_connections_keep_no_member_out() {
    let ((a, b), late) = (Node::pair(), Node::new());
    let (spec, target) = (spec(&[&a, &b, &late]), a.transport.local_addr());
    let (_port, nowhere) = silent_port();
    let (at_a, at_b) = (a.join_via(&spec, late.key, &nowhere), b.join(&spec));
    connected((&a, &at_a), (&b, &at_b)).await;

    let relay = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let mut noise = blake3::Hasher::new().finalize_xof();
    for size in (0..2000).step_by(3) {
        let mut datagram = vec![0; size];
        noise.fill(&mut datagram);
        relay.send_to(&datagram, target).await.unwrap();
        tokio::task::yield_now().await;
    }

    // The relay passes on first packets and no answers, which leaves the handshakes half open.
    let stranger = Raw::new(secret());
    let (mut half_open, mut datagram) = (Vec::new(), [0; 2000]);
    for _ in 0..300 {
        half_open.push(stranger.dial(relay.local_addr().unwrap()));
        let size = loop {
            match soon(relay.recv_from(&mut datagram)).await.unwrap() {
                (size, from) if from != target => break size,
                _ => {}
            }
        };
        relay.send_to(&datagram[..size], target).await.unwrap();
    }
    for _ in 0..100 {
        let connection = soon(stranger.dial(target)).await.unwrap();
        assert!(soon(connection.closed()).await.to_string().contains("error 49"));
    }
    let lines = lines_with(&["peer_refused", &stranger.key.to_string()]);
    assert!((1..10).contains(&lines.len()), "{lines:?}");

    exchange((&a, &at_a), (&b, &at_b), Lane::Consensus).await;
    drop(at_b);
    assert_eq!(news(&at_a).await, Incoming::Disconnected(b.key));
    connected((&a, &at_a), (&late, &late.join(&spec))).await;
}

#[tokio::test]
async fn a_members_idle_connections_are_closed_and_spare_its_link() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let (link, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    let dials: Vec<_> = (0..50).map(|_| raw.dial(node.transport.local_addr())).collect();
    for dial in dials {
        if let Ok(idle) = soon(dial).await {
            soon(idle.closed()).await;
        }
    }
    assert!(link.close_reason().is_none() && is_quiet(&network, Lane::Consensus).await);
}
