use super::super::probe::Probe;
use super::{REPORT, Subject};
use crate::api::Event;
use crate::io::Held;
use crate::parts::common::Note;
use crate::primitives::{Height, View};
use crate::tests::fixture::{TIMEOUT, index, ms, unknown_block};

#[test]
fn a_probe_gives_the_mean_wait_or_the_present_one_if_that_is_longer() {
    let mut probe = Probe::default();
    probe.watch(0, Some(0), ms(0));
    probe.watch(1, Some(1), ms(10));
    probe.watch(2, Some(2), ms(40));
    assert_eq!(probe.take_wait(ms(45)), ms(20));
    assert_eq!(probe.take_wait(ms(140)), ms(100));
    probe.watch(3, None, ms(150));
    assert_eq!([200, 300].map(|now| probe.take_wait(ms(now))), [ms(110), ms(0)]);
}

#[test]
fn a_sync_that_takes_over_a_quarter_of_the_timeout_is_reported() {
    for (wait, is_slow) in [(TIMEOUT / 4, false), (TIMEOUT / 4 + 1, true)] {
        let mut s = Subject::new();
        s.io.outbox.hold(Held::Vote(s.f.forge.vote(index(3), unknown_block(1, 1))));
        s.step_at(0);
        s.step_at(wait);
        assert_eq!(s.step_at(REPORT).contains(&Event::SlowDisk { wait: ms(wait) }), is_slow);
    }
}

#[test]
fn an_application_that_is_stuck_is_reported_with_the_blocks_that_wait() {
    let mut s = Subject::new();
    s.f.blocks::<2>().iter().for_each(|block| s.commit_at(1000, &s.f.committed(block)));
    s.applied = Height(0);
    s.step_at(1000);
    assert_eq!(s.step_at(REPORT)[0], Event::SlowApplication { wait: ms(9000), blocks: 2 });
}

#[test]
fn it_takes_over_a_third_to_make_a_node_doubt_its_clock() {
    let mut s = Subject::new();
    s.clock_leads = vec![(index(0), -900_000), (index(1), 0), (index(2), 800_000)];
    assert!(!s.names_at(REPORT).contains(&"wrong_clock"));
    s.clock_leads[1].1 = -700_000;
    assert_eq!(s.step_at(2 * REPORT)[0], Event::WrongClock { by: ms(700_000), is_ahead: false });
}

#[test]
fn it_takes_late_proposals_from_over_a_third_to_blame_the_timeout_and_each_counts_once() {
    let mut s = Subject::new();
    s.step_at(0);
    let late = |leader| Note::Proposal { leader: index(leader), entry: View(0) };
    s.health.on_note(late(0), ms(3000));
    assert!(!s.names_at(REPORT).contains(&"timeout_too_short"));
    s.health.on_note(late(1), ms(REPORT));
    let too_short = Event::TimeoutTooShort { view_timeout: ms(TIMEOUT), delay: ms(3000) };
    assert_eq!(s.step_at(2 * REPORT)[0], too_short);
    assert!(!s.names_at(3 * REPORT).contains(&"timeout_too_short"));
}
