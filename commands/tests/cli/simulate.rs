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
    // One timeout of a second and two that nobody waits for, and then eight votes at 25 ms each.
    assert!((1.0..1.6).contains(&time("time_to_suspend")), "{report}");
    assert!((0.2..0.8).contains(&time("time_to_resume")), "{report}");
    assert!((1.0..1.2).contains(&report["longest_pause"].as_f64().unwrap()), "{report}");
    assert_eq!(report["timeouts"], report["outages"][0]["timeouts"]);
    assert_eq!(report["wrongly_suspended"], json!([]));
    assert!(dir.succeeds(&command).contains(&format!("{} s", time("time_to_suspend"))));

    dir.edit("committee.toml", "suspend_after = 2", "suspend_after = 5");
    let patient = dir.json(&format!("{command} --json"));
    assert_eq!((&report["timeouts"], &patient["timeouts"]), (&json!(3), &json!(6)));
    assert!(patient["outages"][0]["time_to_suspend"].as_f64() > Some(time("time_to_suspend")));
}

#[test]
fn it_shows_live_validators_suspended_by_too_short_a_timeout() {
    let dir = four();
    let report = dir.json(&format!("{SIMULATE} --delay 1500ms --duration 2m --json"));
    assert!(report["timeouts"].as_u64() > Some(0));
    assert_eq!(report["timeouts"], report["timeouts_of_live_leaders"]);
    assert!((1.5..2.0).contains(&report["view_timeout_too_short_for"].as_f64().unwrap()));
    // A steady delay only lengthens the timer. An uneven one picks victims.
    assert_eq!(report["wrongly_suspended"], json!([]));
    let report =
        dir.json(&format!("{SIMULATE} --delay 300ms --jitter 1500ms --duration 3m --json"));
    assert_ne!(report["wrongly_suspended"], json!([]));
}

#[test]
fn it_shows_what_thin_links_carry_and_what_is_refused() {
    let dir = four();
    let run = |args: &str| dir.json(&format!("{SIMULATE} --size 1000 --json {args}"));
    let number = |value: &serde_json::Value| value.as_f64().unwrap();
    // Each link carries 125 transactions a second, and each validator sends its own. Votes and
    // signatures take up to a third of so thin a link.
    let light = run("--bandwidth 1Mbit --rate 200");
    assert!((195.0..205.0).contains(&number(&light["load"]["rate"])), "{light}");
    assert!((40.0..75.0).contains(&number(&light["links"][0]["percent_of_bandwidth"])), "{light}");
    assert_eq!([&light["load"]["refused"], &light["load"]["failed"]], [0, 0]);

    let full = run("--uplink 3Mbit --rate 10000");
    assert!(number(&full["load"]["rate"]) < 500.0, "{full}");
    assert!((85.0..=100.0).contains(&number(&full["links"][0]["percent_of_uplink"])), "{full}");
    assert!(number(&full["load"]["refused"]) > number(&full["load"]["committed"]), "{full}");
    assert_eq!(full["load"]["failed"], 0);

    let text = dir.succeeds(&format!("{SIMULATE} --size 1000 --bandwidth 1Mbit --rate 200"));
    let share = format!("Mbit/s ({}%)", light["links"][0]["percent_of_bandwidth"]);
    assert!(text.contains("of 200 transactions a second") && text.contains(&share), "{text}");
}

#[test]
fn a_table_of_delays_sets_each_link() {
    let dir = four();
    let run = |args: &str| dir.json(&format!("{SIMULATE} --rate 100 --json {args}"));
    let table = "\u{feff}ms,node1,node2,node3\r\nnode0,40,40,40\r\nnode1,,40,40\r\nnode2,,,40\r\n";
    std::fs::write(dir.path("map.csv"), table).unwrap();
    let even = run("--delays map.csv");
    assert_eq!(even, run("--delay 40ms"));

    // One distant validator slows its own clients, and its own turns.
    std::fs::write(dir.path("map.csv"), table.replace("40\r", "200\r")).unwrap();
    let uneven = run("--delays map.csv");
    let latency = |report: &serde_json::Value| report["load"]["latency"]["p99"].as_f64().unwrap();
    assert!(latency(&uneven) > latency(&even) + 0.3, "{uneven}");
    assert!(uneven["blocks"].as_u64() > run("--delay 200ms")["blocks"].as_u64());

    dir.edit("map.csv", "node2,,", "node7,,");
    dir.fails(&format!("{SIMULATE} --delays map.csv"), "map.csv: line 4: the committee has no");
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
        ("--bandwidth 20", "bits or bytes"),
        ("--size 100", "--rate"),
        ("--rate 1 --size 2000000", "max_transaction_bytes"),
        ("--rate 10000000", "1 GB a second"),
        ("--rate 100000 --duration 1m", "too many transactions"),
        ("--delays nowhere.csv", "nowhere.csv"),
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
