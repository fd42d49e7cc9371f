//! The fork in four views that S2 exists to prevent.
//!
//! | view | parent | entry | note |
//! |---|---|---|---|
//! | 1: A | genesis | 0 | certified |
//! | 2: B | genesis | TC(1) | certified |
//! | 3: C | B | 2 | certified, commits B |
//! | 4: D | A | 1 | claims that 2 and 3 were skipped, and would commit A |

use std::sync::Arc;

use super::{Run, members};
use crate::io::Message;
use crate::primitives::{Epoch, View};
use crate::safety::VotingRecord;
use crate::sim::Setup;
use crate::types::{Block, BlockContent, Certificates};

/// Plays the first three views on a committee whose fourth leader is faulty, and gives A to D.
fn three_views_and_a_trap() -> (Run, [Arc<Block>; 4]) {
    let mut run = Run::idle(Setup::equal(4));
    run.corrupt(3, &[]);
    // Nobody honest learns that A has a quorum, and the faulty leader's honest block stays home.
    run.lose(|_, _, message| match message {
        Message::Vote(vote) => vote.block.view == View(1),
        Message::NewView(newview) => newview.signed.view == View(1),
        Message::Proposal(proposal) => {
            proposal.block.view == View(4) && proposal.block.entry() > View(1)
        }
        _ => false,
    });
    let a = run.until_proposed(|block| block.view == View(1));
    run.until(|simulation| (0..4).all(|host| simulation.status(host).unwrap().timeouts == 1));
    run.pass(super::DELAY);
    // The NEWVIEWs carry the votes for A, so the faulty one passes on only the TC that they make.
    let tc = Some(run.forge.tc(View(1), View(0), members(0..4)));
    let highest = Certificates { tc, ..run.forge.genesis() };
    run.transmit(3, members(0..3), &Message::Certificates { highest, ask: false });
    let b = run.until_proposed(|block| block.view == View(2));
    let c = run.until_proposed(|block| block.view == View(3));
    assert_eq!((b.parent(), b.entry(), c.parent()), (a.parent(), View(1), b.reference()));

    let voters = run.sent.iter().filter(|sent| sent.vote() == Some(a.reference()));
    let qc = run.forge.qc(a.reference(), members(voters.map(|sent| sent.from)));
    assert_eq!(qc.signers.len(), 4);
    let on_a = run.forge.child(&Certificates { qc, tc: None }).unwrap();
    let d = run.forge.proposal(BlockContent { view: View(4), ..on_a }).block;
    (run, [a, b, c, d])
}

#[test]
fn a_committee_gives_no_vote_to_the_block_that_would_fork_it() {
    for is_b_committed in [false, true] {
        let (mut run, [_, b, _, d]) = three_views_and_a_trap();
        if is_b_committed {
            run.commit(1);
        }
        let proposal = run.forge.proposal(BlockContent::clone(&d));
        run.transmit(3, members(0..3), &Message::Proposal(proposal));
        run.commit(5);
        assert!(!run.sent.iter().any(|sent| sent.vote() == Some(d.reference())));
        assert_eq!(run.chain()[0].id, b.reference().id);
    }
}

#[test]
fn s2_alone_refuses_it() {
    let (_, blocks) = three_views_and_a_trap();
    let votes = || {
        let mut record = VotingRecord::new(Epoch(0));
        let [a, b, c, d] = &blocks;
        let for_a = record.vote(a);
        assert!(record.newview(View(1), View(0)));
        [for_a, record.vote(b), record.vote(c), record.vote(d)]
    };
    assert_eq!(votes(), [true, true, true, false]);
}
