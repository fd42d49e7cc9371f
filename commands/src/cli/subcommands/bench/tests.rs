use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use clap::Parser;

use super::committee::Target;
use super::load::{Generator, Payload};
use super::record::{Answer, Clock, Event, Mark, Outcome, Pace, Record, Sample};
use super::report::{Report, Window};
use super::watch::Shared;
use super::{Args, search};
use crate::cli::support::failure::Result;

fn args(line: &str) -> Args {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }
    Line::parse_from(["bench"].into_iter().chain(line.split(' '))).args
}

/// Ten seconds at 1,000 tx/s. Each takes 5 ms, but those due in a stall wait for its end.
fn run_with(stalls: &[(f64, f64)], marks: &[(f64, Event)]) -> Report {
    let pace = Pace { start: 0.0, rate: 1000.0 };
    let answer = |number| {
        let due = pace.due(number);
        let stall = stalls.iter().find(|(from, to)| (*from..*to).contains(&due));
        let at = stall.map_or(due, |(_, to)| *to) + 0.005;
        Answer { numbers: number..number + 1, at, outcome: Outcome::Committed }
    };
    let marks = marks.iter().map(|&(second, event)| Mark { second, event, validator: 3 }).collect();
    let answers = (0..10_000).map(answer).collect();
    let record = Record { validators: 4, pace, answers, marks, ..Record::default() };
    Report::new(&args("--rate 1000 --seconds 10"), &record)
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value - expected).abs() <= expected * 0.03, "{value} is not about {expected}");
}

#[test]
fn a_stall_counts_against_every_transaction_that_was_due_in_it() {
    let latency = run_with(&[(2.0, 3.0)], &[]).whole.latency_ms.unwrap();
    assert_near(latency.p50, 5.0);
    assert_near(latency.mean, 55.0);
    assert_near(latency.p99, 905.0);
}

#[test]
fn transactions_that_share_a_request_keep_their_own_times() {
    let answer = |numbers, outcome| Answer { numbers, at: 1.5, outcome };
    let answers = vec![
        answer(0..100_000, Outcome::Committed),
        answer(100_000..100_007, Outcome::PushedBack),
        answer(100_007..100_010, Outcome::Unknown),
    ];
    let record = Record { pace: Pace { start: 0.0, rate: 1e5 }, answers, ..Record::default() };
    let window = Window::new(&record, 0.5..2.5);
    assert_eq!((window.committed, window.pushed_back, window.unanswered), (50_000, 7, 149_993));
    assert_near(window.rate, 50_000.0);
    assert_near(window.latency_ms.unwrap().p50, 750.0);
    assert_near(window.latency_ms.unwrap().max, 1000.0);
}

#[test]
fn a_burst_between_stalls_is_not_the_full_rate() {
    let marks = [(2.0, Event::Kill), (8.0, Event::Restart), (9.5, Event::CaughtUp)];
    let outage = &run_with(&[(2.0, 3.0), (3.1, 4.5)], &marks).outages[0];
    assert_near(outage.seconds_to_full_rate.unwrap(), 2.5);
    assert_near(outage.seconds_to_catch_up.unwrap(), 1.5);
    assert_near(outage.catch_up_speed.unwrap(), 5.0);

    let jitter = run_with(&[(2.0, 3.0), (4.0, 4.15), (5.5, 5.65), (7.0, 7.15)], &marks);
    assert!((1.0..1.1).contains(&jitter.outages[0].seconds_to_full_rate.unwrap()));

    let stalls: Vec<_> = (2..8).map(|second| (second.into(), f64::from(second) + 0.95)).collect();
    assert_eq!(run_with(&stalls, &marks).outages[0].seconds_to_full_rate, None);
}

#[test]
fn the_wire_is_set_against_each_receivers_payload_and_all_links() {
    let sample = |at: f64| {
        let mut traffic = rota_transport::relay::Traffic::default();
        (traffic.sent_bytes, traffic.dropped_bytes) = ((at * 1.8e6) as u64, (at * 9e4) as u64);
        Sample { at, validators: None, generator: None, traffic: Some(traffic) }
    };
    let record = Record {
        validators: 4,
        pace: Pace { start: 0.0, rate: 1000.0 },
        answers: vec![Answer { numbers: 0..10_000, at: 5.0, outcome: Outcome::Committed }],
        samples: vec![sample(0.0), sample(10.0)],
        ..Record::default()
    };
    let args = args("--rate 1000 --seconds 10 --size 500 --bandwidth 2Mbit");
    let wire = Report::new(&args, &record).wire.unwrap();
    assert_near(wire.sent_per_payload.unwrap(), 1.2);
    assert_near(wire.capacity_percent.unwrap(), 50.0);
    assert_near(wire.dropped_percent.unwrap(), 5.0);
}

#[test]
fn the_search_reports_a_rate_that_held_for_the_full_time() {
    for start in [0, 10_000, 5_000_000] {
        let attempt = |rate, seconds| {
            let limit = if seconds == 15 { 300_000 } else { 400_000 };
            Ok((rate <= limit).then_some(rate))
        };
        assert!(
            (285_000..=300_000).contains(&search::highest_sustained(start, 15, attempt).unwrap())
        );
    }
    for limit in [1, 7, 90] {
        let attempt = |rate, _| Ok((rate <= limit).then_some(rate));
        let found = search::highest_sustained(search::first_rate(10_000, 1 << 20), 15, attempt);
        assert!((limit - limit / 20..=limit).contains(&found.unwrap()));
    }
    assert!(search::highest_sustained(1000, 15, |_, _| Ok(None::<()>)).is_err());
}

/// Sends 2,000 transactions, all overdue, to a server that always answers with `status`. Gives the
/// answers and the transactions that arrived.
fn load_a_server(status: u16) -> (Result<Vec<Answer>>, Vec<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let targets = [Target { address: listener.local_addr().unwrap(), token: None, shard: None }];
    let (arrive, arrived) = mpsc::channel();
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head =
                (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let length = head.last().unwrap().replace("content-length: ", "").parse().unwrap();
            let mut body = vec![0; length];
            stream.read_exact(&mut body).unwrap();
            arrive.send(borsh::from_slice::<Vec<Vec<u8>>>(&body).unwrap()).unwrap();
            let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 14");
            write!(stream.get_mut(), "{head}\r\n\r\n{{\"error\":\"no\"}}").unwrap();
        }
    });
    let payload = Payload::random(512).unwrap();
    let shared = Shared::new(Clock::with_zero_in(0), 1);
    let pace = Pace { start: -2.0, rate: 1000.0 };
    let answers = Generator::new(&targets, &payload, pace, &shared).run(0.0);
    (answers, arrived.try_iter().flatten().collect())
}

#[test]
fn what_is_pushed_back_is_counted_and_not_sent_again() {
    let (answers, mut arrived) = load_a_server(429);
    let answers = answers.unwrap();
    assert_eq!(answers.len(), 2, "overdue transactions go in as few requests as hold them");
    assert!(answers.iter().all(|answer| answer.outcome == Outcome::PushedBack));
    assert_eq!(arrived.len(), 2000);
    arrived.sort();
    arrived.dedup();
    assert_eq!(arrived.iter().filter(|one| one.len() == 512).count(), 2000);
}

#[test]
fn a_refusal_ends_the_run_with_its_reason() {
    let failure = load_a_server(413).0.err().unwrap();
    assert!(failure.to_string().ends_with("answered 413: no"), "{failure}");
}
