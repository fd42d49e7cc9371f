//! E8: a validator goes on under a new key, with its store and its standing.

use std::time::Duration;

use super::{Run, index, members};
use crate::api::{Event, NodeError, Store};
use crate::archive::{Archive, store_owner};
use crate::committee::{Committee, CommitteeSpec, Place, Terms};
use crate::io::{Message, Stored};
use crate::primitives::{Digest, Epoch, PublicKey, encode};
use crate::sim::Setup;
use crate::types::{BlockRef, Command};

/// The hosts of the key that goes, of the one that takes its place, and of one that has nothing to do with it.
const OLD: usize = 3;
const NEW: usize = 4;
const OTHER: usize = 5;

/// Everyone lists the old key as a peer, and only the first four hosts run.
fn start(seed: u64) -> Run {
    let mut run = Run::loaded(Setup { seed, strangers: 2, ..Setup::equal(4) });
    run.crash(NEW);
    run.crash(OTHER);
    run.commit(10);
    run
}

/// Names the first `size` hosts, with each of `rotations` made.
fn name(run: &mut Run, size: usize, rotations: &[(usize, usize)]) {
    let keys: Vec<_> = rotations.iter().map(|(old, new)| (run.key(*old), run.key(*new))).collect();
    let hosts: Vec<_> = (0..size).map(|host| (host, 1)).collect();
    run.name_committee(&hosts, |spec| {
        keys.into_iter().for_each(|(old, new)| assert!(spec.rotate_key(old, new)));
    });
}

fn until_in_epoch(run: &mut Run, host: usize) {
    run.until(|it| it.status(host).is_some_and(|status| status.committee.epoch() == Epoch(1)));
}

fn switch(run: &mut Run, old: usize, new: usize) {
    run.swap_disks(old, new);
    run.start(new);
}

/// Whether a copy of the store of `host` opens under the key of the host `key`.
fn opens(run: &Run, host: usize, key: usize, file: &Committee) -> bool {
    let (disk, scheme) = run.disk(host);
    match Archive::new(disk).load(run.key(key), file, scheme) {
        Ok(_) => true,
        Err(NodeError::ForeignData { .. }) => false,
        Err(other) => panic!("{other}"),
    }
}

fn until_it_leads(run: &mut Run) {
    let known = run.chain().len();
    run.until(|it| it.chain()[known..].iter().any(|block| block.proposer == index(OLD)));
    run.commit(1);
}

fn has_waited(run: &Run, host: usize) -> bool {
    run.count(host, |event| matches!(event, Event::WaitingToSign { .. })) > 0
}

#[test]
fn the_store_passes_to_the_new_key_once_the_chain_shows_it_and_to_no_other() {
    let mut run = start(0);
    let first = run.committee().clone();
    assert!(!opens(&run, OLD, NEW, &first));
    name(&mut run, 4, &[(OLD, NEW)]);
    until_in_epoch(&mut run, OLD);
    let (second, height) = (run.committee().clone(), run.status_of(OLD).height);
    for file in [&first, &second] {
        assert!(opens(&run, OLD, NEW, file) && opens(&run, OLD, OLD, file));
        assert!(!opens(&run, OLD, OTHER, file) && !opens(&run, OLD, 0, file));
        assert!(!opens(&run, 0, NEW, file));
    }

    switch(&mut run, OLD, NEW);
    let status = run.status_of(NEW);
    assert_eq!((status.height, status.index, status.signing), (height, Some(index(OLD)), true));
    until_it_leads(&mut run);
    assert!(!has_waited(&run, NEW) && !opens(&run, NEW, OLD, &first));
    assert_eq!(store_owner(run.store(NEW)), Some(run.key(NEW)));

    // Whoever has the old key is not let in, although every node lists it.
    run.pass(Duration::from_secs(15));
    run.wipe(OLD);
    run.start(OLD);
    run.commit_on(&[0, NEW], 20);
    assert_eq!(run.status_of(OLD).height.0, 0);
}

