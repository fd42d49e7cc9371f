//! Records and chunks that can no longer be read.

use super::snapshots::pruned;
use super::{Run, ms};
use crate::api::{Application, Event, Store};
use crate::archive::{Archive, Key, spare_of};
use crate::committee::Committee;
use crate::inspect::StoredChain;
use crate::io::Message;
use crate::primitives::{Epoch, Height};
use crate::sim::{Setup, Tactic};

const BLOCK: u8 = 1;
const COMMIT: u8 = 2;
const BATCHES: u8 = 4;
const ALL: u8 = BLOCK | COMMIT | BATCHES;

const OPEN_BLOCKS: u8 = 1;
const OPEN_BATCHES: u8 = 2;
const CERTIFICATES: u8 = 4;
const LAST_COMMIT: u8 = 8;
const FIRST_COPIES: u8 = 32;

fn damage_both(run: &Run, host: usize, key: Key) {
    run.store(host).damage([key.bytes(), spare_of(&key.bytes()).unwrap()]);
}

fn waits(run: &Run, host: usize) -> bool {
    run.count(host, |event| matches!(event, Event::WaitingToSign { .. })) > 0
}

fn repairs<A: Application>(run: &Run<A>, host: usize) -> usize {
    run.count(host, |event| matches!(event, Event::Repaired { .. }))
}

fn restores<A: Application>(run: &Run<A>, host: usize) -> usize {
    run.count(host, |event| matches!(event, Event::SnapshotRestored { .. }))
}

/// A chain of 40 blocks, and a follower that has none of them.
fn started() -> Run {
    let mut run = Run::loaded(Setup { followers: 1, ..Setup::equal(4) });
    run.crash(4);
    run.commit(40);
    run
}

#[test]
fn a_node_that_is_asked_for_a_damaged_record_goes_on_voting_and_fetches_a_copy() {
    for records in [BLOCK, COMMIT, BATCHES, ALL] {
        let mut run = started();
        run.damage_block(0, Height(20), records);
        assert!(run.damaged(0) > 0);
        // The chain needs its votes, and the follower has nobody else to ask.
        run.crash(3);
        run.lose(|from, to, message| {
            (from > 0 && to == 4)
                && matches!(message, Message::Blocks { .. } | Message::Batches { .. })
        });
        run.start(4);
        run.until(|simulation| simulation.damaged(0) == 0);
        assert!(run.now() < ms(30_000), "it was not left to the scrub");
        run.heal();
        run.commit(5);
        assert_eq!(repairs(&run, 0), 1);
    }
}

#[test]
fn the_scrub_repairs_a_stretch_that_nobody_asks_for_across_an_epochs_end() {
    let mut run = started();
    run.crash(3);
    run.commit(10);
    run.hand_over(&[0, 1, 2], |_| ());
    run.commit(10);
    let last = run.chain().len() as u64 - 5;
    (1..=last).for_each(|height| run.damage_block(0, Height(height), ALL));
    run.load = None;
    run.until(|simulation| simulation.damaged(0) == 0);

    let (disk, scheme) = run.disk(0);
    let audit = StoredChain::open(disk, run.committee()).unwrap().verify_with(scheme).unwrap();
    assert!(audit.blocks > last && audit.epoch_changes == 1);
}

#[test]
fn a_proof_that_meets_damage_fails_alone_and_works_after_the_repair() {
    let mut run = started();
    run.damage_block(0, Height(20), BLOCK);
    assert!(run.proof(0, Height(20), Epoch(0), false).is_err());
    run.commit(5);
    assert!(run.proof(0, Height(20), Epoch(0), false).unwrap().is_some());
}

#[test]
fn false_copies_and_silent_peers_cost_only_retries() {
    for (liar, silent) in [(1, 2), (2, 3), (3, 1), (1, 3), (2, 1), (3, 2)] {
        let mut run = started();
        run.corrupt(liar, &[Tactic::WrongAnswers]);
        run.lose(move |from, _, message| from == silent && matches!(message, Message::Piece(..)));
        run.damage_block(0, Height(20), ALL);
        run.load = None;
        run.until(|simulation| simulation.damaged(0) == 0);
    }
}

