//! The figures that the protocol promises: equal weights, continuous load, default settings.

use std::time::Duration;

use super::{DELAY, Run, index, ms};
use crate::primitives::Height;
use crate::sim::{Link, RandomRun, Setup, Tactic};
use crate::types::Command;

/// A whole rotation and more takes one delay for each block, and no NEWVIEW.
#[track_caller]
fn assert_healthy_rate(run: &mut Run) {
    run.commit(2);
    let (blocks, newviews) = (run.hosts() + 1, run.traffic().newviews);
    assert_eq!(run.commit(blocks), DELAY * blocks as u32);
    assert_eq!(run.traffic().newviews, newviews);
}

#[test]
fn a_block_comes_every_delay_and_commits_everywhere_three_after_its_proposal() {
    for validators in [4, 7, 10] {
        let mut run = Run::loaded(Setup::equal(validators));
        let mut committed = vec![Vec::new(); validators];
        run.until(|simulation| {
            for (host, times) in committed.iter_mut().enumerate() {
                times.resize(simulation.status(host).unwrap().height.0 as usize, simulation.now());
            }
            committed.iter().all(|times| times.len() == 20)
        });
        let proposed = |height| {
            let mut sent = run.sent.iter();
            sent.find(|one| one.proposal().is_some_and(|block| block.height() == height))
                .unwrap()
                .at
        };
        for height in (2..=20).map(Height) {
            assert_eq!(proposed(height.next()) - proposed(height), DELAY);
            for times in &committed {
                assert_eq!(times[height.0 as usize - 1] - proposed(height), DELAY * 3);
            }
        }
    }
}

#[test]
fn a_transaction_is_acknowledged_in_under_five_delays() {
    for validators in [4, 10] {
        let delay = ms(50);
        let mut run =
            Run::loaded(Setup { link: Link::with_delay(delay), ..Setup::equal(validators) });
        run.load = Some(Duration::from_micros(1013 * validators as u64));
        run.pass(ms(3000));
        let mut waits = run.waits(1000);
        waits.sort();
        let median = waits[waits.len() / 2].div_duration_f64(delay);
        println!("{validators} validators: {median} delays");
        assert!(median <= 4.8, "{median}");
    }
}

/// Runs until the `dead` are suspended and the rate is healthy again.
fn outlive(validators: usize, dead: &[usize]) -> Run {
    let mut run = Run::loaded(Setup::equal(validators));
    dead.iter().for_each(|host| run.crash(*host));
    let witness = run.running()[0];
    while run.suspended(witness) != dead {
        assert!(run.chain().len() < 100, "{dead:?} are not suspended");
        run.commit(1);
    }
    assert_healthy_rate(&mut run);
    assert_eq!(run.blamed(), dead);
    let commands = run.chain().iter().flat_map(|block| &block.commands);
    assert_eq!(commands.count(), dead.len(), "only the dead are ever suspended");
    run
}

/// Tries every choice of `down` among `validators`.
fn assert_timeouts(validators: usize, down: u32, timeouts: usize) {
    for set in (0u32..1 << validators).filter(|set| set.count_ones() == down) {
        let dead: Vec<_> = (0..validators).filter(|host| set >> host & 1 == 1).collect();
        let run = outlive(validators, &dead);
        for host in run.running() {
            assert_eq!(run.timeouts(host).len(), timeouts, "{dead:?}: {:?}", run.timeouts(host));
        }
    }
}

#[test]
fn one_of_four_down_costs_three_timeouts() {
    assert_timeouts(4, 1, 3);
}

#[test]
fn two_of_seven_down_cost_two_timeouts_each() {
    assert_timeouts(7, 2, 4);
}

#[test]
fn three_of_ten_down_cost_two_timeouts_each() {
    assert_timeouts(10, 3, 6);
}

