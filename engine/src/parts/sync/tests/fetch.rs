//! Fetching blocks and batches.

use std::sync::Arc;

use crate::api::Lane;
use crate::io::{Message, RequestId};
use crate::parts::common::Io;
use crate::parts::sync::{BlocksAnswer, Syncer};
use crate::primitives::{Height, Members};
use crate::tests::fixture::{Fixture, ME, TIMEOUT, at, index, ms, unknown_block};
use crate::types::{BatchRef, Block, Position};

const MEGABYTE: u64 = 1_000_000;

struct Subject {
    f: Fixture,
    io: Io,
    sync: Syncer,
    is_held: bool,
}

impl Subject {
    fn new() -> Self {
        let f = Fixture::new(ME);
        Self { io: f.io(), f, sync: Syncer::new(None), is_held: false }
    }

    /// A block of leader 0 that names a megabyte of validator 1's, which this node lacks.
    fn block(&mut self) -> (Arc<Block>, BatchRef) {
        let content = vec![7; MEGABYTE as usize];
        let batch = self.f.forge.batch(index(1), Position::default(), &content).reference;
        (self.f.block_with(&self.f.genesis(), |block| block.payload = vec![batch]), batch)
    }

    /// That block has come as a proposal, at time 0.
    fn with_proposal() -> (Self, BatchRef) {
        let mut s = Self::new();
        let (block, batch) = s.block();
        s.f.tree.insert(&s.f.config.committee, block, Some(ms(0))).unwrap();
        (s, batch)
    }

    /// That block was fetched, and its batch has been asked for at time 0.
    fn with_request() -> (Self, (usize, RequestId)) {
        let mut s = Self::new();
        let (block, _) = s.block();
        s.f.extend(&[block]);
        let [asked] = s.step(0)[..] else { panic!("one request") };
        (s, asked)
    }

    fn receive(&mut self, now: u64, peer: usize, lane: Lane, count: u64) {
        self.io.clock.begin_step(at(now));
        self.sync.on_received(self.f.key(peer), lane, count, &self.io);
    }

    /// Who is asked in a step, with the id of each request.
    fn step(&mut self, now: u64) -> Vec<(usize, RequestId)> {
        let Self { f, io, sync, is_held } = self;
        io.clock.begin_step(at(now));
        sync.fetch(std::iter::empty(), f.tree.nodes(), |_| *is_held, f.chain(), io);
        let asked = |(to, message): (Members, _)| match message {
            Message::GetBatches { request, .. } | Message::GetBlocks { request, .. } => {
                to.iter().map(move |peer| (peer.get(), request))
            }
            other => panic!("{other:?}"),
        };
        f.take(io).sent.into_iter().flat_map(asked).collect()
    }

    /// When it first asks, while `peer` sends so many bytes a second on `lane`.
    fn asks_at(&mut self, peer: usize, lane: Lane, rate: u64) -> u64 {
        let mut asks = |now: &u64| {
            self.receive(*now, peer, lane, now * rate / 1000);
            !self.step(*now).is_empty()
        };
        (50..100_000).step_by(50).find(&mut asks).expect("it asks in the end")
    }
}

#[test]
fn a_request_that_gets_nothing_goes_to_another_peer_after_a_timeout() {
    let (mut s, (first, _)) = Subject::with_request();
    assert_eq!(s.step(TIMEOUT - 1), []);
    assert!(matches!(s.step(TIMEOUT)[..], [(second, _)] if second != first));
}

/// In turn with one that keeps serving an abandoned branch, it would only ever be asked for what does not join.
#[test]
fn a_peer_whose_blocks_are_of_another_branch_is_asked_for_the_start_of_that() {
    let mut s = Subject::new();
    s.f.highest.qc = s.f.forge.qc(unknown_block(50, 1), s.f.config.others);
    let detached = BlocksAnswer::Detached { end: Height(9), decided: Height(0) };
    let asked = [BlocksAnswer::Joined(Height(3)), detached, BlocksAnswer::Traced].map(|answer| {
        let [(peer, id)] = s.step(0)[..] else { panic!("one request") };
        s.sync.on_blocks((s.f.key(peer), id), answer, s.f.chain(), &s.io);
        peer
    });
    assert!(asked[0] != asked[1] && asked[1] == asked[2], "{asked:?}");
}

#[test]
fn a_request_lasts_while_its_answer_arrives_and_no_longer_than_that_can_take() {
    let (mut s, (peer, _)) = Subject::with_request();
    assert_eq!(s.asks_at(peer, Lane::CatchUp, MEGABYTE / 10), 12 * TIMEOUT);
}

#[test]
fn a_request_lasts_too_on_a_new_link_whose_count_goes_on() {
    let mut s = Subject::new();
    for peer in 0..3 {
        s.receive(0, peer, Lane::CatchUp, 9 * MEGABYTE);
        s.sync.on_link(&s.f.key(peer), true);
    }
    let (block, _) = s.block();
    s.f.extend(&[block]);
    let [(peer, _)] = s.step(0)[..] else { panic!("one request") };
    for now in (50..5 * TIMEOUT).step_by(50) {
        s.receive(now, peer, Lane::CatchUp, 9 * MEGABYTE + now * 100);
        assert_eq!(s.step(now), []);
    }
}

#[test]
fn neither_a_trickle_nor_other_traffic_keeps_a_request_open() {
    for (other, lane, rate) in
        [(0, Lane::CatchUp, 1000), (0, Lane::Batches, MEGABYTE), (1, Lane::CatchUp, MEGABYTE)]
    {
        let (mut s, (peer, _)) = Subject::with_request();
        assert_eq!(s.asks_at((peer + other) % 3, lane, rate), TIMEOUT);
    }
}

