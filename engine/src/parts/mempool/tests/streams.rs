use std::collections::VecDeque;

use super::{Subject, position};
use crate::api::SubmitError;
use crate::chain::{ChainState, Tree};
use crate::io::{Executed, Message, RequestId};
use crate::primitives::Members;
use crate::tests::fixture::{ME, TIMEOUT, index, members, ms};

const BATCH: usize = 100_000;

impl Subject {
    /// The peers that are sent a mark at a tick, each with its id.
    fn tick(&mut self) -> Vec<(usize, RequestId)> {
        self.mempool.tick(&self.f.links, Default::default(), &mut self.io);
        self.marks()
    }

    fn marks(&mut self) -> Vec<(usize, RequestId)> {
        let mark = |(to, message): (Members, _)| match message {
            Message::Mark(id) => Some((to.iter().next().unwrap().get(), id)),
            Message::Ping(_) => None,
            other => panic!("{other:?}"),
        };
        self.f.take(&mut self.io).sent.into_iter().filter_map(mark).collect()
    }

    /// Peer 2 has not reported the first of two batches, and has been sent a mark.
    fn in_doubt() -> (Self, RequestId) {
        let mut s = Self::new();
        for sequence in 0..2 {
            s.author(8);
            s.report(0..2, s.own[sequence]);
        }
        assert_eq!(s.at(TIMEOUT).tick(), []);
        let [(2, id)] = s.at(2 * TIMEOUT).tick()[..] else { panic!("one mark, for peer 2") };
        (s, id)
    }

    /// Offers 10 kB every 10 ms for 20 s to peers that take so many kB a second, and tells
    /// how many kB a second were accepted in the second half.
    fn accepted_by(rates: [usize; 3]) -> usize {
        let (mut s, mut accepted, mut committed) = (Self::new(), 0, 0);
        let mut links = [(); 3].map(|()| (0, VecDeque::new()));
        let mut named = VecDeque::from([0; 30]);
        for now in (0..20_000).step_by(10) {
            accepted += usize::from(s.at(now).submit(10_000).is_none() && now >= 10_000);
            s.streamed().into_iter().for_each(|(peer, number)| links[peer].1.push_back(number));
            for (peer, (credit, queue)) in links.iter_mut().enumerate() {
                *credit = if queue.is_empty() { 0 } else { *credit + rates[peer] * 10 };
                while let Some(&batch) = queue.front().map(|number| &s.own[*number as usize])
                    && let Some(left) = credit.checked_sub(batch.footprint())
                {
                    *credit = left;
                    queue.pop_front();
                    s.report([peer], batch);
                }
            }
            let mut pending: Vec<_> = links.iter().map(|link| link.1.front().copied()).collect();
            pending.sort_by_key(|first| first.unwrap_or(u64::MAX));
            let with_quorum = pending[1].map_or(s.own.len(), |first| first as usize).max(committed);
            // A commit follows 300 ms later.
            named.push_back(with_quorum);
            let end = named.pop_front().unwrap().max(committed);
            s.mempool.on_commit(&s.own[committed..end], &[], Default::default());
            let own_batches = s.own[committed..end].to_vec();
            s.mempool.on_executed(&Executed { own_batches, ..Executed::default() }, &mut s.io);
            s.f.take(&mut s.io);
            s.order_up_to(end);
            committed = end;
        }
        accepted
    }

    /// Makes the chain show that blocks have ordered the first `count` of its own batches.
    fn order_up_to(&mut self, count: usize) {
        let mut root = ChainState::clone(self.f.tree.root());
        root.next_batches[ME] = position(count as u64);
        self.f.tree = Tree::new(root.into());
    }
}

#[test]
fn a_batch_goes_to_each_connected_peer_once_however_long_its_report_takes() {
    let mut s = Subject::new();
    s.f.links.members = members(0..2);
    assert_eq!(s.author(BATCH), [(0, 0), (1, 0)]);
    s.f.links.members = members(0..3);
    assert_eq!(s.streamed(), [(2, 0)]);
    for tick in 1..20 {
        s.at(tick * TIMEOUT).tick();
        assert_eq!(s.streamed(), []);
    }
}

#[test]
fn only_what_the_answer_to_a_mark_shows_lost_is_sent_again_and_only_once() {
    let (mut s, id) = Subject::in_doubt();
    assert_eq!(s.at(3 * TIMEOUT).tick(), [(2, id)]);
    s.report([2], s.own[1]);
    for expected in [&[(2, 0)][..], &[]] {
        s.mempool.on_marked(index(2), id, Some(position(0)));
        assert_eq!(s.streamed(), expected);
    }
}

