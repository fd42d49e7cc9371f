//! `bench`. Nothing here depends on how fast the machine is.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Dir, http, wait_for};

fn with_scratch() -> Dir {
    let dir = Dir::new();
    fs::create_dir(dir.path("scratch")).unwrap();
    dir
}

fn leftovers(dir: &Dir) -> usize {
    fs::read_dir(dir.path("scratch")).unwrap().count()
}

fn count(report: &Value, name: &str) -> u64 {
    report[name].as_u64().unwrap_or_else(|| panic!("no {name} in {report}"))
}

#[test]
fn a_kill_is_run_with_and_without_suspension_and_drawn() {
    let dir = with_scratch();
    let report = dir
        .json("bench --dir scratch --rate 100 --seconds 3 --kill 1 --restart 2 --svg a.svg --json");
    for run in [&report, &report["without_suspension"]] {
        assert!(count(run, "committed") > 0);
        assert_eq!(count(run, "committed") + count(run, "unanswered"), 300);
        let events = run["events"].as_array().unwrap();
        for event in ["kill", "restart"] {
            assert!(events.iter().any(|one| one["event"] == event && one["validator"] == 3));
        }
        if cfg!(target_os = "linux") {
            assert!(count(run, "peak_memory_bytes") > 1 << 20);
        }
    }
    assert_eq!(report["without_suspension"]["suspensions"], 0);
    assert!(dir.read("a.svg").contains("With suspension off"));
    assert_eq!(leftovers(&dir), 0);
}

#[test]
fn a_running_committee_holds_what_was_reported_as_committed() {
    let (dir, port) = Dir::solo();
    let _node = dir.run();
    let report = dir.json("bench --home node0 --rate 3000 --warmup 0 --seconds 1 --json");
    let get = |path: &str| -> Value {
        serde_json::from_str(&crate::support::http(port, "GET", path, "", "").1).unwrap()
    };
    let blocks = (1..=count(&get("/v1/status"), "height")).map(|n| get(&format!("/v1/blocks/{n}")));
    let ordered: u64 = blocks.map(|block| count(&block, "transactions")).sum();
    assert!(ordered > 0);
    assert_eq!(count(&report, "committed"), ordered);
    assert!(report["cpu_us_per_transaction"].is_null());

    let idle =
        dir.json(&format!("bench --node 127.0.0.1:{port} --rate 0 --warmup 0 --seconds 1 --json"));
    assert_eq!(idle["committed"], 0);
    assert!(idle["latency_ms"].is_null());
}

#[test]
fn the_load_on_several_shards_is_counted_together() {
    let report = with_scratch().json(
        "bench --dir scratch --validators 1 --shards 3 --rate 90 --warmup 0 --seconds 1 --json",
    );
    assert_eq!(report["shards"], 3);
    assert!(count(&report, "committed") > 0);
    assert_eq!(count(&report, "committed") + count(&report, "unanswered"), 90);
}

#[test]
fn links_delay_and_lose_packets_and_their_bytes_are_reported() {
    let report = with_scratch().json(
        "bench --dir scratch --validators 5 --rate 1000 --warmup 1 --seconds 2 --json \
         --delay 20ms --loss 2% --bandwidth 20Mbit",
    );
    let wire = |name: &str| report["wire"][name].as_f64().unwrap_or_else(|| panic!("{report}"));
    assert_eq!(["delay_ms", "loss_percent", "bits_per_second"].map(wire), [20.0, 2.0, 2e7]);
    // A commit takes more than four steps over the links.
    assert!(report["latency_ms"]["p50"].as_f64().unwrap() > 80.0, "{report}");
    assert!(wire("sent_bytes_per_second") > 0.0 && wire("dropped_percent") > 0.0);
}

#[test]
fn ctrl_c_cleans_up() {
    let dir = with_scratch();
    let mut bench = dir.spawn(&mut dir.command("bench --dir scratch --rate 10 --seconds 3600"));
    let net = wait_for(|| fs::read_dir(dir.path("scratch")).unwrap().next()).unwrap().path();
    wait_for(|| net.join("node3/log.json").exists().then_some(()));
    assert_eq!(bench.stop(Signal::INT).code(), Some(1));
    assert!(bench.stderr().ends_with("error: interrupted\n"));
    assert_eq!(leftovers(&dir), 0);
}

#[test]
fn a_run_that_cannot_work_is_refused() {
    let dir = with_scratch();
    for (args, cause) in [
        ("--rate 100000000 --size 1000000", "lower --rate or --seconds"),
        ("--kill 15", "must alternate"),
        ("--kill 2,4", "must alternate"),
        ("--kill 5 --restart 3", "must alternate"),
        ("--kill 5 --victims 2", "more than 1 down"),
        ("--bandwidth 20M", "could mean bits or bytes"),
        ("--bandwidth 1kbit", "the least is 100kbit"),
        ("--loss 0.01", "write a percentage"),
        ("--loss 90%", "the most is 20%"),
        ("--delay 1s", "the most is 500ms"),
        ("--home node0", "cannot be used with"),
    ] {
        dir.fails(&format!("bench --dir scratch {args}"), cause);
    }
    dir.fails("bench --home node0 --delay 5ms", "cannot be used with");
    dir.fails("bench --dir absent", "cannot use absent");
    assert_eq!(leftovers(&dir), 0);
}

#[test]
fn key_value_runs_put_what_they_report_and_get_it_back() {
    let (dir, port) = Dir::solo();
    let _node = dir.run();
    let report =
        dir.json("bench --home node0 --kv put --connections 1 --warmup 0 --seconds 1 --json");
    let page: Value =
        serde_json::from_str(&http(port, "GET", "/v1/keys?limit=1000", "", "").1).unwrap();
    let (found, keys) = (page["keys"].as_array().unwrap().len() as u64, count(&report, "keys"));
    // The last put may have been under way.
    assert!(found > 0 && ((keys - 1).min(1000)..=keys).contains(&found), "{found} in {report}");

    let dir = with_scratch();
    let options = "--validators 1 --kv get --keys 40 --connections 8 --warmup 0 --seconds 1 --json";
    let report =
        dir.json(&format!("bench --dir scratch {options} --binary {}", env!("CARGO_BIN_EXE_rota")));
    assert!(
        report["rate"].as_f64() > Some(0.0) && count(&report, "live_bytes") == 40 * 528,
        "{report}"
    );
    dir.fails(&format!("bench --dir scratch {options} --binary missing"), "cannot run missing");
    assert_eq!(leftovers(&dir), 0);
}