#[test]
fn a_suspension_outlasts_the_rotation_and_a_node_that_missed_it_goes_on_from_a_later_file() {
    let mut run = start(0);
    let first = run.committee().clone();
    run.crash(OLD);
    run.until_committed(Command::Suspend(index(OLD)));
    let before = run.standings(0)[OLD];
    name(&mut run, 4, &[(OLD, NEW)]);
    until_in_epoch(&mut run, 0);
    let after = run.standings(0)[OLD];
    assert!(after.suspended && after.debt > 0);
    assert_eq!((after.debt, after.missed), (before.debt, before.missed));
    // Until the old key can no longer connect.
    run.pass(Duration::from_secs(15));

    let second = run.committee().clone();
    assert!(!opens(&run, OLD, NEW, &first) && !opens(&run, OLD, OTHER, &second));
    run.set_file(NEW, second);
    switch(&mut run, OLD, NEW);
    // A file alone takes nothing from the old key.
    assert!(run.status_of(NEW).height.0 >= 10 && opens(&run, NEW, OLD, &first));
    run.until_committed(Command::Resume(index(OLD)));
    until_it_leads(&mut run);
    assert_eq!(store_owner(run.store(NEW)), Some(run.key(NEW)));
    run.crash(NEW);
    run.start(NEW);
    until_it_leads(&mut run);
    assert!(!has_waited(&run, NEW) && !opens(&run, NEW, OLD, &first));
}

#[test]
fn a_crash_at_any_point_of_the_first_start_under_the_new_key_makes_nobody_sign_twice() {
    for actions in 0..16 {
        let mut run = start(actions as u64);
        name(&mut run, 4, &[(OLD, NEW)]);
        until_in_epoch(&mut run, OLD);
        // From here on, every quorum needs it.
        run.crash(0);
        switch(&mut run, OLD, NEW);
        run.crash_after(NEW, 2 * actions);
        run.until(|it| !it.is_up(NEW));
        run.start(NEW);
        until_it_leads(&mut run);
    }
}

#[test]
fn a_store_that_has_followed_the_new_keys_epoch_waits_before_it_signs() {
    let mut run = start(0);
    let peers = vec![crate::Peer { name: "other".into(), key: run.key(OTHER), address: None }];
    (0..4).for_each(|host| run.set_peers(host, peers.clone()));
    run.start(OTHER);
    name(&mut run, 4, &[(OLD, NEW)]);
    until_in_epoch(&mut run, OLD);
    switch(&mut run, OLD, NEW);
    until_it_leads(&mut run);

    // The follower's store stands for one that peers went on serving under the old key.
    run.crash(OTHER);
    let (store, owner) = (run.store(OTHER), Stored::Owner(run.key(OLD)).record(Epoch(0)));
    store.append(&[owner]).and_then(|()| store.sync()).unwrap();
    switch(&mut run, OTHER, NEW);
    assert!(!run.status_of(NEW).signing);
    until_it_leads(&mut run);
}

#[test]
fn a_whole_committee_rotates_but_only_once_its_nodes_hold_their_next_keys() {
    let mut run = Run::loaded(Setup { strangers: 2, ..Setup::equal(2) });
    let rotations = [(0, 2), (1, 3)];
    rotations.iter().for_each(|(_, new)| run.crash(*new));
    name(&mut run, 2, &rotations);
    run.set_next_key(0, 2);
    run.set_next_key(1, 2);
    run.commit(60);
    assert_eq!(run.committee().epoch(), Epoch(0));

    run.set_next_key(1, 3);
    for (old, new) in rotations {
        until_in_epoch(&mut run, old);
        switch(&mut run, old, new);
    }
    run.commit(10);
}

#[test]
fn a_key_does_not_stand_in_for_one_at_another_address_though_the_settings_give_both_the_same() {
    let mut setup = Setup { strangers: 2, ..Setup::equal(2) };
    let name = Run::idle(setup.clone()).committee().spec().validators[0].name.clone();
    setup.options.addresses.insert(name, "192.0.2.1:7000".into());
    let mut run = Run::loaded(setup);
    [2, 3].into_iter().for_each(|host| run.crash(host));
    let (old, new) = (run.key(0), run.key(2));
    run.name_committee(&[(0, 1), (1, 1)], |spec| {
        assert!(spec.rotate_key(old, new));
        spec.validators[0].address = "192.0.2.1:7000".into();
    });
    run.set_next_key(0, 2);
    run.commit(60);
    assert_eq!(run.committee().epoch(), Epoch(0));
}

#[test]
fn evidence_against_the_old_key_arrives_after_the_rotation() {
    let mut run = start(0);
    run.corrupt(OLD, &[]);
    let (old, voted) = (run.key(OLD), run.until_proposed(|_| true).reference());
    run.lose(|_, _, message| matches!(message, Message::Evidence(_)));
    let votes = [voted, BlockRef { id: Digest([1; 32]), ..voted }];
    let signed = votes.map(|block| run.forge.vote(index(OLD), block));
    let (offender, kind) = (index(OLD), crate::EvidenceKind::Votes);
    let evidence = crate::Evidence { epoch: None, offender, kind, signed, is_early: false };
    name(&mut run, 4, &[(OLD, NEW)]);
    until_in_epoch(&mut run, OLD);
    switch(&mut run, OLD, NEW);
    until_it_leads(&mut run);

    run.heal();
    run.forge.select(Epoch(0));
    run.corrupt(1, &[]);
    run.transmit(1, members([0]), &Message::Evidence(evidence.into()));
    run.until(|it| it.has_convicted(NEW, Epoch(0), old));
}

