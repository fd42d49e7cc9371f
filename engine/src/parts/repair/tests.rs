use std::sync::Arc;

use super::Repair;
use crate::api::Event;
use crate::chain::Manifest;
use crate::io::{Damage, Finding, MAX_DAMAGE, Message, Piece, Suspect, Task};
use crate::parts::common::Io;
use crate::primitives::Height;
use crate::tests::fixture::{FOLLOWER, Fixture, ME, Outputs, TIMEOUT, at, ms};

const DAMAGE: Damage = Damage::Block(Height(5));
const PIECE: Piece = Piece::Block(Height(5));

struct Subject {
    f: Fixture,
    io: Io,
    repair: Repair,
    kept: Vec<Arc<Manifest>>,
}

impl Subject {
    /// It holds nine blocks, and a snapshot of two chunks at height 1.
    fn new() -> Self {
        let mut f = Fixture::new(ME);
        let kept = f.blocks::<1>().map(|block| f.manifest(&block, &[b"a", b"b"])).to_vec();
        Self { io: f.io(), f, repair: Repair::new(ms(0)), kept }
    }

    fn step(&mut self, now: u64) -> Outputs {
        self.io.clock.begin_step(at(now));
        let kept: Vec<_> = self.kept.iter().collect();
        self.repair.step(&kept, Height(9), self.f.chain(), &mut self.io);
        self.f.take(&mut self.io)
    }

    fn find(&mut self, lacks: Piece) {
        let finding = Finding::Damaged { lacks: Some(lacks), cause: "a fault".into() };
        self.repair.on_checked(finding, &mut self.io);
    }

    /// The peer that a step asks for `piece`, if any.
    fn asked(&mut self, now: u64, piece: Piece) -> Option<usize> {
        let (to, message) = self.step(now).sent.pop()?;
        assert_eq!((to.len(), message), (1, Message::GetPiece(piece)));
        to.iter().next().map(|peer| peer.get())
    }

    /// Tells whether the copy goes to the disk.
    fn answer(&mut self, peer: usize, piece: Piece) -> bool {
        self.repair.on_piece(self.f.key(peer), piece, b"copy".to_vec(), &self.io);
        matches!(self.step(0).tasks[..], [Task::Mend(_, Some(_))])
    }

    /// A round in which no peer has a copy.
    fn ask_all(&mut self, now: u64) {
        assert!(matches!(self.step(now).tasks[..], [Task::Mend(_, None)]));
        self.find(PIECE);
        let mut asked = Vec::new();
        while let Some(peer) = self.asked(now, PIECE) {
            self.repair.on_piece(self.f.key(peer), PIECE, Vec::new(), &self.io);
            asked.push(peer);
        }
        asked.sort_unstable();
        assert_eq!(asked, [0, 1, 2]);
    }
}

#[test]
fn a_read_that_failed_only_once_is_not_reported() {
    let mut s = Subject::new();
    s.repair.on_blocked(DAMAGE);
    assert!(s.repair.first_available().is_none() && s.step(0).tasks.len() == 1);
    s.repair.on_checked(Finding::Whole, &mut s.io);
    let out = s.step(0);
    assert!(out.events.is_empty() && out.sent.is_empty());
    assert_eq!(s.repair.first_available(), Some(Height(1)));
}

#[test]
fn only_an_answer_that_was_asked_for_reaches_the_disk_and_only_once() {
    let mut s = Subject::new();
    s.repair.on_damage(DAMAGE);
    s.step(0);
    s.find(PIECE);
    let peer = s.asked(0, PIECE).unwrap();
    assert!(!s.answer(FOLLOWER, PIECE) && !s.answer(peer, Piece::Block(Height(6))));
    assert!(s.answer(peer, PIECE));
    s.find(PIECE);
    assert_ne!(s.asked(0, PIECE).unwrap(), peer);
    assert!(!s.answer(peer, PIECE));
}

#[test]
fn a_silent_peer_is_passed_over_and_one_that_helped_is_asked_first() {
    let mut s = Subject::new();
    s.repair.on_damage(DAMAGE);
    s.step(0);
    s.find(PIECE);
    s.asked(0, PIECE).unwrap();
    assert_eq!(s.asked(4 * TIMEOUT - 1, PIECE), None);
    let (helper, batch) = (s.asked(4 * TIMEOUT, PIECE).unwrap(), Piece::Batch(Height(5), 0));
    assert!(s.answer(helper, PIECE));
    s.find(batch);
    assert_eq!(s.asked(0, batch), Some(helper));
    assert!(s.answer(helper, batch));
    s.repair.on_checked(Finding::Whole, &mut s.io);
    assert_eq!(s.step(0).events, [Event::Repaired { height: Height(5), chunk: None }]);
}