#[test]
fn a_replay_waits_for_a_damaged_block_to_be_repaired() {
    let mut run = started();
    run.damage_block(0, Height(20), ALL);
    run.reset_application(0);
    run.start(0);
    let height = run.status_of(1).height;
    run.until(|simulation| simulation.status(0).unwrap().applied > height);
    assert_eq!((repairs(&run, 0), run.damaged(0)), (1, 0));
}

#[test]
fn a_block_that_nobody_has_is_replaced_by_a_snapshot_and_holds_up_no_pruning() {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = ms(2000);
    setup.options.retain = Some(ms(20_000));
    let mut run = Run::loaded(setup);
    run.commit(100);
    (0..4).for_each(|host| run.damage_block(host, Height(20), ALL));
    run.reset_application(0);
    run.start(0);
    let height = run.status_of(1).height;
    run.until(|simulation| simulation.status(0).unwrap().applied > height);
    run.commit(1);
    assert_eq!((restores(&run, 0), run.status_of(0).oldest), (1, Height(1)));
    run.until(|simulation| (0..4).all(|host| simulation.damaged(host) == 0));
}

#[test]
fn a_damaged_chunk_is_never_sent_and_is_fetched_again() {
    let mut run = pruned();
    run.damage_chunks(0, |_, _| true);
    run.start(4);
    run.until(|simulation| simulation.damaged(0) == 0);
    run.commit(3);
    assert_eq!((restores(&run, 4), run.status_of(4).validators[0].bad_messages), (1, 0));
}

#[test]
fn an_application_whose_own_snapshot_is_damaged_gets_it_from_the_peers() {
    let mut run = pruned();
    run.damage_chunks(0, |_, index| index % 3 == 1);
    run.reset_application(0);
    run.start(0);
    let height = run.status_of(1).height;
    run.until(|simulation| simulation.status(0).unwrap().applied > height);
    run.commit(1);
    assert_eq!((restores(&run, 0), repairs(&run, 0)), (1, 3));
}

#[test]
fn a_node_whose_manifest_is_damaged_starts_and_fetches_the_snapshot() {
    let mut run = pruned();
    let snapshot = Height(run.status_of(0).oldest.0 - 1);
    run.damage_manifest(0, snapshot);
    run.reset_application(0);
    run.start(0);
    run.until(|simulation| simulation.status(0).unwrap().applied > snapshot);
    run.commit(1);
    assert_eq!((restores(&run, 0), run.damaged(0)), (1, 0));
}

#[test]
fn a_snapshot_whose_chunk_nobody_has_is_replaced_by_a_later_one_and_the_blocks_stay() {
    let mut run = pruned();
    (0..4).for_each(|host| run.damage_chunks(host, |_, index| index == 2));
    let oldest = run.status_of(0).oldest;
    run.reset_application(0);
    run.options(0).retain = None;
    run.start(0);
    run.until(|simulation| simulation.status(0).unwrap().applied > oldest);
    run.commit(3);
    assert_eq!((restores(&run, 0), run.status_of(0).oldest), (1, oldest));
    assert_eq!(run.suspended(1), [0; 0]);
}

#[test]
fn the_scrub_writes_again_what_a_start_needs_and_no_peer_is_asked_for() {
    let mut run = started();
    run.hand_over(&[0, 1, 2], |_| ());
    run.commit(5);
    // It has written some of them in this run, and only read the others.
    run.crash(1);
    run.start(1);
    for host in [0, 1] {
        for key in [Key::Owner, Key::Origin, Key::End(Epoch(0))] {
            damage_both(&run, host, key);
        }
        assert_eq!(run.damaged(host), 6);
    }
    run.load = None;
    run.until(|simulation| simulation.damaged(0) + simulation.damaged(1) == 0);
    for host in [0, 1] {
        run.crash(host);
        run.start(host);
    }
    run.commit(5);
}

#[test]
fn a_damaged_first_committee_is_taken_from_the_file_only_if_that_one_signed_the_chain() {
    for has_ended in [false, true] {
        let mut run = started();
        let first = run.committee().clone();
        if has_ended {
            run.hand_over(&[0, 1, 2], |_| ());
            run.commit(5);
        }
        run.crash(0);
        damage_both(&run, 0, Key::Origin);
        let mut other = first.spec().clone();
        other.suspension.suspend_after += 1;
        run.set_file(0, Committee::new(other).unwrap());
        run.start(0);
        assert!(run.run_for(ms(0)).unwrap_err().detail.contains("damaged"));
        run.forget_violation();

        run.set_file(0, first);
        run.start(0);
        run.commit(5);
        assert_eq!(run.damaged(0), 0);
    }
}

