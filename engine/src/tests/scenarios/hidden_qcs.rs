//! A QC that faulty validators hide until a TC has formed, just as a command takes effect (L8).

use std::time::Duration;

use super::{DELAY, Run, Stage, index, members, ms};
use crate::chain::DummyReason;
use crate::committee::Suspension;
use crate::io::Message;
use crate::primitives::View;
use crate::sim::{Link, Setup, Tactic};
use crate::types::Certificates;

/// A stage that has timed out in view 20, and the hidden QC of that view. With the QC, the leaders
/// of views 21 to 23 are suspended and it is the subject's turn. With the TC, they have theirs.
fn disputed_stage() -> (Stage, Certificates) {
    let mut stage = Stage::with(3, |setup| {
        setup.spec.suspension.suspend_after = 1;
        // The puppets' certificates borrow the subject's signature.
        setup.options.sign_without_record = true;
    });
    stage.time_out(9);
    stage.extend(3);
    stage.time_out(18);
    stage.extend(1);
    let before = stage.tip.clone();
    stage.extend(1);
    let hidden = std::mem::replace(&mut stage.tip, before);
    assert_eq!(stage.forge.child(&hidden).unwrap().view.0, 24);
    stage.time_out(20);
    (stage, hidden)
}

/// The views of the subject's proposals, and of their parents.
fn proposed(stage: &Stage) -> Vec<(u64, u64)> {
    let proposals = stage.heard().filter_map(|sent| sent.proposal());
    proposals.map(|block| (block.view.0, block.parent().view.0)).collect()
}

#[test]
fn a_leader_shown_a_late_qc_keeps_its_proposal_if_the_others_have_gone_on_by_a_tc() {
    let (mut stage, hidden) = disputed_stage();
    let block = stage.accepts(stage.next_block());
    for puppet in 0..3 {
        let vote = stage.forge.vote(index(puppet), block);
        stage.say(puppet, Message::Vote(vote));
    }

    stage.show(hidden);
    stage.pass(ms(600));
    stage.extend(1);
    stage.show(stage.tip.clone());
    stage.pass(ms(600));
    assert_eq!(proposed(&stage), [(24, 22)]);
}

/// The subject proposes on the hidden QC, and the others go on by the TC. Tells how its turn counts.
fn fate_of_a_leader_that_loses_the_race() -> DummyReason {
    let (mut stage, hidden) = disputed_stage();
    stage.show(hidden);
    stage.pass(ms(600));
    assert_eq!(proposed(&stage), [(24, 20)]);
    while stage.next_block().view.0 < 24 {
        let block = stage.propose(stage.next_block());
        stage.tip = Certificates { qc: stage.forge.qc(block, Stage::quorum()), tc: None };
    }
    stage.time_out(24);
    stage.extend(3);
    let mut dummies = stage.chain().iter().flat_map(|block| &block.dummies);
    dummies.find(|dummy| dummy.view.0 == 24).unwrap().reason
}

#[test]
fn a_leader_that_loses_its_turn_to_a_hidden_qc_is_not_blamed() {
    assert_eq!(fate_of_a_leader_that_loses_the_race(), DummyReason::Skipped);
}

/// Two minutes on a timely network, in which as many as may be faulty hide their QCs, and so are
/// suspended and resumed all the time. Gives the honest that the chain blames.
fn blamed_by_hiding(seed: u64) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let size = rng.usize(4..=10);
    let link = Link { jitter: DELAY, ..Link::with_delay(DELAY) };
    let mut setup = Setup { seed, link, ..Setup::equal(size) };
    let resume_votes = rng.u32(1..8);
    setup.spec.suspension = Suspension {
        suspend_after: 1,
        resume_votes,
        max_resume_votes: resume_votes + rng.u32(..4),
        ..setup.spec.suspension
    };
    setup.spec.timing.idle_interval = DELAY;
    let mut run = Run::idle(setup);
    run.filter = None;
    // Mostly neighbours, since the dispute is about the turns that follow the hidden QC.
    let faulty: Vec<_> = (0..size).filter(|_| rng.u8(..4) > 0).take((size - 1) / 3).collect();
    for host in &faulty {
        let others = [Tactic::StaleParents, Tactic::Secretive, Tactic::DoubleProposals];
        let others = others.into_iter().filter(|_| rng.u8(..3) == 0);
        run.corrupt(*host, &others.chain([Tactic::HiddenCertificates]).collect::<Vec<_>>());
    }
    run.pass(Duration::from_secs(120));
    assert!(run.chain().len() > 20, "seed {seed}");
    run.blamed().into_iter().filter(|host| !faulty.contains(host)).collect()
}

#[test]
fn hiding_qcs_gets_no_honest_leader_blamed() {
    let has_victim = |seed: &u64| !blamed_by_hiding(*seed).is_empty();
    assert_eq!((0..60).find(has_victim), None);
}

/// P11. The faulty leader of view 5 gets a bare quorum to vote, among them the next leader, which
/// proposes early. It keeps its own vote back until `moment` after the first
/// NEWVIEW, and shows the QC to `seers`.
fn blamed_by_a_qc_shown_at(moment: Duration, seers: &[usize]) -> Vec<usize> {
    let mut run = Run::loaded(Setup::equal(4));
    run.corrupt(0, &[]);
    run.lose(|from, to, message| match message {
        Message::Proposal(one) | Message::Relayed(one) => one.block.view == View(5) && to == 3,
        Message::Vote(vote) => from == 0 && vote.block.view >= View(5),
        _ => false,
    });
    let block = run.until_proposed(|block| block.view == View(5)).reference();
    run.pass(DELAY / 2);
    run.freeze(0, Duration::from_secs(100));
    run.until(|simulation| simulation.traffic().newviews > 0);
    run.pass(moment);
    let highest = Certificates { qc: run.forge.qc(block, members(0..3)), tc: None };
    let seers = members(seers.iter().copied());
    run.transmit(0, seers, &Message::Certificates { highest, ask: false });
    run.commit_on(&[1, 2, 3], 4);
    run.blamed()
}

#[test]
fn a_qc_that_is_shown_at_any_moment_does_not_split_the_votes_of_the_next_leader() {
    for seers in [&[1][..], &[2], &[3], &[2, 3], &[1, 2]] {
        for moment in (0..=400).step_by(10).map(ms) {
            let blamed = blamed_by_a_qc_shown_at(moment, seers);
            assert!(!blamed.contains(&1), "the next leader is blamed: {seers:?} at {moment:?}");
        }
    }
}

#[test]
fn commands_that_keep_in_step_with_a_dead_leaders_turns_do_not_shield_it() {
    let mut setup = Setup::weighted([1, 2, 1, 4, 3, 1, 5, 2]);
    setup.spec.suspension =
        Suspension { resume_votes: 1, max_resume_votes: 3, ..setup.spec.suspension };
    let mut run = Run::idle(setup);
    // It is suspended and resumed once in each round, just before the turn of validator 0.
    run.corrupt(7, &[Tactic::NeverProposes]);
    run.crash(5);
    run.commit(100);
    run.crash(0);
    run.commit(150);
    let dummies = run.chain().iter().flat_map(|block| &block.dummies);
    let turns = dummies.filter(|dummy| dummy.leader == index(0));
    assert_eq!(turns.take_while(|dummy| dummy.reason == DummyReason::Skipped).count(), 4);
    assert!(run.suspended(1).contains(&0));
}
