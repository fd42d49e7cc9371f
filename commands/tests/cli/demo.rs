//! `demo`, and what it leaves behind.

use std::fs::{self, File};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use crate::support::{Dir, Process, wait_for};

fn start(dir: &Dir) -> Process {
    fs::create_dir(dir.path("tmp")).unwrap();
    let stdout = File::create(dir.path("stdout")).unwrap();
    dir.spawn(dir.command("demo").env("TMPDIR", dir.path("tmp")).stdout(stdout))
}

fn start_until_loaded(dir: &Dir) -> Process {
    let demo = start(dir);
    wait_for(|| dir.read("stdout").contains("clients write").then_some(()));
    demo
}

fn validators(dir: &Dir) -> Vec<Pid> {
    let pid = |line: &str| line.split_once(", process ")?.1.trim_end_matches('.').parse().ok();
    dir.read("stdout").lines().filter_map(pid).filter_map(Pid::from_raw).collect()
}

#[track_caller]
fn assert_cleaned_up(dir: &Dir) {
    let validators = validators(dir);
    assert!(validators.len() >= 4);
    assert!(validators.into_iter().all(|pid| test_kill_process(pid).is_err()));
    assert_eq!(fs::read_dir(dir.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_demo_passes() {
    let dir = Dir::new();
    let mut demo = start(&dir);
    let (status, story) = (demo.wait(), dir.read("stdout"));
    assert!(status.success(), "{story}{}", demo.stderr());
    let mut rest = story.as_str();
    for step in ["Killed node3", "proposal_missed", "suspended", "resumed", "The chains agree"] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("no {step} in {story}")).1;
    }
    assert_cleaned_up(&dir);
}

#[test]
fn ctrl_c_cleans_up() {
    let dir = Dir::new();
    let mut demo = start_until_loaded(&dir);
    assert_eq!(demo.stop(Signal::INT).code(), Some(1));
    assert_eq!(demo.stderr(), "error: interrupted\n");
    assert_cleaned_up(&dir);
}

#[test]
fn a_validator_that_dies_fails_the_demo() {
    let dir = Dir::new();
    let mut demo = start_until_loaded(&dir);
    kill_process(validators(&dir)[1], Signal::KILL).unwrap();
    assert_eq!(demo.wait().code(), Some(1));
    assert!(demo.stderr().contains("node1 stopped by itself"), "{}", demo.stderr());
    assert_cleaned_up(&dir);
}

#[test]
fn the_validators_do_not_outlive_a_killed_demo() {
    let dir = Dir::new();
    start_until_loaded(&dir).stop(Signal::KILL);
    let net = fs::read_dir(dir.path("tmp")).unwrap().next().unwrap().unwrap().path();
    for node in 0..3 {
        let log = net.join(format!("node{node}/log.json"));
        wait_for(|| fs::read_to_string(&log).unwrap().contains("\"stopped\"").then_some(()));
    }
}