#[test]
fn a_node_that_cannot_tell_whose_voting_record_it_has_takes_it_for_lost() {
    let mut run = started();
    run.crash(0);
    damage_both(&run, 0, Key::Owner);
    run.start(0);
    run.until(|simulation| {
        simulation.events(0).iter().any(|(_, event)| event.name() == "signing_resumed")
    });
    // The chain needs its votes.
    run.crash(3);
    run.commit(5);
    assert_eq!(run.damaged(0), 0);
}

#[test]
fn a_voting_record_that_cannot_be_read_counts_as_lost() {
    let mut run = started();
    run.crash(0);
    run.store(0).damage([Key::Voting.bytes()]);
    // The second start finds a record that can be read.
    run.start(0);
    run.crash(0);
    run.start(0);
    assert!(!run.status_of(0).signing && run.damaged(0) == 0);
    run.until(|simulation| simulation.status(0).unwrap().signing);
    run.crash(3);
    run.commit(5);
}

#[test]
fn a_start_goes_on_voting_without_any_one_kind_of_record_that_it_reads() {
    for records in [OPEN_BLOCKS, OPEN_BATCHES, CERTIFICATES, LAST_COMMIT, FIRST_COPIES] {
        let mut run = started();
        run.damage_start(0, records, 1.0);
        assert!(run.damaged(0) > 0, "{records}");
        // The chain needs its votes.
        run.crash(3);
        run.start(0);
        run.commit(10);
        assert!(!waits(&run, 0), "{records}");
        assert!(records == OPEN_BLOCKS || records == OPEN_BATCHES || run.damaged(0) == 0);
    }
}

#[test]
fn a_node_that_may_have_lost_a_qc_that_it_voted_on_takes_its_record_for_lost() {
    let mut run = started();
    // It votes for the next block, whose justify is above the last commit.
    run.pass(ms(35));
    run.damage_start(0, OPEN_BLOCKS | CERTIFICATES, 1.0);
    // The second start finds certificates that can be read.
    run.start(0);
    run.crash(0);
    run.start(0);
    assert!(!run.status_of(0).signing);
    run.until(|simulation| simulation.status(0).unwrap().signing);
    run.crash(3);
    run.commit(5);
}

#[test]
fn a_node_that_has_lost_the_tc_behind_its_newview_takes_its_record_for_lost() {
    let mut run = started();
    run.lose(|_, _, message| matches!(message, Message::Proposal(_)));
    // Its own proposal would hold the TC.
    while run.timeouts(0).len() < 2 || run.committee().leader(run.status_of(0).view).get() != 2 {
        run.pass(ms(100));
    }
    let view = run.status_of(0).view;
    run.until(|simulation| simulation.status(0).unwrap().view > view);
    run.damage_start(0, CERTIFICATES, 1.0);
    run.start(0);
    assert!(!run.status_of(0).signing);
    run.heal();
    run.until(|simulation| simulation.status(0).unwrap().signing);
}

#[test]
fn the_position_of_a_damaged_batch_that_nobody_else_has_is_not_signed_again() {
    for chance in [0.5, 1.0] {
        let mut run = started();
        run.lose(|from, _, message| {
            from == 0 && matches!(message, Message::Batch(_) | Message::Batches { .. })
        });
        run.pass(ms(500));
        run.damage_start(0, OPEN_BATCHES, chance);
        run.heal();
        run.start(0);
        let id = run.submit(0, super::transactions(1, 1));
        run.until(|simulation| simulation.outcome(id).is_some());
        assert!(run.outcome(id).unwrap().1.is_ok() && !waits(&run, 0));
        run.commit(2);
        let last = Archive::new(run.disk(0).0).last_commit().unwrap().unwrap();
        assert_eq!(last.state.next_batches[0].incarnation, 1);
    }
}

