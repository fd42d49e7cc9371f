//! Committees behind lossy and thin links. Nothing here depends on how fast the machine is.

use std::process::Command;

use serde_json::Value;

use crate::ROTA;

/// The report of `rota bench` with `args`, on a machine that no other test uses meanwhile.
fn bench(args: &str) -> Value {
    let (_turn, dir) = (ROTA.quiet_cluster(1), tempfile::tempdir().unwrap());
    let mut command = Command::new(ROTA.0);
    command.args(["bench", "--json", "--warmup", "2", "--seconds", "4", "--dir"]).arg(dir.path());
    let output = command.args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        ["timeouts", "suspensions", "unanswered"].iter().all(|none| report[none] == 0),
        "{report}"
    );
    report
}

#[test]
fn over_lossy_links_everything_is_committed_and_nobody_is_blamed() {
    let report = bench("--rate 1000 --delay 50ms --loss 5%");
    assert!(report["committed"] == 4000 && report["pushed_back"] == 0, "{report}");
}

#[test]
fn full_links_push_clients_back_and_carry_each_byte_once() {
    let report = bench("--rate 4000 --delay 50ms --bandwidth 2Mbit");
    assert!(report["pushed_back"].as_u64() > Some(0), "{report}");
    assert!(report["wire"]["sent_per_payload"].as_f64().unwrap() <= 1.2, "{report}");
}
