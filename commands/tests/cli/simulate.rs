//! `simulate` and `completions`.

use serde_json::json;

use crate::support::Dir;

const SIMULATE: &str = "simulate --committee committee.toml";

fn four() -> Dir {
    let dir = Dir::new();
    dir.succeeds("testnet --validators 4 --dir .");
    dir
}

#[test]
fn it_shows_what_an_outage_costs_and_what_a_setting_changes() {
    let dir = four();
    let command = format!("{SIMULATE} --outage node3@2s..12s --duration 16s");
    let report = dir.json(&format!("{command} --json"));
    let time = |name: &str| report["outages"][0][name].as_f64().unwrap();
    // Two or three timeouts of a second, and then eight votes at 50 ms each.
    assert!((2.0..4.0).contains(&time("time_to_suspend")), "{report}");
    assert!((0.4..1.5).contains(&time("time_to_resume")), "{report}");
    assert!((1.0..1.2).contains(&report["longest_pause"].as_f64().unwrap()), "{report}");
    assert_eq!(report["timeouts"], report["outages"][0]["timeouts"]);
    assert_eq!(report["wrongly_suspended"], json!([]));
    assert!(dir.succeeds(&command).contains(&format!("{} s", time("time_to_suspend"))));

    dir.edit("committee.toml", "suspend_after = 2", "suspend_after = 5");
    let patient = dir.json(&format!("{command} --json"));
    assert!(patient["outages"][0]["time_to_suspend"].as_f64().unwrap() > 5.0, "{patient}");
}

#[test]
fn it_shows_live_validators_suspended_by_too_short_a_timeout() {
    let dir = four();
    let report = dir.json(&format!("{SIMULATE} --delay 1500ms --duration 2m --json"));
    assert!(report["timeouts"].as_u64() > Some(0));
    assert_eq!(report["timeouts"], report["timeouts_of_live_leaders"]);
    assert_eq!(report["view_timeout_too_short_for"], 1.5);
    // A steady delay only lengthens the timer. An uneven one picks victims.
    assert_eq!(report["wrongly_suspended"], json!([]));
    let report =
        dir.json(&format!("{SIMULATE} --delay 700ms --jitter 500ms --duration 10m --json"));
    assert_ne!(report["wrongly_suspended"], json!([]));
}

#[test]
fn a_schedule_that_makes_no_sense_is_refused() {
    let dir = four();
    for (args, cause) in [
        ("--outage node9@1s..2s", "no validator called \"node9\""),
        ("--outage node1@1s.. --outage node1@5s..6s", "overlap"),
        ("--outage node1@2s..1s", "must end after"),
        ("--outage node1", "node3@10s..40s"),
        ("--outage node1@1s..9s --duration 5s", "past --duration"),
        ("--delay 25", "unit"),
        ("--delay 0s", "at least 1ms"),
        ("--duration 20h", "at most 3750s"),
    ] {
        dir.fails(&format!("{SIMULATE} {args}"), cause);
    }
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Dir::new().succeeds(&format!("completions {shell}"));
        assert!(script.contains("standings") && script.contains("outage"), "{script}");
    }
}
