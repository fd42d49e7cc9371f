//! Links that are full, uneven or missing (F1 to F3).

use std::time::Duration;

use super::{Run, members, ms, transactions};
use crate::api::{Event, Lane, SubmitError};
use crate::io::Message;
use crate::primitives::Transactions;
use crate::sim::{Link, Setup};

/// 4 Mbit/s.
const BITS: u64 = 4_000_000;
const BYTES: f64 = BITS as f64 / 8.0;
const PAUSE: Duration = ms(20);

/// What came of an overload, once it had settled.
#[derive(Debug)]
struct Figures {
    /// The bytes committed in a second for each author, as a part of what a link carries.
    used: f64,
    /// The longest wait for a receipt.
    latency: Duration,
    /// The most bulk that any host was sent, against the payload that it needed.
    copies: f64,
}

/// Links of 50 ms, each with the part of [`BITS`] that `share` gives for its two ends.
fn network(size: usize, share: impl Fn(usize, usize) -> f64) -> Run {
    let mut run = Run::idle(Setup { link: Link::with_delay(ms(50)), ..Setup::equal(size) });
    for (from, to) in (0..size * size).map(|link| (link / size, link % size)) {
        run.set_bandwidth(from, to, Some((BITS as f64 * share(from, to)) as u64));
    }
    run.commit(1);
    run
}

fn bulk_to(run: &Run, to: usize) -> f64 {
    let sent = |from| Lane::BULK.map(|lane| run.bytes_sent(from, to, lane));
    (0..run.hosts()).flat_map(sent).sum::<u64>() as f64
}

/// Offers each of the `authors` `excess` times what a link carries, for 12 s.
fn overload(run: &mut Run, authors: &[usize], excess: f64) -> Figures {
    let bytes = (BYTES * excess * PAUSE.as_secs_f64()) as usize;
    let (start, mut all) = (run.now(), Vec::new());
    while run.now() < start + ms(12_000) {
        for author in authors {
            let mut content = vec![0; bytes];
            content[..8].copy_from_slice(&all.len().to_le_bytes());
            let id = run.submit(*author, Transactions::new([&content[..]]).unwrap());
            all.push((run.now(), *author, id));
        }
        run.pass(PAUSE);
        run.sent.clear();
    }
    run.until(|simulation| all.iter().rev().all(|(.., id)| simulation.outcome(*id).is_some()));
    run.commit(2);
    (0..run.hosts()).for_each(|host| assert_eq!(run.timeouts(host), []));

    let (mut settled, mut latency, mut authored) = (0, ms(0), vec![0; run.hosts()]);
    for (at, author, id) in all {
        match run.outcome(id).unwrap() {
            (answered, Ok(_)) => {
                authored[author] += bytes;
                if at >= start + ms(4000) {
                    (settled, latency) = (settled + bytes, latency.max(*answered - at));
                }
            }
            (answered, Err(SubmitError::QueueFull)) => assert_eq!(*answered, at),
            (_, Err(other)) => panic!("{other}"),
        }
    }
    let needed = |to: usize| (authored.iter().sum::<usize>() - authored[to]).max(1 << 20) as f64;
    let copies = (0..run.hosts()).map(|to| bulk_to(run, to) / needed(to)).fold(0.0, f64::max);
    Figures { used: settled as f64 / 8.0 / authors.len() as f64 / BYTES, latency, copies }
}

#[track_caller]
fn assert_holds(figures: Figures) {
    let Figures { used, latency, copies } = figures;
    assert!(used > 0.93 && latency < ms(1500) && copies < 1.05, "{figures:?}");
}

#[test]
fn full_links_stay_full_and_push_back_and_carry_each_byte_once() {
    for (size, excess) in [(4, 1.0), (4, 3.0), (10, 2.0)] {
        let all: Vec<_> = (0..size).collect();
        assert_holds(overload(&mut network(size, |_, _| 1.0), &all, excess));
        assert_holds(overload(&mut network(size, |_, _| 1.0), &[1], excess));
    }
}

#[test]
fn one_slow_validator_does_not_set_the_pace_and_catches_up_afterwards() {
    let mut run = network(4, |_, to| if to == 3 { 0.5 } else { 1.0 });
    assert_holds(overload(&mut run, &[0, 1, 2], 2.0));
}