#[test]
fn a_batch_that_left_after_the_mark_is_not_taken_for_lost() {
    let (mut s, id) = Subject::in_doubt();
    assert_eq!(s.author(8), [(0, 2), (1, 2), (2, 2)]);
    s.mempool.on_marked(index(2), id, Some(position(1)));
    assert_eq!(s.streamed(), [(2, 1)]);
}

#[test]
fn a_new_link_gets_a_new_mark_and_no_batch_before_the_answer() {
    let (mut s, old) = Subject::in_doubt();
    s.mempool.greet(index(2), &mut s.io);
    let [(2, new)] = s.marks()[..] else { panic!("one mark, for peer 2") };
    s.mempool.on_marked(index(2), old, Some(position(0)));
    assert_eq!(s.streamed(), []);
    s.mempool.on_marked(index(2), new, Some(position(0)));
    assert_eq!(s.streamed(), [(2, 0), (2, 1)]);
}

#[test]
fn a_peer_that_wants_nothing_is_sent_nothing_until_it_does() {
    let (mut s, id) = Subject::in_doubt();
    s.mempool.on_marked(index(2), id, None);
    assert_eq!(s.author(8), [(0, 2), (1, 2)]);
    s.report(0..2, s.own[2]);
    s.mempool.on_commit(&s.own[..2], &[], Default::default());
    let [(2, id)] = s.at(3 * TIMEOUT).tick()[..] else { panic!("one mark, for peer 2") };
    s.mempool.on_marked(index(2), id, Some(position(0)));
    assert_eq!(s.streamed(), [(2, 2)]);
}

#[test]
fn a_mark_is_answered_with_the_first_gap_or_with_nothing_from_far_behind() {
    let mut s = Subject::new();
    [0, 1, 3].into_iter().for_each(|sequence| assert!(s.receive(&s.batch(0, sequence, 8))));
    for (is_far_behind, wanted) in [(false, Some(position(2))), (true, None)] {
        s.mempool.on_mark(index(0), 7, is_far_behind, &mut s.io);
        assert_eq!(s.f.take(&mut s.io).sent, [(members([0]), Message::Marked(7, wanted))]);
    }
}

#[test]
fn a_silent_peer_is_sent_no_more_than_a_window_and_never_what_was_committed_meanwhile() {
    let mut s = Subject::new();
    s.author(BATCH);
    s.at(10);
    s.report(0..2, s.own[0]);
    assert_eq!(s.at(TIMEOUT).author(BATCH), [(0, 1), (1, 1)]);
    s.mempool.on_commit(&s.own, &[], Default::default());
    s.order_up_to(2);
    s.report([2], s.own[0]);
    assert_eq!(s.author(BATCH), [(0, 2), (1, 2), (2, 2)]);
}

#[test]
fn a_burst_is_accepted_but_nothing_more_once_a_quorum_is_late_with_it() {
    let mut s = Subject::new();
    (0..8).for_each(|_| _ = s.author(1 << 20));
    assert_eq!(s.at(TIMEOUT / 4).submit(8), None);
    assert_eq!(s.at(TIMEOUT / 4 + 1).submit(8), Some(SubmitError::QueueFull));
    assert_eq!(s.mempool.backed_up(s.io.now()), members([]));
    assert_eq!(s.at(11 * TIMEOUT).mempool.backed_up(ms(11 * TIMEOUT)), members(0..3));
}

#[test]
fn a_long_round_trip_is_not_taken_for_a_full_link() {
    let mut s = Subject::new();
    (0..3).for_each(|peer| s.mempool.on_round_trip(index(peer), ms(400)));
    s.at(400).author(BATCH);
    assert_eq!(s.at(1000).submit(8), None);
    assert_eq!(s.at(1100).submit(8), Some(SubmitError::QueueFull));
}

#[test]
fn clients_get_the_pace_of_the_fastest_quorum_and_of_peers_that_are_nearly_as_fast() {
    for (rates, expected) in [
        ([400, 400, 400], 385..410),
        ([4000, 400, 40], 385..410),
        ([4000, 4000, 0], 1000..1001),
        ([400, 400, 350], 340..385),
    ] {
        let accepted = Subject::accepted_by(rates);
        assert!(expected.contains(&accepted), "{accepted} of {rates:?}");
    }
}
