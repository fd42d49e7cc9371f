//! The tests that any [`Network`] must pass.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use crate::api::{Incoming, Lane, Network, Peer, Roster};
use crate::committee::{Committee, CommitteeSpec, Validator};
use crate::primitives::{Epoch, PublicKey, SecretKey, Signer, Weight};

/// Only a broken network comes near it.
const PATIENCE: Duration = Duration::from_secs(60);

/// Makes the networks under test, on a medium that loses nothing by itself, such as loopback.
pub trait NetworkHarness {
    /// What is tested. Dropping one leaves its shard.
    type Network: Network;
    /// A node that has its address and has joined nothing yet.
    type Endpoint;

    /// Makes a new node that proves `signer`'s key, and gives its `host:port`.
    fn open(&mut self, signer: Arc<dyn Signer>) -> (Self::Endpoint, String);

    /// Has the node start to link with the peers of `roster`.
    fn join(&mut self, endpoint: Self::Endpoint, roster: Roster) -> Self::Network;
}

/// Checks the promises of [`Network`]. It needs a tokio runtime with the time driver.
///
/// # Panics
/// At the first promise that is broken, which the message names.
pub async fn check_network(harness: impl NetworkHarness) {
    let bench = &mut Bench { harness, keys: 0 };
    frames_keep_their_lane_and_limit(bench).await;
    an_unread_lane_is_bounded_and_holds_up_nothing(bench).await;
    an_update_keeps_those_who_stay_and_tells_of_those_who_go(bench).await;
    a_follower_is_linked_once_it_is_admitted(bench).await;
}

async fn frames_keep_their_lane_and_limit(bench: &mut Bench<impl NetworkHarness>) {
    let [a, b] = bench.linked().await;
    for (lane, limit) in Lane::ALL.into_iter().zip(a.roster.max_frame_bytes) {
        let longest: Vec<_> = (0..limit).map(|i| (i % 251) as u8).collect();
        let before = b.network.received(&a.key, lane);
        a.deliver(&b, lane, longest).await;
        let after = b.network.received(&a.key, lane);
        assert!(after == 0 || after >= before + limit as u64, "`received` left bytes out");
        b.deliver(&a, lane, "").await;
        a.network.send(&b.key, lane, vec![0; limit + 1].into());
        if let Incoming::Frame(_, frame) = a.repeat_until_heard(&b, lane).await {
            assert!(frame.len() <= limit, "a frame over its lane's limit was delivered");
        }
    }

    let [a, b] = bench.linked().await;
    let raised = a.roster.max_frame_bytes.map(|limit| limit + 1);
    for end in [&a, &b] {
        end.network.update(Roster { max_frame_bytes: raised, ..end.roster.clone() });
    }
    a.deliver(&b, Lane::Batches, vec![0; raised[Lane::Batches as usize]]).await;

    let key = a.key;
    drop(a);
    b.expect(Lane::Consensus, Incoming::Disconnected(key), "news of a peer that left").await;
}

async fn an_unread_lane_is_bounded_and_holds_up_nothing(bench: &mut Bench<impl NetworkHarness>) {
    const OFFERED: usize = 1024;
    let [flooder, honest, target] = bench.linked().await;
    let frame = Bytes::from(vec![0; 512 << 10]);
    for sent in 0..OFFERED {
        flooder.network.send(&target.key, Lane::Batches, frame.clone());
        if sent % 4 == 0 {
            flooder.deliver(&target, Lane::Consensus, "vote").await;
        }
    }
    honest.network.send(&target.key, Lane::Batches, "mine".into());
    let (mut kept, mut heard_honest, mut is_drained) = (0, false, false);
    while !(heard_honest && is_drained) {
        match flooder.repeat_until_heard(&target, Lane::Batches).await {
            Incoming::Frame(from, _) if from == honest.key => heard_honest = true,
            Incoming::Frame(_, received) if received == frame => kept += 1,
            _ => is_drained = true,
        }
    }
    assert!(kept <= OFFERED / 2, "an unread lane kept {kept} of {OFFERED} frames of 512 KiB");
}

async fn an_update_keeps_those_who_stay_and_tells_of_those_who_go(
    bench: &mut Bench<impl NetworkHarness>,
) {
    let [a, b, leaver] = bench.linked().await;
    let mut spec = a.roster.committee.spec().clone();
    spec.validators.pop();
    let mut expected = BTreeSet::new();
    // `b` stays in epoch 0.
    for epoch in 1..=32u64 {
        let frame = Bytes::from(epoch.to_string().repeat(1000));
        a.network.send(&b.key, Lane::Batches, frame.clone());
        b.network.send(&a.key, Lane::Batches, frame.clone());
        expected.insert(frame);
        let next = committee(CommitteeSpec { epoch: Epoch(epoch), ..spec.clone() });
        a.network.update(Roster::of(&next, &a.key));
        tokio::task::yield_now().await;
    }
    for end in [&a, &b] {
        let mut missing = expected.clone();
        while !missing.is_empty() {
            let incoming = end.next(Lane::Batches, "the frames sent during updates").await;
            if let Incoming::Frame(_, frame) = incoming {
                missing.remove(&frame);
            }
        }
    }
    a.expect(Lane::Consensus, Incoming::Disconnected(leaver.key), "news of a removed peer").await;
    leaver.expect(Lane::Consensus, Incoming::Disconnected(a.key), "news of being removed").await;
    // Any news of the link that stayed would come before these.
    a.deliver(&b, Lane::Consensus, "vote").await;
    b.deliver(&a, Lane::Consensus, "vote").await;
}