#[test]
fn a_previous_key_is_one_that_leaves_and_is_claimed_once_and_changes_only_its_own_committees_id() {
    let run = Run::idle(Setup { strangers: 2, ..Setup::equal(4) });
    let (present, key) = (run.committee(), |host| run.key(host));
    let mut next = CommitteeSpec { epoch: Epoch(1), ..present.spec().clone() };
    assert!(next.rotate_key(key(OLD), key(NEW)) && !next.rotate_key(key(OLD), key(OTHER)));
    let second = present.successor(next.clone()).unwrap();
    let plain = CommitteeSpec { previous_keys: Default::default(), ..next.clone() };
    assert_ne!(second.id(), Terms::of(&plain).id());
    assert_eq!(borsh::from_slice::<CommitteeSpec>(&encode(&next)).unwrap(), next);
    assert_eq!(borsh::from_slice::<Terms>(&encode(&Terms::of(&next))).unwrap().id(), second.id());
    // As an application makes it that starts from the committee in effect.
    second.successor(CommitteeSpec { epoch: Epoch(2), ..next.clone() }).unwrap();

    next.validators[0].key = key(OTHER);
    for (previous, fault) in
        [(PublicKey([9; 32]), "is not a key"), (key(1), "is still"), (key(OLD), "is also")]
    {
        next.previous_keys.insert(key(OTHER), previous);
        let error = present.successor(next.clone()).unwrap_err();
        assert!(matches!(error.place, Place::Validator(_, "previous_key")));
        assert!(error.cause.contains(fault), "{error}");
    }
}

#[test]
fn an_old_store_counts_as_lost_to_a_new_key_that_has_another_address() {
    for has_seen_the_change in [true, false] {
        let mut run = start(0);
        let first = run.committee().clone();
        if !has_seen_the_change {
            run.crash(OLD);
        }
        let (old, new) = (run.key(OLD), run.key(NEW));
        run.name_committee(&[0, 1, 2, NEW].map(|host| (host, 1)), |spec| {
            spec.previous_keys.insert(new, old);
        });
        until_in_epoch(&mut run, if has_seen_the_change { OLD } else { 0 });
        run.crash(OLD);
        let file = if has_seen_the_change { &first } else { run.committee() };
        let (disk, scheme) = run.disk(OLD);
        let archive = Archive::new(disk);
        assert!(archive.load(new, file, scheme).unwrap().voting.lost);
        // A start from a file that the chain may never reach costs the old key nothing.
        assert!(has_seen_the_change || !archive.load(old, &first, scheme).unwrap().voting.lost);
        let (disk, scheme) = run.disk(OLD);
        assert!(!Archive::new(disk).load(old, &first, scheme).unwrap().voting.lost);
    }
}

fn lineage_of(run: &Run, host: usize, file: &Committee) -> crate::chain::Lineage {
    let (disk, scheme) = run.disk(host);
    Archive::new(disk).load(run.key(host), file, scheme).unwrap().lineage
}

#[test]
fn a_key_that_joins_again_has_no_heir_and_only_a_real_rotation_bans_a_key() {
    let mut run = start(0);
    let (first, [stays, old, new, follower]) =
        (run.committee().clone(), [0, OLD, NEW, OTHER].map(|host| run.key(host)));
    run.name_committee(&[0, 1, 2, OLD].map(|host| (host, 1)), |spec| {
        assert!(spec.rotate_key(old, new));
        spec.previous_keys.insert(stays, follower);
    });
    until_in_epoch(&mut run, 0);
    run.commit_on(&[0], 2);
    assert_eq!(lineage_of(&run, 0, &first).replaced_keys(), [old].into());

    run.name_committee(&[(0, 9), (1, 9), (2, 9), (OLD, 1), (NEW, 1)], |_| {});
    run.until(|it| it.status(0).is_some_and(|status| status.committee.epoch() == Epoch(2)));
    run.commit_on(&[0], 2);
    let lineage = lineage_of(&run, 0, &first);
    assert_eq!([1, 2].map(|epoch| lineage.heir(old, Epoch(epoch))), [Some((new, Epoch(1))), None]);
    assert!(lineage.replaced_keys().is_empty());
}
