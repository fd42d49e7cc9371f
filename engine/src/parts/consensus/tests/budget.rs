use super::Subject;
use crate::crypto::Along;
use crate::io::Message;
use crate::primitives::View;
use crate::tests::fixture::{FALSE_SIGNATURE, TIMEOUT, index, members, unknown_block};
use crate::types::{Certificates, Signed};

/// A node at view 20, and true QCs of earlier views, more than it remembers.
fn with_old_qcs() -> (Subject, Vec<Certificates>) {
    let mut s = Subject::new();
    let qc =
        |view| Certificates { qc: s.f.forge.qc(unknown_block(view, 1), members(0..3)), tc: None };
    let (old, highest) = ((1..=8).map(qc).collect(), qc(20));
    s.show(highest);
    (s, old)
}

fn cost(s: &mut Subject, from: usize, messages: Vec<Message>) -> u64 {
    let before = s.consensus.store.verifier().checks();
    messages.into_iter().for_each(|message| s.receive(from, message).unwrap());
    s.consensus.store.verifier().checks() - before
}

#[test]
fn true_but_useless_newviews_cost_a_peer_its_hearing_until_the_next_timeout() {
    let (mut s, old) = with_old_qcs();
    let newviews = |s: &Subject, from, views: std::ops::Range<u64>| -> Vec<_> {
        views
            .map(|view| s.f.forge.newview(index(from), View(view), old[view as usize % 8].clone()))
            .collect()
    };
    let [flood, other, later] = [(1, 100..1100), (2, 21..22), (1, 2000..2001)]
        .map(|(from, views)| newviews(&s, from, views));
    assert!((64..70).contains(&cost(&mut s, 1, flood)));
    assert!(cost(&mut s, 2, other) > 0);
    assert_eq!(cost(&mut s, 1, later.clone()), 0);
    s.set_time(TIMEOUT);
    s.consensus.keep_in_step(&s.f.links, &mut s.io);
    assert!(cost(&mut s, 1, later) > 0);
}

#[test]
fn so_do_votes_for_ever_new_blocks() {
    let (mut s, _) = with_old_qcs();
    let votes = (0..=255).map(|id| Message::Vote(s.f.forge.vote(index(1), unknown_block(21, id))));
    let votes = votes.collect();
    assert!(cost(&mut s, 1, votes) < 70);
}

#[test]
fn certificates_that_move_the_node_on_cost_nothing() {
    let (mut s, _) = with_old_qcs();
    for view in 21..200 {
        let qc = s.f.forge.qc(unknown_block(view, 1), members(0..3));
        s.consensus
            .on_message(
                s.f.key(0),
                Message::Certificates { highest: Certificates { qc, tc: None }, ask: false },
                &mut Along::default(),
                &mut s.io,
            )
            .unwrap();
    }
    assert_eq!(s.highest().qc.view(), View(199));
}

#[test]
fn a_false_vote_costs_nothing_to_the_peer_whose_vote_completes_its_quorum() {
    let mut s = Subject::new();
    for view in 1..100 {
        let block = unknown_block(view, 1);
        s.receive(0, Message::Vote(Signed { block, signature: FALSE_SIGNATURE })).unwrap();
        for voter in 1..3 {
            s.receive(voter, Message::Vote(s.f.forge.vote(index(voter), block))).unwrap();
        }
        assert_eq!(s.consensus.votes.voters(&block), members(1..3), "in view {view}");
        s.show(Certificates { qc: s.f.forge.qc(block, members(0..3)), tc: None });
    }
}

#[test]
fn true_runs_of_blocks_that_are_decided_already_cost_no_check() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<20>();
    s.offer_all(&blocks);
    let before = s.consensus.store.verifier().checks();
    for run in blocks[..10].chunks(1) {
        assert_eq!(s.consensus.on_blocks(run, &s.f.certify(&run[0]).qc, &mut s.io), Ok(true));
    }
    assert_eq!(s.consensus.store.verifier().checks(), before);
}
