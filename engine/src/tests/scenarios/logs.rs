//! An operator's questions, each answered from the text of one node's log.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use super::{Run, Stage, index, ms};
use crate::driver::log::Log;
use crate::io::Message;
use crate::primitives::{Digest, View};
use crate::sim::{Link, Setup};
use crate::types::{BlockContent, Command, Position};

#[derive(Clone, Default)]
struct Text(Arc<Mutex<Vec<u8>>>);

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The log of `host` at the default level, and what keeps its counts.
fn logged(run: &Run, host: usize) -> (String, Log) {
    let (text, committee) = (Text::default(), run.committee());
    let mut log = Log::new(run.forge.signers[host].public_key());
    let sink = text.clone();
    // With just one subscriber, tracing lets a thread that has none switch a line off for all.
    let _second = Dispatch::new(NoSubscriber::new());
    let subscriber = tracing_subscriber::fmt().without_time().with_target(false).with_ansi(false);
    tracing::subscriber::with_default(
        subscriber.with_writer(move || sink.clone()).finish(),
        || {
            run.events(host)
                .iter()
                .for_each(|(at, event)| log.write(committee, View(0), *at, event));
        },
    );
    (String::from_utf8(text.0.lock().unwrap().clone()).unwrap(), log)
}

fn lines(run: &Run, host: usize, with: &str) -> Vec<String> {
    logged(run, host).0.lines().filter(|line| line.contains(with)).map(String::from).collect()
}

#[track_caller]
fn says(run: &Run, host: usize, answer: &str) {
    assert!(!lines(run, host, answer).is_empty(), "no {answer:?} in\n{}", logged(run, host).0);
}

/// Four validators, called a to d.
fn four() -> Setup {
    let mut setup = Setup::equal(4);
    name(&mut setup);
    setup
}

fn name(setup: &mut Setup) {
    setup.spec.validators.iter_mut().zip('a'..).for_each(|(one, name)| one.name = name.into());
}

#[test]
fn a_healthy_node_writes_only_progress_whether_idle_or_loaded_and_pruning() {
    for start in [Run::idle, Run::loaded] {
        let mut setup = four();
        setup.spec.timing.snapshot_interval = ms(2000);
        setup.options.retain = Some(ms(4000));
        let mut run = start(setup);
        run.pass(ms(41_000));
        let log = lines(&run, 0, "");
        // The first four are its start and its links.
        assert_eq!(log[4..], lines(&run, 0, "event=\"progress\""));
        assert!(log.len() == 8 && log[7].contains("oldest="), "{log:#?}");
    }
}

#[test]
fn why_a_view_timed_out() {
    let because = |cause: &str, scene: fn(&mut Stage, BlockContent)| {
        let mut stage = Stage::with(9, name);
        stage.extend(2);
        stage.show(stage.tip.clone());
        let block = stage.next_block();
        scene(&mut stage, block);
        stage.pass(ms(5000));
        says(&stage, 9, &format!("gave up on the view of c: {cause}"));
        says(&stage, 9, "event=\"view_timed_out\" shard=0 epoch=0 view=3 leader=\"c\"");
    };
    because("no proposal came", |_, _| {});
    because("the proposal breaks a rule: L7", |stage, block| {
        stage.propose(BlockContent { standings: Digest::default(), ..block });
    });
    because("the proposal names batches that did not come", |stage, block| {
        let batch = stage.forge.batch(index(0), Position::default(), b"never sent");
        stage.propose(BlockContent { payload: vec![batch.reference], ..block });
    });
    because("no vote came from f, g, h, i ", |stage, block| {
        let block = stage.accepts(block);
        for puppet in 0..5 {
            let vote = stage.forge.vote(index(puppet), block);
            stage.say(puppet, Message::Vote(vote));
        }
    });
}

#[test]
fn who_missed_who_is_suspended_and_how_far_along_it_is() {
    let mut setup = four();
    setup.spec.suspension.resume_votes = 400;
    let mut run = Run::loaded(setup);
    run.crash(3);
    run.pass(ms(11_000));
    says(&run, 0, "d missed its turn (miss 1; 2 suspend it)");
    says(&run, 0, "d is suspended as leader until 400 of its votes are seen");
    says(&run, 0, "; d is suspended and owes 400 of 400 votes; no link to d");
    assert_eq!(lines(&run, 0, "miss 400"), [""; 0]);

    run.start(3);
    run.until_committed(Command::Resume(index(3)));
    run.commit(1);
    let midway = &lines(&run, 0, "d is suspended and owes ")[1];
    assert!(!midway.contains("owes 400"), "{midway}");
    says(&run, 0, "d leads again");
    // What it missed while it was away is old history, but not that it is still suspended.
    says(&run, 3, "caught up; d (this node) is suspended and owes ");
    assert_eq!(lines(&run, 3, "proposal_missed"), [""; 0]);
}