async fn a_follower_is_linked_once_it_is_admitted(bench: &mut Bench<impl NetworkHarness>) {
    let [a, b] = bench.linked().await;
    let (endpoint, Validator { name, key, .. }) = bench.open();
    let follower = bench.join(endpoint, key, &a.roster.committee);
    // Time to be refused. Nothing depends on whether it was enough.
    sleep(Duration::from_millis(200)).await;
    follower.network.send(&a.key, Lane::Consensus, "early".into());
    b.deliver(&a, Lane::Consensus, "not a stranger's").await;

    let mut roster = a.roster.clone();
    roster.peers.push(Peer { name, key, address: None });
    a.network.update(roster);
    a.expect(Lane::Consensus, Incoming::Connected(key), "a link to a new follower").await;
    follower.expect(Lane::Consensus, Incoming::Connected(a.key), "a link to a member").await;
    a.deliver(&follower, Lane::CatchUp, "block").await;
    follower.deliver(&a, Lane::Batches, "thanks").await;
}

fn committee(spec: CommitteeSpec) -> Committee {
    Committee::new(spec).expect("the harness gives each node an address of its own")
}

struct Bench<H> {
    harness: H,
    keys: u8,
}

impl<H: NetworkHarness> Bench<H> {
    fn open(&mut self) -> (H::Endpoint, Validator) {
        self.keys += 1;
        let secret = SecretKey::from_seed([self.keys; 32]);
        let (name, key) = (format!("node{}", self.keys), secret.public_key());
        let (endpoint, address) = self.harness.open(Arc::new(secret));
        (endpoint, Validator { name, key, address, weight: Weight(1) })
    }

    fn join(&mut self, endpoint: H::Endpoint, key: PublicKey, of: &Committee) -> End<H::Network> {
        let roster = Roster::of(of, &key);
        End { key, network: self.harness.join(endpoint, roster.clone()), roster }
    }

    /// A new committee, each of whose members has been told of its link to each other.
    async fn linked<const N: usize>(&mut self) -> [End<H::Network>; N] {
        let opened: [_; N] = std::array::from_fn(|_| self.open());
        let validators = opened.iter().map(|(_, validator)| validator.clone()).collect();
        let committee = committee(CommitteeSpec::new("conformance", validators));
        let ends = opened.map(|(endpoint, one)| self.join(endpoint, one.key, &committee));
        for end in &ends {
            let mut missing: BTreeSet<_> = end.roster.peers.iter().map(|peer| peer.key).collect();
            while !missing.is_empty() {
                match end.next(Lane::Consensus, "links to all members").await {
                    Incoming::Connected(key) => assert!(missing.remove(&key), "a link came twice"),
                    other => panic!("expected news of a link, and got {other:?}"),
                }
            }
        }
        ends
    }
}

struct End<N> {
    key: PublicKey,
    roster: Roster,
    network: N,
}

impl<N: Network> End<N> {
    async fn next(&self, lane: Lane, what: &str) -> Incoming {
        let incoming = timeout(PATIENCE, self.network.receive(lane)).await;
        let incoming = incoming.unwrap_or_else(|_| panic!("gave up waiting for {what} ({lane:?})"));
        incoming.unwrap_or_else(|| panic!("the network closed before {what}"))
    }

    async fn expect(&self, lane: Lane, expected: Incoming, what: &str) {
        let found = self.next(lane, what).await;
        assert!(
            found == expected,
            "expected {what} ({lane:?}), and got {:.99}",
            format!("{found:?}")
        );
    }

    /// Sends `frame`, which must be the next thing that `to` gets on `lane`.
    async fn deliver(&self, to: &Self, lane: Lane, frame: impl Into<Bytes>) {
        let frame = frame.into();
        self.network.send(&to.key, lane, frame.clone());
        to.expect(lane, Incoming::Frame(self.key, frame), "the frame that was sent").await;
    }

    /// The next thing that `to` gets on `lane`. For as long as nothing comes, this sends a marker.
    async fn repeat_until_heard(&self, to: &Self, lane: Lane) -> Incoming {
        let mut next = std::pin::pin!(to.next(lane, "a frame after dropped ones"));
        loop {
            match timeout(Duration::from_millis(50), &mut next).await {
                Ok(incoming) => return incoming,
                Err(_) => self.network.send(&to.key, lane, "marker".into()),
            }
        }
    }
}