#[test]
fn rounds_in_vain_come_ever_more_rarely_and_the_application_waits_for_three() {
    let mut s = Subject::new();
    s.repair.on_blocked(DAMAGE);
    for (now, next) in [(0, TIMEOUT), (TIMEOUT, 3 * TIMEOUT), (3 * TIMEOUT, 7 * TIMEOUT)] {
        assert_eq!(s.repair.first_available(), None);
        s.ask_all(now);
        assert!(s.step(next - 1).tasks.is_empty());
    }
    assert_eq!(s.repair.first_available(), Some(Height(6)));
}

#[test]
fn a_chunk_that_is_not_kept_is_no_damage() {
    let mut s = Subject::new();
    [(1, 2), (2, 0)]
        .map(|(at, index)| Damage::Chunk(Height(at), index))
        .into_iter()
        .for_each(|one| s.repair.on_damage(one));
    assert!(s.step(0).tasks.is_empty());
    s.repair.on_damage(Damage::Chunk(Height(1), 1));
    assert!(matches!(s.step(0).tasks[..], [Task::Mend(Suspect::Chunk(_, 1), None)]));
    s.kept.clear();
    s.find(Piece::Chunk(Height(1), 1));
    assert!(s.step(0).sent.is_empty() && !s.repair.has_damaged_chunk(Height(1)));
}

#[test]
fn only_so_much_damage_is_noted() {
    let mut s = Subject::new();
    (0..2 * MAX_DAMAGE as u64).for_each(|height| s.repair.on_damage(Damage::Block(Height(height))));
    let mut checks = 0;
    while !s.step(0).tasks.is_empty() {
        s.repair.on_checked(Finding::Whole, &mut s.io);
        checks += 1;
    }
    assert_eq!(checks, MAX_DAMAGE);
}

#[test]
fn the_scrub_reads_chunks_and_then_blocks_a_step_a_second_and_then_rests() {
    let mut s = Subject::new();
    let mut steps = Vec::new();
    for second in 0..=634 {
        for task in s.step(second * 1000).tasks {
            let (what, reached) = match task {
                Task::ScrubChunk(_, index) => (format!("chunk {index}"), None),
                Task::ScrubBlocks(all) => (format!("{all:?}"), Some(Height(all.start() + 5))),
                other => panic!("{other:?}"),
            };
            steps.push(format!("{second}: {what}"));
            s.repair.on_scrubbed(reached, &s.io);
        }
    }
    assert_eq!(steps, ["30: chunk 0", "31: chunk 1", "32: 1..=9", "33: 6..=9", "634: chunk 0"]);
}

#[test]
fn a_late_and_false_answer_does_not_end_the_round_for_the_last_peer() {
    let mut s = Subject::new();
    s.repair.on_damage(DAMAGE);
    s.step(0);
    s.find(PIECE);
    let [late, _, last] = [0, 4, 8].map(|timeouts| s.asked(timeouts * TIMEOUT, PIECE).unwrap());
    s.repair.on_piece(s.f.key(late), PIECE, b"junk".to_vec(), &s.io);
    assert_eq!(s.step(8 * TIMEOUT).tasks.len(), 1);
    s.find(PIECE);
    assert_eq!(s.asked(8 * TIMEOUT, PIECE), Some(last));
}

#[test]
fn peers_that_answer_late_in_turn_cannot_keep_a_round_open() {
    let mut s = Subject::new();
    s.repair.on_damage(DAMAGE);
    s.step(0);
    s.find(PIECE);
    let (all, now) = (s.f.links.all.clone(), 4 * TIMEOUT);
    let [mut late, mut last] = [0, now].map(|now| s.asked(now, PIECE).unwrap());
    let has_ended = (0..9).any(|_| {
        s.f.links.all = all.iter().copied().filter(|peer| *peer != s.f.key(last)).collect();
        s.repair.on_piece(s.f.key(late), PIECE, Vec::new(), &s.io);
        s.asked(now, PIECE).map(|next| (late, last) = (last, next)).is_none()
    });
    assert!(has_ended);
}
