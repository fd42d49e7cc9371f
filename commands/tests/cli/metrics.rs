//! What `/metrics` shows of clients, disks and the process, and what Prometheus makes of it.

use std::fs::{self, File};
use std::process::Command;

use serde_json::Value;

use crate::support::{Dir, free_port, http, sample, wait_for};

#[test]
fn writes_refusals_disks_and_the_process_are_shown_in_both_formats() {
    let (dir, port) = Dir::solo();
    let _node = dir.run();
    let value = "v".repeat(500_000);
    assert_eq!(http(port, "PUT", "/v1/kv/a", "", &value).0, 200);
    assert_eq!(http(port, "PUT", "/v1/kv/a", "If-None-Match: *\r\n", "2").0, 412);
    assert_eq!(http(port, "GET", "/v1/kv/b", "", "").0, 404);

    let page = http(port, "GET", "/metrics", "", "").1;
    for (kind, code, count) in
        [("write", 200, 1.0), ("write", 412, 1.0), ("write", 429, 0.0), ("read", 404, 1.0)]
    {
        let series = format!("rota_http_responses_total{{kind=\"{kind}\",code=\"{code}\"}}");
        assert_eq!(sample(&page, &series), count, "{series}");
    }
    assert_eq!(sample(&page, "rota_acknowledgement_seconds_count"), 1.0);
    assert!(sample(&page, "rota_acknowledgement_seconds_sum") > 0.0);
    assert!(sample(&page, "rota_data_bytes{shard=\"0\"}") > 0.0);
    assert!(sample(&page, "rota_disk_free_bytes{") < sample(&page, "rota_disk_size_bytes{"));
    if cfg!(target_os = "linux") {
        assert!(sample(&page, "process_resident_memory_bytes") > 1e6);
        assert!(sample(&page, "process_open_fds") < sample(&page, "process_max_fds"));
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        assert!((now - sample(&page, "process_start_time_seconds")).abs() < 3600.0);
    }

    assert!(page.contains("# TYPE rota_transactions_total counter\n"));
    let accept = "Accept: application/openmetrics-text;version=1.0.0,text/plain;q=0.5\r\n";
    let page = http(port, "GET", "/metrics", accept, "").1;
    assert!(page.contains("# TYPE rota_transactions counter\n") && page.ends_with("# EOF\n"));
}

#[test]
#[ignore = "needs prometheus and promtool on the PATH"]
fn promtool_accepts_the_page_and_every_query_of_the_dashboard_has_a_result() {
    let (dir, port) = Dir::testnet(2);
    let _nodes = [0, 1].map(|node| dir.spawn(&mut dir.command(&format!("run --home node{node}"))));
    dir.wait_for_commit();
    fs::write(dir.path("page"), http(port, "GET", "/metrics", "", "").1).unwrap();
    let page = File::open(dir.path("page")).unwrap();
    let check = Command::new("promtool").args(["check", "metrics"]).stdin(page).output().unwrap();
    assert!(check.status.success(), "{check:?}");

    let config = format!(
        "scrape_configs: [{{job_name: rota, scrape_interval: 1s, \
         static_configs: [{{targets: ['127.0.0.1:{port}']}}]}}]"
    );
    fs::write(dir.path("prometheus.yml"), config).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut prometheus = Command::new("prometheus");
    prometheus.current_dir(dir.path("")).arg(format!("--web.listen-address={address}"));
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
    let _prometheus = dir.spawn(&mut prometheus);

    let dashboard: Value = serde_json::from_str(include_str!("../../dist/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let targets: Vec<_> = panels.iter().flat_map(|it| it["targets"].as_array().unwrap()).collect();
    assert!(!targets.is_empty());
    for target in targets {
        let query = target["expr"].as_str().unwrap();
        let query = query.replace("$instance", ".+").replace("$__rate_interval", "1m");
        println!("{query}");
        wait_for(|| {
            assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200);
            let mut promtool = Command::new("promtool");
            promtool.args(["query", "instant", "-o", "json", &format!("http://{address}"), &query]);
            let result: Value = serde_json::from_slice(&promtool.output().unwrap().stdout).ok()?;
            result[0]["value"][1].as_str()?.parse::<f64>().ok().filter(|value| value.is_finite())
        });
    }
}

#[test]
fn commits_views_syncs_and_applies_are_timed_and_alarms_start_at_zero() {
    let (dir, port) = Dir::solo();
    let _node = dir.run();
    (0..3).for_each(|_| assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200));
    let page = http(port, "GET", "/metrics", "", "").1;
    // Empty blocks are not among the commits.
    assert_eq!(sample(&page, "rota_commit_seconds_count"), 3.0);
    for name in ["commit", "view", "sync", "apply"] {
        let value = |part: &str| sample(&page, &format!("rota_{name}_seconds_{part}"));
        assert!(value("count{shard=\"0\"}") >= 3.0 && value("sum") > 0.0, "{name}");
        assert_eq!(value("bucket{le=\"+Inf\",shard=\"0\"}"), value("count"));
    }
    for gauge in ["queued_submissions", "queued_bytes", "change_waiting"] {
        assert_eq!(sample(&page, &format!("rota_{gauge}{{")), 0.0);
    }
    for event in ["record_damaged", "results_differ", "signer_failed", "snapshot_failed"] {
        let series = format!("rota_events_total{{shard=\"0\",event=\"{event}\"}}");
        assert_eq!(sample(&page, &series), 0.0);
    }
}

#[test]
fn a_write_without_a_quorum_shows_in_the_queue_until_it_commits() {
    let (dir, port) = Dir::testnet(2);
    let _first = dir.spawn(&mut dir.command("run --home node0"));
    wait_for(|| std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    let queue = || {
        let page = http(port, "GET", "/metrics", "", "").1;
        ["submissions", "bytes"].map(|unit| sample(&page, &format!("rota_queued_{unit}{{")))
    };
    let write = std::thread::spawn(move || http(port, "PUT", "/v1/kv/a", "", &"v".repeat(5000)));
    let [count, bytes] = wait_for(|| Some(queue()).filter(|queue| !queue.contains(&0.0)));
    assert!(count == 1.0 && (5000.0..5100.0).contains(&bytes), "{count} {bytes}");
    let _second = dir.spawn(&mut dir.command("run --home node1"));
    wait_for(|| (queue() == [0.0, 0.0]).then_some(()));
    write.join().unwrap();
}

#[test]
fn a_damaged_store_is_counted_even_if_the_log_leaves_it_out() {
    let (dir, port) = Dir::solo();
    let series = "rota_storage_events_total{event=\"state_damaged\"}";
    let node = dir.run();
    assert_eq!(sample(&http(port, "GET", "/metrics", "", "").1, series), 0.0);
    drop(node);
    fs::write(dir.path("node0/data/shard-0/kv/format"), "?").unwrap();
    let node = dir.spawn(dir.command("run --home node0").env("RUST_LOG", "off"));
    wait_for(|| std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    assert_eq!(sample(&http(port, "GET", "/metrics", "", "").1, series), 1.0);
    assert_eq!(node.stderr(), "");
}