#[test]
fn one_that_comes_back_resumes_within_16_blocks_of_its_first_vote_with_no_timeout() {
    for (validators, back) in [4, 7].into_iter().flat_map(|n| (0..n).map(move |host| (n, host))) {
        let mut run = outlive(validators, &[back]);
        let newviews = run.traffic().newviews;
        run.start(back);
        run.until_committed(Command::Resume(index(back)));
        // Before it hears of the chain, the leader of view 1 votes for a block of its own.
        let mut votes =
            run.sent.iter().filter(|sent| sent.from == back).filter_map(|sent| sent.vote());
        let first = votes.find(|block| block.view.0 > 1);
        let blocks = run.chain().last().unwrap().height.above(first.unwrap().height);
        println!("{back} of {validators} resumes after {blocks} blocks");
        assert!((8..=16).contains(&blocks), "{blocks}");

        assert_healthy_rate(&mut run);
        assert!(run.chain().iter().any(|block| block.proposer == index(back)));
        assert_eq!(run.traffic().newviews, newviews);
    }
}

/// The timeouts, and the share of the healthy rate, with one of four that never proposes.
fn cost_of_never_proposing(duration: Duration) -> (usize, f64) {
    let mut run = Run::loaded(Setup::equal(4));
    run.filter = None;
    run.corrupt(3, &[Tactic::NeverProposes]);
    run.pass(duration);
    assert_eq!(run.blamed(), [3]);
    let share = run.chain().len() as f64 / duration.div_duration_f64(DELAY);
    println!("{} timeouts, {share} of the healthy rate", run.timeouts(0).len());
    (run.timeouts(0).len(), share)
}

#[test]
#[ignore = "simulates 144,000 blocks"]
fn one_of_four_that_never_proposes_costs_half_a_percent_of_an_hour() {
    let (timeouts, share) = cost_of_never_proposing(Duration::from_secs(3600));
    assert!((17..=21).contains(&timeouts) && share > 0.993, "{timeouts}, {share}");
}

#[test]
fn one_of_four_that_never_proposes_costs_a_twentieth_of_three_minutes() {
    let (timeouts, share) = cost_of_never_proposing(Duration::from_secs(180));
    assert!(timeouts <= 20 && share > 0.95, "{timeouts}, {share}");
}

#[test]
fn a_delay_as_long_as_the_timeout_still_commits_at_the_pace_of_the_network() {
    for seed in 0..3 {
        let link = Link { jitter: ms(225), ..Link::with_delay(ms(900)) };
        let mut run = Run::loaded(Setup { seed, link, ..Setup::equal(4) });
        run.pass(Duration::from_secs(600));
        let blocks = run.chain().len();
        let timeouts: Vec<_> = (0..4).map(|host| run.timeouts(host).len()).collect();
        println!("{blocks} blocks, {timeouts:?} timeouts");
        assert!((500..=620).contains(&blocks), "{blocks}");
        assert!(timeouts.iter().all(|count| *count <= 40), "{timeouts:?}");
    }
}

/// Each run also checks that the dead end up suspended and the live resumed.
#[test]
fn the_first_commit_comes_soon_after_a_storm() {
    let run = |seed| RandomRun { seed, validators: Some(4 + seed as usize % 4) }.run().unwrap();
    let mut recoveries: Vec<_> = (0..1000).map(|seed| run(seed).recovery).collect();
    recoveries.sort();
    let (median, worst) = (recoveries[500], recoveries[999]);
    println!("median {median:?}, worst {worst:?}");
    assert!(median < ms(4000) && worst < ms(60_000), "{median:?}, {worst:?}");
}

#[test]
fn one_that_comes_back_with_100_times_the_delay_is_still_resumed() {
    for back in 0..4 {
        let mut run = outlive(4, &[back]);
        run.change_links(|from, to, link| {
            link.delay = if from == back || to == back { DELAY * 100 } else { DELAY };
        });
        run.start(back);
        let resume = [Command::Resume(index(back))];
        run.until(|simulation| simulation.chain().last().unwrap().commands == resume);
        assert_eq!(run.blamed(), [back]);
    }
}