#[test]
fn that_this_very_node_is_suspended() {
    let mut run = Run::loaded(four());
    run.lose(|from, _, message| from == 3 && matches!(message, Message::Proposal(_)));
    run.until_committed(Command::Suspend(index(3)));
    run.commit(1);
    says(&run, 3, "d (this node) is suspended as leader until 8 of its votes are seen");
}

#[test]
fn how_far_behind_it_is_and_for_how_long() {
    let mut run = Run::loaded(four());
    run.crash(3);
    run.pass(ms(300_000));
    run.load = None;
    for peer in 0..3 {
        *run.link(peer, 3) = Link::with_delay(ms(800));
    }
    run.start(3);
    run.until(|run| run.events(3).last().is_some_and(|(_, event)| event.name() == "caught_up"));
    says(&run, 3, " blocks behind, about ");
}

#[test]
fn that_the_disk_or_the_application_is_slow() {
    let mut run = Run::loaded(four());
    run.machine(2).apply = ms(400);
    run.machine(3).sync = ms(300);
    run.pass(ms(31_000));
    says(&run, 2, "the application is slow: it is ");
    says(&run, 3, "the disk is slow: a write waits ");
    for (host, innocent) in [(0, "slow"), (2, "slow_disk"), (3, "slow_application")] {
        assert_eq!(lines(&run, host, innocent), [""; 0]);
    }
}

#[test]
fn that_the_clock_is_wrong() {
    for (skew, answer) in [(5000, "is 5.0 s ahead of"), (-60_000, "is 60.0 s behind")] {
        let mut run = Run::idle(four());
        run.machine(3).clock_skew = skew;
        run.pass(ms(11_000));
        says(&run, 3, &format!("this node's clock {answer} its peers' clocks"));
        assert_eq!(lines(&run, 0, "wrong_clock"), [""; 0]);
    }
}

#[test]
fn why_the_chain_is_stalled() {
    let mut run = Run::idle(four());
    run.crash(2);
    run.crash(3);
    run.pass(ms(11_000));
    says(&run, 0, "no commit for 10 s: a quorum lacks weight 1 without c, d");
}

#[test]
fn that_view_timeout_is_too_short_unless_only_one_leader_is_slow() {
    let mut setup = four();
    setup.spec.timing.view_timeout = ms(100);
    for start in [Run::idle, Run::loaded] {
        let mut run = start(Setup { link: Link::with_delay(ms(150)), ..setup.clone() });
        run.pass(ms(21_000));
        // A leader that has proposed early waits for a quarter of the timeout before it confirms.
        let start = "view_timeout = 100 ms is too short for this network: proposals take";
        let said = [150, 175].map(|delay| lines(&run, 0, &format!("{start} {delay} ms")));
        assert!(!said.concat().is_empty());
    }
    let mut run = Run::loaded(setup);
    run.change_links(|from, _, link| link.delay = ms(if from == 3 { 150 } else { 25 }));
    run.pass(ms(21_000));
    assert_eq!(lines(&run, 0, "timeout_too_short"), [""; 0]);
}

#[test]
fn a_flapping_link_is_folded_and_still_counted() {
    let mut run = Run::idle(four());
    for _ in 0..350 {
        run.pass(ms(100));
        run.crash(3);
        run.pass(ms(100));
        run.start(3);
    }
    let lost = lines(&run, 0, "lost the link to d");
    assert!(lost.len() == 9 && lost[8].contains("repeats=292"), "{lost:#?}");
    assert!(lines(&run, 0, "").len() < 70);
    let counts = logged(&run, 0).1.counts();
    assert_eq!(counts.iter().find(|(topic, _)| topic.event == "peer_lost").unwrap().1, &350);
}

#[test]
fn why_a_follower_that_sees_every_commit_cannot_serve_its_clients() {
    let mut run = Run::loaded(Setup { followers: 1, ..four() });
    for host in 1..4 {
        run.crash(host);
        run.options(host).peers.clear();
        run.start(host);
    }
    run.pass(ms(21_000));
    let follower = run.status_of(4);
    assert!(follower.since_commit.unwrap() < ms(2000) && !follower.healthy);
    says(&run, 4, "cannot serve its clients without a quorum: it has no link to b, c");
    assert!(run.status_of(0).healthy);
}