#[test]
fn slow_links_to_different_validators_cost_no_timeout() {
    let mut run = network(4, |from, to| if to == (from + 1) % 4 { 0.25 } else { 2.0 });
    let figures = overload(&mut run, &[0, 1, 2, 3], 1.0);
    assert!(figures.used > 0.99 && figures.latency < ms(2500), "{figures:?}");
    assert!(figures.copies < 1.05, "{figures:?}");
}

#[test]
fn a_large_transaction_crosses_a_thin_uplink_once_for_each_peer_and_in_its_least_time() {
    let mut run = network(4, |_, _| 100.0);
    (0..4).for_each(|host| run.set_uplink(host, Some(BITS)));
    let (start, id) = (run.now(), run.submit(0, transactions(1, 1_000_000)));
    run.until(|simulation| simulation.outcome(id).is_some());
    assert!(run.now() - start < ms(6000).mul_f32(1.15), "{:?}", run.now() - start);
    run.commit(4);
    assert!((1..4).all(|to| bulk_to(&run, to) < 1_010_000.0 && run.timeouts(to).is_empty()));
}

#[test]
fn a_node_that_is_far_behind_is_sent_each_byte_once_and_no_live_batches() {
    let mut run = network(4, |_, to| if to == 3 { 1.0 } else { 100.0 });
    run.crash(3);
    let load = |run: &mut Run, bytes: usize| {
        run.submit(0, transactions(1, bytes));
        run.pass(ms(100));
        bytes
    };
    let missed: usize = (0..200).map(|_| load(&mut run, 100_000)).sum();
    run.start(3);
    let mut later: usize = (0..20).map(|_| load(&mut run, 20_000)).sum();
    let streamed = run.bytes_sent(0, 3, Lane::Batches);
    later += (0..60).map(|_| load(&mut run, 20_000)).sum::<usize>();
    assert!(run.bytes_sent(0, 3, Lane::Batches) < streamed + 1000 && !run.status_of(3).healthy);

    run.commit(2);
    assert!(bulk_to(&run, 3) < (missed + later) as f64 * 1.05, "{}", bulk_to(&run, 3));
    run.pass(ms(2000));
    let streamed = run.bytes_sent(0, 3, Lane::Batches);
    load(&mut run, 20_000);
    assert!(run.bytes_sent(0, 3, Lane::Batches) > streamed + 20_000 && run.status_of(3).healthy);
}

#[test]
fn a_node_behind_very_thin_links_fetches_over_all_of_them_and_commits_as_it_goes() {
    catch_up(network(4, |_, to| if to == 3 { 0.05 } else { 100.0 }));
    // One quick peer must not set the size of the requests to the others.
    catch_up(network(4, |from, to| if to == 3 && from != 1 { 0.05 } else { 100.0 }));
}

fn catch_up(mut run: Run) {
    run.crash(3);
    for _ in 0..60 {
        run.write(0, transactions(1, 10_000));
    }
    let (start, end) = (run.now(), run.status_of(0).height);
    run.start(3);
    let mut longest = ms(0);
    while run.status_of(3).height < end {
        let (height, since) = (run.status_of(3).height, run.now());
        run.until(|simulation| simulation.status(3).unwrap().height > height);
        longest = longest.max(run.now() - since);
    }
    // Three thin links carry the payload in 8 s, and one alone in 24 s.
    let time = run.now() - start;
    assert!(longest < ms(5000) && time < ms(16_000), "{longest:?} of {time:?}");
}

#[test]
fn a_node_whose_batches_reach_no_quorum_is_unhealthy_and_names_the_links() {
    let mut run = Run::loaded(Setup::equal(4));
    run.lose(|from, to, message| from == 3 && to != 0 && message.lane() == Lane::Batches);
    run.submit(3, transactions(1, 100_000));
    run.pass(ms(21_000));
    let is_named = |event: &Event| matches!(event, Event::CutOff { backed_up, .. } if *backed_up == members([1, 2]));
    assert!(!run.status_of(3).healthy && run.count(3, is_named) > 0 && run.status_of(0).healthy);

    run.heal();
    run.until(|simulation| simulation.status(3).unwrap().healthy);
    assert!(run.sent.iter().any(|sent| matches!(sent.message, Message::Marked(..))));
}