#[test]
fn a_peer_that_is_far_slower_than_another_has_been_is_not_waited_for() {
    let (mut s, (peer, id)) = Subject::with_request();
    s.io.clock.begin_step(at(10));
    s.sync.on_batches((s.f.key(peer), id), MEGABYTE as usize, |_| true, s.f.chain(), &s.io);
    let [(slow, _)] = s.step(50)[..] else { panic!("one request") };
    assert_eq!(s.asks_at(slow, Lane::CatchUp, MEGABYTE / 10), 50 + TIMEOUT);
}

#[test]
fn a_slow_answer_that_will_soon_be_whole_is_not_asked_for_again() {
    let (mut s, (peer, id)) = Subject::with_request();
    s.io.clock.begin_step(at(10));
    s.sync.on_batches((s.f.key(peer), id), MEGABYTE as usize, |_| true, s.f.chain(), &s.io);
    let [(slow, _)] = s.step(50)[..] else { panic!("one request") };
    assert!(s.asks_at(slow, Lane::CatchUp, MEGABYTE / 4) > 4 * TIMEOUT);
}

#[test]
fn a_proposals_batch_is_asked_of_its_leader_unless_it_comes_within_a_moment() {
    for is_held in [false, true] {
        let (mut s, batch) = Subject::with_proposal();
        assert_eq!((s.step(TIMEOUT / 16 - 1), s.sync.wants(&batch)), (vec![], true));
        s.is_held = is_held;
        assert_eq!(s.step(TIMEOUT / 16 + 1), [(0, 1)][usize::from(is_held)..]);
    }
}

#[test]
fn a_proposer_is_asked_for_little_until_its_link_has_shown_that_it_is_fast() {
    let mut s = Subject::new();
    let position = |sequence| Position { incarnation: 0, sequence };
    let batch = |sequence| s.f.forge.batch(index(1), position(sequence), &[7; 60_000]).reference;
    let payload: Vec<_> = (0..20).map(batch).collect();
    let block = s.f.block_with(&s.f.genesis(), |block| block.payload = payload);
    s.f.tree.insert(&s.f.config.committee, block, Some(ms(0))).unwrap();
    let proposer = s.f.key(0);
    assert_eq!((s.step(100).len(), s.step(150)), (5, vec![]));
    s.sync.on_batches((proposer, 1), 60_000, |_| true, s.f.chain(), &s.io);
    // One request now takes all the rest.
    assert_eq!((s.step(150), s.step(200)), (vec![(0, 6)], vec![]));
}

#[test]
fn while_its_author_streams_a_vote_waits_half_a_timeout_for_it_and_a_commit_longer() {
    let (mut s, _) = Subject::with_proposal();
    assert_eq!(s.asks_at(1, Lane::Batches, 1000), TIMEOUT / 2);
    let (mut s, _) = Subject::with_proposal();
    let qc = s.f.certify(&s.f.tree.nodes().next().unwrap().block).qc;
    s.f.tree.certify(&qc);
    assert_eq!(s.asks_at(1, Lane::Batches, 1000), 5950);
}

#[test]
fn a_batch_that_the_stream_has_passed_is_not_waited_for() {
    let (mut s, batch) = Subject::with_proposal();
    let later = BatchRef { position: batch.position.next(), ..batch };
    s.sync.on_streamed(s.f.key(1), &later, &s.io);
    assert_eq!(s.asks_at(1, Lane::Batches, 1000), 100);
}

#[test]
fn a_block_that_a_vote_needs_is_asked_of_more_than_a_third_and_a_long_run_of_one_peer() {
    for (height, asked) in [(1, 2), (100, 1)] {
        let mut s = Subject::new();
        s.f.highest.qc = s.f.forge.qc(unknown_block(height, 1), s.f.config.others);
        assert_eq!((s.step(0).len(), s.step(TIMEOUT / 2 - 1).len()), (asked, 0));
        assert_eq!(s.step(TIMEOUT / 2).len(), asked);
    }
}

#[test]
fn a_useless_answer_moves_a_request_for_blocks_on_at_once_until_no_peer_is_left() {
    let mut s = Subject::new();
    s.f.highest.qc = s.f.forge.qc(unknown_block(100, 1), s.f.config.others);
    let mut asked = Vec::new();
    while let [(peer, id)] = s.step(0)[..] {
        asked.push(peer);
        s.sync.on_blocks((s.f.key(peer), id), BlocksAnswer::Useless, s.f.chain(), &s.io);
    }
    asked.sort_unstable();
    assert_eq!(asked, [0, 1, 2]);
    let [(peer, id)] = s.step(TIMEOUT / 2)[..] else { panic!("one request") };
    s.sync.on_blocks((s.f.key(peer), id), BlocksAnswer::Joined(Height(50)), s.f.chain(), &s.io);
    assert_eq!(s.step(TIMEOUT / 2).len(), 1);
}

#[test]
fn it_catches_up_from_8_missing_blocks_and_is_far_behind_from_512() {
    for (height, expected) in [(7, (false, false)), (8, (true, false)), (512, (true, true))] {
        let mut s = Subject::new();
        s.f.highest.qc = s.f.forge.qc(unknown_block(height, 1), s.f.config.others);
        s.sync.measure_lag(s.f.chain());
        assert_eq!((s.sync.is_catching_up(), s.sync.is_far_behind()), expected);
    }
}
