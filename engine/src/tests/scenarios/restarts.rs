//! Crashes at awkward moments, and catching up afterwards.

use std::collections::BTreeSet;

use super::{DELAY, Run, Stage, index, ms};
use crate::api::{Event, Record, Store};
use crate::archive::{Archive, Key};
use crate::crypto::Scheme;
use crate::io::Message;
use crate::primitives::{Timestamp, View, encode};
use crate::sim::Setup;
use crate::types::BlockContent;

#[test]
fn a_crash_at_any_write_or_send_never_yields_two_votes_over_one_view() {
    let mut outcomes = BTreeSet::new();
    for (actions, seed) in (0..12).flat_map(|actions| (0..4).map(move |seed| (actions, seed))) {
        let mut stage = Stage::with(9, |setup| setup.seed = seed);
        stage.machine(9).sync = ms(5);
        stage.pass(DELAY);
        stage.crash_after(9, actions);
        let first = stage.propose(stage.next_block());
        stage.pass(DELAY);
        assert!(!stage.is_up(9), "it survived {actions} actions");

        stage.start(9);
        let rival = stage.propose(BlockContent { timestamp: Timestamp(1), ..stage.next_block() });
        stage.pass(DELAY);
        outcomes.insert((stage.has_voted_for(first), stage.has_voted_for(rival)));
    }
    assert_eq!(outcomes, BTreeSet::from([(true, false), (false, true)]));
}

#[test]
fn a_bare_quorum_survives_a_crash_at_any_write_or_send() {
    // By the last of these the victim has proposed, voted, sealed, committed and given up.
    let mut has_given_up = false;
    for actions in 0..220 {
        let mut run = Run::loaded(Setup { seed: actions as u64, ..Setup::equal(4) });
        run.load = Some(ms(600));
        run.crash(3);
        run.machine(1).sync = ms(2);
        run.crash_after(1, actions);
        run.until(|simulation| !simulation.is_up(1));
        has_given_up |= !run.timeouts(1).is_empty();
        run.start(1);
        run.commit(2);
    }
    assert!(has_given_up);
}

#[test]
fn a_bare_quorum_that_restarts_before_or_after_its_tc_needs_no_second_timeout() {
    for is_tc_formed in [false, true] {
        for restarted in [&[1][..], &[2], &[2, 3], &[1, 2, 3]] {
            let mut run = Run::idle(Setup::equal(4));
            run.crash(0);
            run.lose(move |_, _, message| !is_tc_formed && matches!(message, Message::NewView(_)));
            run.pass(ms(1160));
            let view = View(1 + u64::from(is_tc_formed));
            assert!((1..4).all(|host| run.status_of(host).view == view));

            restarted.iter().for_each(|host| run.crash(*host));
            run.heal();
            restarted.iter().for_each(|host| run.start(*host));
            run.pass(DELAY * 2);
            assert!((1..4).all(|host| run.status_of(host).view >= View(2)), "{restarted:?}");
            run.commit(1);
            assert!((1..4).all(|host| run.timeouts(host).len() == 1));
        }
    }
}

#[test]
fn when_the_peers_asked_for_blocks_or_batches_never_answer_another_is_asked() {
    for (of_blocks, silent) in [(true, 1), (true, 2), (false, 1), (false, 2)] {
        let mut run = Run::loaded(Setup::equal(4));
        run.crash(3);
        run.commit(20);
        let is_request = move |message: &Message| match message {
            Message::GetBlocks { .. } => of_blocks,
            Message::GetBatches { .. } => !of_blocks,
            _ => false,
        };
        let mut deaf = BTreeSet::new();
        run.lose(move |_, to, message| {
            if is_request(message) && deaf.len() < silent {
                deaf.insert(to);
            }
            is_request(message) && deaf.contains(&to)
        });
        run.start(3);
        assert!(run.commit(1) < ms(3000));
        let requests = run.sent.iter().filter(|sent| sent.from == 3 && is_request(&sent.message));
        assert!(requests.map(|sent| sent.to).collect::<BTreeSet<_>>().len() > silent);
    }
}

#[test]
fn a_newview_sent_again_after_a_restart_with_a_higher_qc_is_no_equivocation() {
    let mut sender = Stage::new();
    sender.extend(1);
    let late_qc = std::mem::replace(&mut sender.tip, Stage::new().tip);
    sender.time_out(2);
    sender.show(sender.tip.clone());
    sender.pass(ms(2000));
    sender.crash(9);
    sender.start(9);
    sender.show(late_qc);
    sender.pass(ms(2000));

    let mut receiver = Stage::with(8, |_| {});
    let mut stated = BTreeSet::new();
    for sent in sender.heard() {
        if let Message::NewView(newview) = &sent.message {
            stated.insert((newview.signed.view.0, newview.signed.qc_view.0));
            receiver.say(9, sent.message.clone());
        }
    }
    assert_eq!(stated, BTreeSet::from([(3, 0), (3, 1)]));
    assert_eq!(receiver.offences(), []);
    assert!(!receiver.events(8).iter().any(|(_, event)| matches!(event, Event::Equivocation(_))));

    // It counts, and once: with the receiver's own, five more make the TC.
    for puppet in 0..5 {
        assert_eq!(receiver.view(), 3);
        let newview = receiver.forge.newview(index(puppet), View(3), receiver.forge.genesis());
        receiver.say(puppet, newview);
    }
    assert_eq!(receiver.view(), 4);
}