#[test]
fn the_last_commits_are_worked_out_again_at_every_height_across_an_epochs_end() {
    let mut run = started();
    run.name_committee(&[(0, 1), (1, 1), (2, 1), (3, 1)], |_| ());
    let first = run.committee().clone();
    for _ in 0..16 {
        run.commit(1);
        let (disk, scheme) = run.disk(0);
        let key = first.spec().validators[0].key;
        let root = Archive::new(disk).load(key, &first, scheme).unwrap().tree.root().clone();
        let disk = run.store(0).copy();
        disk.crash(|_| 0);
        disk.damage((0..3).map(|below| Key::Commit(Height(root.block.height.0 - below)).bytes()));
        assert_eq!(StoredChain::open(disk.copy(), &first).unwrap().height(), root.block.height);
        assert_eq!(*Archive::new(disk).load(key, &first, scheme).unwrap().tree.root(), root);
    }
    assert_eq!(run.committee().epoch(), Epoch(1));
}

#[test]
fn an_application_goes_on_from_a_height_whose_records_are_damaged() {
    let mut resumed = 0;
    // A crash keeps the application's state in some runs.
    for seed in 0..6 {
        let mut run = Run::loaded(Setup { seed, ..Setup::equal(4) });
        run.commit(20);
        run.machine(0).apply = ms(60_000);
        run.commit(10);
        let applied = run.status_of(0).applied;
        run.crash(0);
        run.damage_block(0, applied, ALL);
        run.machine(0).apply = ms(0);
        run.start(0);
        resumed += usize::from(run.status_of(0).applied == applied);
        let height = run.status_of(1).height;
        run.until(|simulation| simulation.status(0).unwrap().applied > height);
        run.load = None;
        run.until(|simulation| simulation.damaged(0) == 0);
    }
    assert!(resumed > 0);
}

#[test]
fn what_is_kept_twice_outlasts_pruning_and_damage_to_either_copy() {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = ms(2000);
    setup.options.retain = Some(ms(0));
    let mut run = Run::loaded(setup);
    let first = run.committee().clone();
    run.crash(3);
    run.commit(10);
    run.hand_over(&[0, 1, 2], |_| ());
    let end = Height(run.chain().len() as u64);
    run.until(|simulation| simulation.status(0).unwrap().oldest > end);
    run.load = None;
    let history = |run: &Run| {
        let chain = StoredChain::open(run.store(0).copy(), &first).unwrap();
        chain
            .history(Height(1), usize::MAX)
            .unwrap()
            .into_iter()
            .take_while(|one| one.height <= end)
            .collect::<Vec<_>>()
    };
    let whole = history(&run);
    assert!(whole.len() > 1);
    let spares = |run: &Run| run.store(0).keys(&b"z"[..]..=&b"zz"[..], usize::MAX).unwrap();

    // As 0.1.0 left it, then with damaged spares, and then as it should be.
    for round in 0..3 {
        run.crash(0);
        let all = spares(&run);
        match round {
            0 => run.store(0).prune(&|key| key[0] == b'z').unwrap(),
            1 => run.store(0).damage(all.clone()),
            _ => {}
        }
        run.start(0);
        run.pass(ms(45_000));
        assert!(all.iter().all(|key| run.store(0).get(key).unwrap().is_some()));

        run.damage_start(0, FIRST_COPIES, 1.0);
        // The owner, the first committee, the end, the oldest block and the named committee.
        assert!(run.damaged(0) >= whole.len() + 5);
        assert_eq!(history(&run), whole);
        run.start(0);
        run.commit(3);
        run.until(|simulation| simulation.damaged(0) == 0);
    }
    assert!(!waits(&run, 0));
}

#[test]
fn an_export_that_finds_no_room_is_dropped_and_a_later_one_is_kept() {
    let mut run = pruned();
    let (held, oldest) = (run.store(0).chunks(), run.status_of(0).oldest);
    run.store(0).set_room(Some(held + 3));
    run.until(|simulation| {
        simulation.events(0).iter().any(|(_, event)| {
            matches!(event, Event::SnapshotFailed { cause, .. } if cause == "no space is left")
        })
    });
    run.commit(3);
    assert_eq!((run.store(0).chunks(), run.status_of(0).oldest), (held, oldest));
    run.store(0).set_room(None);
    run.until(|simulation| simulation.status(0).unwrap().oldest > oldest);
}
