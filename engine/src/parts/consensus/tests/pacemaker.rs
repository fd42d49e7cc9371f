use super::super::block_store::BlockStore;
use super::super::pacemaker::Pacemaker;
use super::{Subject, store};
use crate::api::Offence;
use crate::io::{Message, NewViewMessage};
use crate::primitives::View;
use crate::safety::VotingRecord;
use crate::tests::fixture::{
    FALSE_SIGNATURE, Fixture, IDLE, ME, TIMEOUT, at, index, members, ms, new_record,
};
use crate::types::{Certificates, NewView};

fn in_first_view(f: &Fixture) -> (Pacemaker, BlockStore) {
    let (mut pacemaker, mut store) = (Pacemaker::new(f.config.clone(), View(0), ms(0)), store(f));
    pacemaker.follow(&mut store, ms(0));
    (pacemaker, store)
}

/// The view that is timed out at `now`, for a validator that has signed nothing.
fn due(f: &Fixture, pacemaker: &mut Pacemaker, has_proposal: bool, now: u64) -> Option<u64> {
    let mut io = f.io();
    io.clock.begin_step(at(now));
    pacemaker.due_timeout(&new_record(), has_proposal, false, &mut io).map(|view| view.0)
}

#[test]
fn a_view_times_out_once_after_one_timeout_or_after_two_if_a_proposal_came() {
    let f = Fixture::new(ME);
    for (has_proposal, deadline) in [(false, IDLE + TIMEOUT), (true, IDLE + 2 * TIMEOUT)] {
        let (mut pacemaker, _) = in_first_view(&f);
        let times = [deadline - 1, deadline, deadline + 1];
        let views = times.map(|now| due(&f, &mut pacemaker, has_proposal, now));
        assert_eq!(views, [None, Some(1), None]);
    }
}

#[test]
fn a_higher_entry_restarts_the_timer_and_payload_leaves_no_time_to_idle() {
    let mut f = Fixture::new(ME);
    let ((mut pacemaker, mut store), batch) = (in_first_view(&f), f.batch(0, 0).reference);
    let a = f.block_with(&f.genesis(), |block| block.payload = vec![batch]);
    store.insert_run(std::slice::from_ref(&a), &f.certify(&a).qc, &mut f.io().outbox).unwrap();
    assert!(pacemaker.follow(&mut store, ms(900)).has_entered);
    assert!(!pacemaker.follow(&mut store, ms(950)).has_entered);
    let times = [899 + TIMEOUT, 900 + TIMEOUT];
    assert_eq!(times.map(|now| due(&f, &mut pacemaker, false, now)), [None, Some(2)]);
}

#[test]
fn a_suspended_leaders_view_is_skipped_once_the_certified_block_is_here() {
    let mut f = Fixture::new(ME);
    let ((mut pacemaker, mut store), blocks) = (in_first_view(&f), f.blocks_without::<10>(&[1]));
    let qc = f.certify(&blocks[9]).qc;
    store.learn_qc(&qc).unwrap();
    pacemaker.follow(&mut store, ms(0));
    assert_eq!((pacemaker.round().view, pacemaker.parent()), (View(14), None));
    store.insert_run(&blocks, &qc, &mut f.io().outbox).unwrap();
    pacemaker.follow(&mut store, ms(0));
    assert_eq!((pacemaker.round().view, pacemaker.parent()), (View(15), Some(qc.block)));
}

#[test]
fn a_newview_covers_every_view_that_the_record_has_used() {
    let f = Fixture::new(ME);
    for (last_voted, last_newview) in [(View(7), View(0)), (View(0), View(7))] {
        let ((mut pacemaker, _), mut io) = (in_first_view(&f), f.io());
        io.clock.begin_step(at(IDLE + TIMEOUT));
        let record = VotingRecord { last_voted, last_newview, ..new_record() };
        assert_eq!(pacemaker.due_timeout(&record, false, false, &mut io), Some(View(7)));
    }
}

#[test]
fn more_than_a_third_time_a_view_out_at_once_and_a_quorum_makes_its_tc() {
    let f = Fixture::new(ME);
    let (mut pacemaker, mut store) = in_first_view(&f);
    let outcomes = [(0, 9), (1, 5), (2, 3)].map(|(signer, view)| {
        let newview = f.forge.signed_newview(index(signer), View(view), View(0));
        pacemaker.count(index(signer), newview, &mut store);
        (due(&f, &mut pacemaker, false, 0), store.highest().entry().0)
    });
    assert_eq!(outcomes, [(None, 0), (Some(5), 0), (Some(5), 3)]);
    let tc = store.highest().tc.clone().unwrap();
    assert!(super::store(&f).verifier().tc(&tc));
}

#[test]
fn a_newview_counts_only_with_a_true_signature_and_the_qc_that_it_names() {
    let mut s = Subject::new();
    let [a] = s.f.blocks();
    let signed = s.f.forge.signed_newview(index(2), View(2), a.view);
    let weak = Certificates { qc: s.f.forge.qc(a.reference(), members(0..2)), tc: None };
    for signer in 0..2 {
        s.receive(signer, s.f.forge.newview(index(signer), View(2), s.f.certify(&a))).unwrap();
    }
    for (signed, highest, verdict) in [
        (signed, s.f.genesis(), Err(Offence::Certificate)),
        (signed, weak, Err(Offence::Certificate)),
        (
            NewView { signature: FALSE_SIGNATURE, ..signed },
            s.f.certify(&a),
            Err(Offence::Signature),
        ),
        (signed, s.f.certify(&a), Ok(())),
    ] {
        let message = Message::NewView(NewViewMessage { signed, highest, last_vote: None });
        assert_eq!(s.receive(2, message), verdict);
        assert_eq!(s.highest().tc.is_some(), verdict.is_ok());
    }
}

#[test]
fn peers_in_later_views_are_asked_once_they_are_more_than_a_third_and_each_only_once() {
    let (mut pacemaker, _) = in_first_view(&Fixture::new(ME));
    let asked = [0, 1, 1, 2].map(|peer| {
        pacemaker.note_view(index(peer), View(u64::MAX));
        pacemaker.take_peers_ahead()
    });
    assert_eq!(asked, [members([]), members([0, 1]), members([]), members([2])]);
    assert_eq!(pacemaker.round().view, View(1));
}
