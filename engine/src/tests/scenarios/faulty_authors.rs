//! Batches that are meant to fill a disk, to get an honest leader blamed or to starve an author.

use super::{Run, index, members, ms, transactions};
use crate::io::Message;
use crate::sim::{Link, Setup, Tactic};
use crate::types::Command;

#[test]
fn the_batches_of_decoy_blocks_go_with_their_blocks() {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = ms(2000);
    setup.options.retain = Some(ms(0));
    let mut run = Run::loaded(setup);
    run.corrupt(3, &[Tactic::DecoyBlocks]);
    run.commit(800);
    let is_for_decoy = |one: &crate::BlockRef| {
        let payload = &run.forge.block(one).unwrap().payload;
        one.height.0 > 400 && payload.iter().any(|batch| batch.position.incarnation == u64::MAX)
    };
    let votes = run.sent.iter().filter(|sent| sent.from == 0).filter_map(|sent| sent.vote());
    let decoys = votes.filter(is_for_decoy).count();
    assert!(decoys > 50, "{decoys}");
    assert_eq!(run.stranded_batches(0), 0);
    // Of 200 decoys of 67 kB, only those since the last two snapshots are left.
    assert!(run.stored_bytes(0) - run.stored_bytes(1) < 50 * 67_200, "{}", run.stored_bytes(0));
}

#[test]
fn a_batch_that_was_stored_for_a_vote_alone_survives_a_restart_and_is_committed() {
    let mut run = Run::idle(Setup::equal(4));
    run.corrupt(0, &[]);
    run.commit(1);
    let [named, rival] = [1, 2].map(|byte| run.forge.batch(index(0), Default::default(), &[byte]));
    run.transmit(0, members([3]), &Message::Batch(rival));
    run.transmit(0, members([0, 1, 2]), &Message::Batch(named.clone()));
    run.lose(|from, _, message| from == 0 && matches!(message, Message::Vote(_)));
    let block = run.until_proposed(|block| block.payload == [named.reference]).reference();
    while !run.sent.iter().any(|sent| sent.from == 3 && sent.vote() == Some(block)) {
        run.pass(ms(1));
    }
    run.crash(3);
    run.lose(|_, to, message| to == 3 && matches!(message, Message::Batches { .. }));
    run.start(3);
    run.commit(4);
    assert_eq!(run.chain()[block.height.0 as usize - 1].id, block.id);
    run.reset_application(3);
    run.start(3);
    run.until(|simulation| simulation.status(3).unwrap().applied > block.height);
}

/// The faulty give a block's worth to a bare quorum, `times` times, just before the turn of host 1.
fn tempt(run: &mut Run, times: usize) {
    let size = run.hosts();
    let faulty = size - (size - 1) / 3..size;
    faulty.clone().for_each(|host| run.corrupt(host, &[Tactic::BareQuorums]));
    // A leader would prefer their true batches, which more validators have.
    let first = faulty.start;
    run.lose(move |from, _, message| {
        from >= first
            && matches!(message, Message::Batch(one) if one.reference.position.incarnation == 0)
    });
    let honest = run.committee().quorum().0 as usize - faulty.len();
    let (informed, committee) = (members((1..=honest).chain(faulty)), run.committee().clone());
    for _ in 0..times {
        run.until_proposed(|block| committee.leader(block.view) == index(size - 1));
        run.give_batches(size - 1, informed, 15, 530_000);
        run.commit(2 * size);
    }
}

#[test]
fn large_batches_that_only_a_bare_quorum_has_get_no_honest_leader_blamed() {
    for (size, delay) in [(10, 45), (10, 85), (7, 125), (4, 125)] {
        let mut run =
            Run::loaded(Setup { link: Link::with_delay(ms(delay)), ..Setup::equal(size) });
        tempt(&mut run, 2);
        assert!(run.blamed().iter().all(|host| run.faulty.contains(index(*host))), "{size}");
    }
}

#[test]
fn where_they_take_too_long_to_fetch_they_get_no_honest_leader_suspended() {
    let mut run = Run::loaded(Setup::equal(4));
    (1..3).for_each(|from| run.set_bandwidth(from, 0, Some(20_000_000)));
    tempt(&mut run, 6);
    assert!(run.blamed().contains(&1));
    let mut commands = run.chain().iter().flat_map(|block| &block.commands);
    assert!(commands.all(|command| !matches!(command, Command::Suspend(one) if *one != index(3))));
}

#[test]
fn an_author_that_fills_every_block_starves_no_other() {
    for turns in 0..4 {
        let mut setup = Setup::equal(4);
        (setup.spec.limits.max_transaction_bytes, setup.spec.limits.max_block_bytes) = (1000, 1000);
        let mut run = Run::idle(setup);
        run.corrupt(3, &[Tactic::NeverProposes]);
        let flood = |run: &mut Run| {
            run.submit(3, transactions(4, 1000));
            run.commit(1);
        };
        (0..20 + turns).for_each(|_| flood(&mut run));
        let id = run.submit(0, transactions(1, 1));
        (0..10).for_each(|_| flood(&mut run));
        assert!(matches!(run.outcome(id), Some((_, Ok(_)))));
    }
}

#[test]
fn an_author_that_trickles_to_one_validator_costs_it_no_turn() {
    let mut run = Run::loaded(Setup { link: Link::with_delay(ms(1)), ..Setup::equal(4) });
    run.corrupt(3, &[]);
    run.commit(4);
    run.lose(|from, to, message| {
        (from, to) == (3, 0)
            && matches!(message, Message::Batch(one) if one.reference.position.sequence > 0)
    });
    run.submit(3, transactions(1, 1 << 20));
    let trickle = Message::Batch(run.forge.batch(index(3), Default::default(), &[]));
    for _ in 0..40 {
        run.transmit(3, members([0]), &trickle);
        run.pass(ms(100));
        run.sent.clear();
        assert!(run.chain().len() as u64 - run.status_of(0).height.0 < 300);
    }
    assert!(run.blamed().is_empty());
}
