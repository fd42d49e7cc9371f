use super::Reports;
use crate::api::Offence;
use crate::io::{MAX_LISTED_BATCHES, Message, Report};
use crate::parts::common::Io;
use crate::primitives::{Digest, Height, Members, Timestamp, View};
use crate::tests::fixture::{FOLLOWER, Fixture, ME, TIMEOUT, at, index, members};
use crate::types::{BatchId, Position};

const RESULT: (Height, Digest) = (Height(1), Digest([1; 32]));

fn batches(author: usize, count: usize) -> Vec<BatchId> {
    vec![(index(author), Position::default(), Digest([0; 32])); count]
}

/// Who was told of how many batches and results.
fn told(f: &Fixture, io: &mut Io) -> Vec<(Members, usize, usize)> {
    let count = |(to, message)| match message {
        Message::Report(report) => (to, report.batches.len(), report.results.len()),
        other => panic!("{other:?}"),
    };
    f.take(io).sent.into_iter().map(count).collect()
}

#[test]
fn news_waits_for_a_vote_unless_an_idle_leader_may_be_waiting_for_it() {
    for (is_idling, is_urgent, result, wait) in [
        (false, true, Some(RESULT), TIMEOUT / 8),
        (true, false, None, TIMEOUT / 8),
        (true, false, Some(RESULT), TIMEOUT.div_ceil(32)),
        (true, true, None, 0),
    ] {
        let f = Fixture::new(ME);
        let (mut reports, mut io) = (Reports::new(1), f.io());
        reports.add_batches(batches(0, 2), is_urgent);
        reports.add_result(result);
        for now in 0..=wait {
            assert_eq!(told(&f, &mut io), []);
            io.clock.begin_step(at(now));
            reports.send_due(is_idling, f.chain(), &mut io);
        }
        assert_eq!(told(&f, &mut io), [(members(0..3), 2, result.iter().len())]);
        assert!(!reports.has_news());
    }
}

#[test]
fn a_long_report_is_split_into_ones_that_a_peer_accepts_and_each_names_run_entry_and_time() {
    let mut f = Fixture::new(ME);
    f.highest = f.time_out(&f.genesis(), 5);
    let (mut io, batches) = (f.io(), batches(0, 2 * MAX_LISTED_BATCHES + 1));
    io.clock.begin_step(at(70));
    let report = Report { batches, results: vec![RESULT], ..Report::default() };
    Reports::new(9).send(members([0]), report, f.chain(), &mut io);
    let mut counts = Vec::new();
    for (_, message) in f.take(&mut io).sent {
        let Message::Report(report) = message else { panic!("{message:?}") };
        assert_eq!((report.run, report.entry, report.clock), (9, View(5), Timestamp(70)));
        assert_eq!(Reports::new(1).receive(index(ME), &report, f.committee()), Ok(false));
        counts.push((report.batches.len(), report.results.len()));
    }
    assert_eq!(counts, [(MAX_LISTED_BATCHES, 0), (MAX_LISTED_BATCHES, 0), (1, 1)]);
}

#[test]
fn neither_a_follower_nor_a_member_of_a_closed_epoch_reports() {
    for f in [Fixture::new(FOLLOWER), Fixture { is_open: false, ..Fixture::new(ME) }] {
        let (mut reports, mut io) = (Reports::new(1), f.io());
        reports.add_result(Some(RESULT));
        reports.send_news(f.chain(), &mut io);
        assert_eq!((told(&f, &mut io), reports.has_news()), (vec![], false));
    }
}

#[test]
fn a_report_of_another_run_shows_that_its_sender_restarted() {
    let (f, mut reports) = (Fixture::new(ME), Reports::new(1));
    let restarted = [(0, 5), (0, 5), (1, 6), (0, 6)].map(|(peer, run)| {
        reports.receive(index(peer), &Report { run, ..Report::default() }, f.committee()).unwrap()
    });
    assert_eq!(restarted, [false, false, false, true]);
    assert_eq!((reports.heard(), reports.for_next_epoch().heard()), (members(0..2), members([])));
}

#[test]
fn a_report_that_is_too_long_or_names_a_stranger_is_refused() {
    let (f, mut reports) = (Fixture::new(ME), Reports::new(1));
    for report in [
        Report { batches: batches(0, MAX_LISTED_BATCHES + 1), ..Report::default() },
        Report { results: vec![RESULT; MAX_LISTED_BATCHES + 1], ..Report::default() },
        Report { batches: batches(FOLLOWER, 1), ..Report::default() },
    ] {
        assert_eq!(reports.receive(index(0), &report, f.committee()), Err(Offence::Malformed));
    }
    assert!(reports.heard().is_empty());
}
