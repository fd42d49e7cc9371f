//! The random runs.

use std::ops::Range;
use std::time::Duration;

use super::scenarios::Ledger;
use crate::api::{Application, Applied, CommittedBlock, Context, Lane};
use crate::primitives::{BoxError, Digest, Height, Transactions};
use crate::sim::{RandomRun, RunReport, Setup, Simulation};

const SEEDS: u64 = 2000;

fn all_pass(seeds: Range<u64>) {
    let reports: Vec<_> = seeds.map(|seed| RandomRun::new(seed).run().unwrap()).collect();
    assert!(reports.iter().filter(|report| report.suspensions > 0).count() > reports.len() / 3);
    let runs_with =
        |count: fn(&RunReport) -> usize| reports.iter().filter(|one| count(one) > 0).count();
    let mixed = [
        runs_with(|one| one.epochs as usize),
        runs_with(|one| one.restores),
        runs_with(|one| one.recoveries),
    ];
    assert!(mixed.iter().all(|runs| *runs >= 10), "{mixed:?}");
}

#[test]
fn the_first_half_of_the_seeds() {
    all_pass(0..SEEDS / 2);
}

#[test]
fn the_second_half_of_the_seeds() {
    all_pass(SEEDS / 2..SEEDS);
}

#[test]
fn committees_of_31_and_of_100() {
    for (seed, validators) in [(0, 31), (1, 31), (2, 100)] {
        RandomRun { seed, validators: Some(validators) }.run().unwrap();
    }
}

#[test]
fn the_slow_host_of_an_overload_may_miss_its_turns_while_it_fetches_a_block() {
    RandomRun::new(33_249).run().unwrap();
}

#[test]
fn a_follower_answers_a_write_that_a_liar_holds_however_fast_the_blocks_come() {
    RandomRun::new(196_337).run().unwrap();
}

#[test]
fn a_leader_that_names_a_decoys_batches_over_thin_links_misses_only_that_turn() {
    RandomRun::new(241_375).run().unwrap();
}

#[test]
fn a_leader_that_crashes_after_its_early_proposal_may_lose_that_turn() {
    RandomRun::new(340_540).run().unwrap();
}

#[test]
fn a_change_of_committee_waits_for_a_newcomers_slow_application() {
    RandomRun::new(341_696).run().unwrap();
}

#[test]
fn a_validator_that_is_a_quorum_by_itself_is_heard_however_its_messages_are_reordered() {
    RandomRun::new(342_139).run().unwrap();
}

#[test]
fn a_fetched_snapshot_waits_for_a_slow_application() {
    RandomRun::new(397_105).run().unwrap();
}

#[test]
fn a_run_ends_although_four_liars_answer_each_others_proposals() {
    RandomRun::new(443_133).run().unwrap();
}

#[test]
fn a_run_follows_from_its_seed_alone() {
    let trace = |seed| {
        let mut setup = Setup { seed, trace: true, ..Setup::equal(4) };
        (setup.link.jitter, setup.link.loss) = (setup.link.delay, 0.2);
        let mut simulation = Simulation::new(setup).unwrap();
        simulation.corrupt(0, &crate::sim::Tactic::ALL);
        simulation.run_for(Duration::from_secs(20)).unwrap();
        simulation.trace().to_vec()
    };
    assert_eq!(trace(1), trace(1));
    assert_ne!(trace(1), trace(2));
    assert_eq!(RandomRun::new(5).run().unwrap(), RandomRun::new(5).run().unwrap());
}

#[test]
fn a_batch_takes_its_time_over_a_thin_link_or_a_thin_uplink() {
    let latency = |limit: fn(&mut Simulation)| {
        let mut simulation = Simulation::new(Setup::equal(4)).unwrap();
        limit(&mut simulation);
        simulation.run_for(Duration::from_secs(2)).unwrap();
        let start = simulation.now();
        let id = simulation.submit(0, Transactions::new([&[7; 50_000][..]]).unwrap());
        assert!(simulation.run_until(start * 10, |run| run.outcome(id).is_some()).unwrap());
        assert!(simulation.bytes_sent(0, 1, Lane::Batches) > 50_000);
        assert_eq!(simulation.bytes_sent(1, 0, Lane::Batches), 0);
        (simulation.now() - start).as_millis()
    };
    let free = latency(|_| {});
    let links = latency(|run| (1..4).for_each(|to| run.set_bandwidth(0, to, Some(4_000_000))));
    let uplink = latency(|run| run.set_uplink(0, Some(4_000_000)));
    assert!(free + 50 < links && links + 100 < uplink, "{free} {links} {uplink}");
}

/// Counts in a way that depends on which node took the transactions.
#[derive(Default)]
struct Partial(Height, u8);

impl Application for Partial {
    fn last_applied(&self) -> (Height, Digest) {
        (self.0, Digest([self.1; 32]))
    }

    fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        *self = Self(block.summary.height, self.1.max(u8::from(block.local.len() > 2)));
        Ok(Applied { root: self.last_applied().1, ..Applied::default() })
    }
}

#[test]
fn an_application_that_is_not_deterministic_fails_with_a_way_to_replay() {
    let run = |seed| RandomRun::new(seed).run_with(Partial::default, |_| vec![0]).err();
    let failure = (0..100).filter_map(run).find(|one| one.violation.detail.contains("diverged"));
    let text = failure.unwrap().to_string();
    assert!(
        text.contains(" gets from ") && text.contains("--example simulate -- --seed "),
        "{text}"
    );
}

#[test]
fn an_application_without_snapshots_is_not_made_to_prune() {
    for seed in 0..20 {
        RandomRun::new(seed).run_with(Ledger::default, |_| vec![0]).unwrap();
    }
}