#[test]
fn a_wrong_committee_file_gives_way_to_the_right_one_unless_a_chain_has_come_of_it() {
    use crate::{Committee, Epoch};

    for epochs in 0..2 {
        let mut run = Run::idle(Setup::equal(4));
        run.wipe(0);
        let mut wrong = run.committee().spec().clone();
        wrong.suspension.suspend_after += 1;
        let wrong = Committee::new(wrong).unwrap();
        // A transport refuses a peer with another committee.
        run.lose(|from, to, _| from == 0 || to == 0);
        run.corrupt(0, &[]);
        run.set_file(0, wrong.clone());
        run.start(0);
        run.pass(super::ms(3000));
        run.crash(0);
        run.faulty = super::members([]);
        run.heal();
        (0..epochs).for_each(|_| run.hand_over(&[0, 1, 2, 3], |_| ()));

        let right = run.committee().clone();
        run.set_file(0, right);
        run.start(0);
        run.until(|simulation| simulation.status(0).unwrap().signing);
        run.commit(3);
        assert_eq!(run.status_of(0).committee.epoch(), Epoch(epochs));
        run.crash(0);
        run.set_file(0, wrong);
        run.start(0);
        assert!(run.run_for(super::ms(0)).unwrap_err().detail.contains("the chain belongs to"));
    }
}

/// Signed again under the right file, those votes would certify a block that is not of its chain.
#[test]
fn votes_that_made_no_quorum_under_a_wrong_file_make_none_under_the_right_one() {
    let mut run = Run::idle(Setup::equal(4));
    let right = run.committee().clone();
    let mut wrong = right.spec().clone();
    wrong.validators[3].weight = crate::Weight(2);
    let wrong = crate::Committee::new(wrong).unwrap();
    run.crash(3);
    for host in 0..3 {
        run.crash(host);
        run.set_file(host, wrong.clone());
        run.start(host);
    }
    run.pass(ms(3000));
    assert!(run.sent.iter().any(|sent| matches!(sent.message, Message::Vote(_))));
    for host in 0..3 {
        run.crash(host);
        run.set_file(host, right.clone());
    }
    (0..3).for_each(|host| run.start(host));
    run.commit(3);
}

#[test]
fn what_was_signed_under_a_wrong_file_keeps_its_views_and_leaves_no_certificate() {
    use crate::archive::Archive;
    use crate::io::Stored;
    use crate::tests::fixture::{Fixture, ME, new_record, spec};

    let (wrong, right) = (Fixture::of(spec([1, 1, 1, 2]), ME), Fixture::new(ME));
    let archive = Archive::new(crate::sim::Disk::default());
    archive.load(wrong.key(ME), wrong.committee(), Scheme::StandIn).unwrap();
    let record = crate::safety::VotingRecord { last_newview: crate::View(1), ..new_record() };
    let signed = [Stored::Certificates(wrong.genesis()), Stored::Voting(record)];
    archive.append(&signed.map(|item| (crate::Epoch(0), item))).unwrap();
    let saved = archive.load(right.key(ME), right.committee(), Scheme::StandIn).unwrap();
    assert_eq!((saved.voting, saved.highest), (record, right.genesis()));

    let certified = Stored::Certificates(right.time_out(&right.genesis(), 1));
    archive.append(&[(crate::Epoch(0), certified)]).unwrap();
    assert!(archive.load(wrong.key(ME), wrong.committee(), Scheme::StandIn).is_err());
}

#[test]
fn a_start_raises_the_format_of_an_older_store_and_refuses_a_newer_one() {
    let run = Run::idle(Setup::equal(4));
    let (file, key) = (run.committee(), run.committee().spec().validators[0].key);
    for (version, raised) in [(1u16, Some(2)), (3, None)] {
        let archive = Archive::new(run.disk(0).0);
        let owner = Record { key: Key::Owner.bytes(), value: encode(&(version, key)).into() };
        archive.store.append(&[owner]).unwrap();
        let loaded =
            archive.load(key, file, Scheme::StandIn).map(|_| archive.owner().unwrap().unwrap().0);
        assert_eq!(loaded.ok(), raised);
    }
}
