use std::sync::Arc;

use super::{Subject, committee};
use crate::api::{Event, Offence};
use crate::chain::{ChainState, Commit, CommitProof, Committed, ResultProof};
use crate::io::Message;
use crate::primitives::Epoch;
use crate::tests::fixture::{ME, TIMEOUT, members, result};
use crate::types::{Block, BlockContent, Certificates};

const LEAVER: usize = 0;

/// Node `me` has just entered epoch 1, which is keys 1 to 4.
fn after_the_change(me: usize) -> (Subject, ChainState) {
    let mut s = Subject::new(me);
    let genesis = s.hand_over(&committee(1, &[1, 2, 3, 4]));
    s.f.forge.select(Epoch(1));
    (s, genesis)
}

/// A committed block of epoch 1 that carries the result at `height`. Epoch 0 ended at 3.
fn commit(s: &Subject, genesis: &ChainState, height: u64) -> Committed {
    let forge = &s.f.forge;
    let content = BlockContent { result: result(height), ..forge.child(&forge.genesis()).unwrap() };
    let block = Arc::new(Block::new(content));
    let state = Arc::new(genesis.child(&forge.committee, &block).0);
    let qc = forge.qc(block.reference(), members(0..3));
    Committed { commit: Arc::new(Commit { epoch: Epoch(1), qc, state, dummies: vec![] }), block }
}

fn proof(Committed { commit, block }: &Committed) -> ResultProof {
    ResultProof { header: block.header(), qc: commit.qc.clone() }
}

#[test]
fn a_leaver_may_ask_about_its_own_epoch_and_nothing_later() {
    let (mut s, _) = after_the_change(ME);
    let mut admits = |from, epoch, message| {
        s.membership.admits(s.f.key(from), Epoch(epoch), &message, &mut s.io)
    };
    assert!(admits(LEAVER, 0, Message::GetEnd) && admits(4, 0, Message::GetEnd));
    assert!(!admits(LEAVER, 1, Message::GetEnd) && !admits(LEAVER, 1, Message::Poll(1)));
    assert_eq!(s.membership.links().followers, []);
}

#[test]
fn a_leaver_is_told_once_the_result_of_its_last_block_commits_and_is_then_cut_off() {
    let (mut s, genesis) = after_the_change(ME);
    s.tick_at(0);
    assert_eq!(s.roster(), [(LEAVER, false), (1, true), (2, true), (4, true)]);
    let [early, covering] = [2, 3].map(|height| commit(&s, &genesis, height));
    s.membership.on_durable(&early, &mut s.io);
    assert_eq!(s.take().sent, []);

    let told = [(members([LEAVER]), Message::HandedOver(Box::new(proof(&covering))))];
    (0..2).for_each(|_| s.membership.on_durable(&covering, &mut s.io));
    assert_eq!(s.take().sent, told);
    for _ in 0..2 {
        s.membership.admits(s.f.key(LEAVER), Epoch(1), &Message::Entered, &mut s.io);
    }
    assert_eq!(s.take().sent, told);

    s.tick_at(9 * TIMEOUT);
    assert!(s.membership.listens_to(&s.f.key(LEAVER)));
    s.tick_at(10 * TIMEOUT);
    assert_eq!(s.roster(), [(1, true), (2, true), (4, true)]);
    assert!(!s.membership.listens_to(&s.f.key(LEAVER)));
}

#[test]
fn a_leaver_retires_only_on_a_true_proof_that_covers_its_last_block() {
    let (mut s, genesis) = after_the_change(LEAVER);
    s.take();
    let [early, covering] = [2, 3].map(|height| proof(&commit(&s, &genesis, height)));
    let qc = s.f.forge.qc(covering.qc.block, members(0..2));
    for false_one in [early, ResultProof { qc, ..covering.clone() }] {
        let outcome = s.membership.on_handover(&false_one, &genesis, &mut s.io);
        assert_eq!((outcome, s.membership.is_retired()), (Err(Offence::Certificate), false));
    }
    (0..2).for_each(|_| s.membership.on_handover(&covering, &genesis, &mut s.io).unwrap());
    assert_eq!((s.take().events, s.membership.is_retired()), (vec![Event::Retired], true));
}

#[test]
fn a_member_that_replays_an_epoch_without_it_is_not_told_to_stop() {
    let mut s = Subject::new(LEAVER);
    let next = committee(1, &[1, 2, 3, 4]);
    let (end, genesis) = s.end(&next);
    s.hear_end(1, &end).unwrap();

    s.f.forge.select(Epoch(1));
    let (forge, back) = (&s.f.forge, committee(2, &[0, 1, 2, 3]).spec().clone());
    let first = forge.child(&forge.genesis()).unwrap();
    let commands = vec![crate::Command::EndEpoch(Box::new(back))];
    let last = Block::new(BlockContent { commands, ..first.clone() });
    let certificates = Certificates { qc: forge.qc(last.reference(), members(0..3)), tc: None };
    let child = Block::new(BlockContent { view: last.view.next(), certificates, ..first });
    let (headers, qc) =
        (vec![last.header(), child.header()], forge.qc(child.reference(), members(0..3)));
    let end = Arc::new(CommitProof { headers, qc });
    s.membership.on_end(s.f.key(1), Epoch(1), end, &mut s.io).unwrap();

    s.membership.begin_epoch(next, &genesis, &mut s.io);
    s.membership.on_durable(&commit(&s, &genesis, 3), &mut s.io);
    assert!(!s.take().events.contains(&Event::Retired));
}
