//! `run` and `status`, on a committee of one.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Dir, Process, contents, free_port, http, wait_for};

/// Every line, each of which has to be JSON with the fields that all lines have.
#[track_caller]
fn json_lines(log: &str) -> Vec<Value> {
    let lines: Vec<Value> =
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    for line in &lines {
        assert!(
            ["timestamp", "level", "event", "message"].iter().all(|name| line[name].is_string()),
            "{line}"
        );
    }
    lines
}

#[test]
fn either_signal_stops_it_cleanly_and_a_restart_has_the_data() {
    let (dir, port) = Dir::solo();
    for (signal, before) in [(Signal::TERM, 404), (Signal::INT, 200)] {
        let mut node = dir.run();
        assert_eq!(http(port, "GET", "/v1/kv/a", "", "").0, before);
        assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200);
        assert_eq!(node.stop(signal).code(), Some(0));
        let log = json_lines(&node.stderr());
        assert!(log.iter().any(|line| line["event"] == "started"));
        assert_eq!(log.last().unwrap()["event"], "stopped");
    }
}

#[test]
fn check_and_status_work_beside_it_and_a_second_node_does_not() {
    let (dir, port) = Dir::solo();
    dir.fails("status --home node0", "is it running?");
    let _node = dir.run();
    dir.succeeds("check --home node0");
    dir.fails("run --home node0", "is in use");
    assert_eq!(dir.json("status --home node0 --json")["validators"][0]["name"], "node0");
    let table = dir.succeeds("status --home node0");
    assert!(table.ends_with("node0      1       self  0       active\n"), "{table}");

    dir.succeeds(&format!("testnet --validators 2 --dir other --base-port {}", port - 1));
    dir.fails("status --home other/node1", "is \"node0\", not \"node1\"");
}

#[test]
fn a_lost_data_directory_is_replaced_but_half_of_one_is_not() {
    let (dir, port) = Dir::solo();
    assert!(dir.run().stop(Signal::TERM).success());
    fs::remove_dir_all(dir.path("node0/data/shard-0/consensus")).unwrap();
    dir.fails("run --home node0", "remove node0/data/shard-0 and start again");
    assert!(!dir.path("node0/data/shard-0/consensus").exists());

    fs::remove_dir_all(dir.path("node0/data")).unwrap();
    let warning = dir.json("check --home node0 --json")["warnings"][0].to_string();
    assert!(warning.contains("the voting record is missing"), "{warning}");
    let mut node = dir.spawn(&mut dir.command("run --home node0"));
    wait_for(|| node.stderr().contains("event=waiting_to_sign").then_some(()));
    assert!(node.stderr().contains("event=data_lost") && node.stop(Signal::TERM).success());

    let _node = dir.spawn(&mut dir.command("run --home node0 --sign-without-record"));
    dir.wait_for_commit();
    assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200);
}

#[test]
fn data_from_a_newer_release_is_refused_untouched() {
    for (file, version_at) in [("kv/format", 0), ("consensus/manifest", 8)] {
        let (dir, _) = Dir::solo();
        // Killed, so that opening either store would mend it.
        dir.run().stop(Signal::KILL);
        let file = dir.path("node0/data/shard-0").join(file);
        let mut bytes = fs::read(&file).unwrap();
        bytes[version_at] += 1;
        // A manifest that differs in nothing but its version is a damaged one.
        bytes.push(b'\n');
        fs::write(file, bytes).unwrap();
        let before = contents(dir.path("node0/data"));
        dir.fails("run --home node0", "this release reads up to");
        assert!(before == contents(dir.path("node0/data")));
    }
}

#[test]
fn a_fatal_error_is_a_json_line_that_names_the_cause() {
    let (dir, port) = Dir::solo();
    let fatal = |cause: &str| {
        let log = json_lines(&dir.fails("run --home node0 --log-format json", cause));
        assert_eq!(log.last().unwrap()["event"], "fatal");
    };
    let _udp = UdpSocket::bind(("127.0.0.1", port)).unwrap();
    fatal(&format!("UDP 127.0.0.1:{port}"));
    let _tcp = TcpListener::bind(("127.0.0.1", port)).unwrap();
    fatal(&format!("TCP 127.0.0.1:{port}"));
    fs::set_permissions(dir.path("node0/node.key"), fs::Permissions::from_mode(0o644)).unwrap();
    fatal("chmod 600");
    dir.edit("committee.toml", "weight = 1", "wieght = 1");
    fatal("wieght");
}

#[test]
fn the_settings_of_node_toml_have_their_effect_and_secrets_stay_out_of_the_log() {
    const TOKEN: &str = "correct-horse-battery-staple";
    let ((dir, old_port), port, udp_port) = (Dir::solo(), free_port(), free_port());
    dir.edit("node0/node.toml", &format!("127.0.0.1:{old_port}"), &format!("127.0.0.1:{port}"));
    let listen = format!("listen = \"127.0.0.1:{udp_port}\"");
    dir.edit("node0/node.toml", "# listen = \"0.0.0.0:7000\"", &listen);
    dir.edit("node0/node.toml", "4 MiB", "5 B");
    dir.edit("node0/node.toml", "# token_file", "token_file");
    // With the committee's interval the chain would not move, and `wait_for_commit` not return.
    dir.edit("committee.toml", "\"1m\"", "\"1h\"");
    dir.edit("node0/node.toml", "# [timing]", "[timing]\nidle_interval = \"50ms\"");
    fs::write(dir.path("node0/http.token"), TOKEN).unwrap();
    fs::set_permissions(dir.path("node0/http.token"), fs::Permissions::from_mode(0o600)).unwrap();

    let mut node = dir.spawn(dir.command("run --home node0").env("RUST_LOG", "trace"));
    dir.wait_for_commit();
    assert!(UdpSocket::bind(("127.0.0.1", udp_port)).is_err());
    let bearer = format!("Authorization: Bearer {TOKEN}\r\n");
    assert_eq!(http(port, "GET", "/v1/status", "", "").0, 401);
    assert_eq!(http(port, "PUT", "/v1/kv/a", &bearer, "12345").0, 200);
    assert_eq!(http(port, "PUT", "/v1/kv/a", &bearer, "123456").0, 413);
    assert!(node.stop(Signal::TERM).success());
    let log = node.stderr();
    assert!(log.contains("event=started"), "{log}");
    for unwanted in [TOKEN, dir.read("node0/node.key").trim(), "\u{1b}"] {
        assert!(!log.contains(unwanted), "{log}");
    }
}

#[test]
fn rust_log_filters_all_but_the_fatal_error() {
    let (dir, _) = Dir::solo();
    let mut node = dir.spawn(dir.command("run --home node0").env("RUST_LOG", "error"));
    dir.wait_for_commit();
    assert!(node.stop(Signal::TERM).success());
    assert_eq!(node.stderr(), "");

    for (filter, expected) in [("off", "event=fatal"), ("rota=loud", "RUST_LOG is ignored")] {
        let output = dir.command("run --home gone").env("RUST_LOG", filter).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected), "{output:?}");
    }
}

#[test]
fn a_blocked_log_holds_up_neither_commits_nor_the_stop() {
    let (dir, port) = Dir::solo();
    let (mut blocked, _unread) = UnixStream::pair().unwrap();
    blocked.set_nonblocking(true).unwrap();
    while blocked.write(&[0; 64]).is_ok() {}
    blocked.set_nonblocking(false).unwrap();
    let child = dir.command("run --home node0").stderr(OwnedFd::from(blocked)).spawn().unwrap();
    let mut node = Process { child, log: dir.path("none") };
    dir.wait_for_commit();
    wait_for(|| (http(port, "PUT", "/v1/kv/a", "", "1").0 == 200).then_some(()));
    assert_eq!(node.stop(Signal::TERM).code(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn a_node_that_fails_while_running_exits_with_the_cause() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let (dir, port) = Dir::solo();
    // With that signal ignored, a write past the limit fails as on a full disk.
    let script = r#"trap '' XFSZ; exec "$0" run --home node0 --log-format json"#;
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_rota")]).current_dir(dir.path(""));
    let mut node = dir.spawn(&mut command);
    dir.wait_for_commit();
    let limit = Rlimit { current: Some(256 << 10), maximum: Some(256 << 10) };
    prlimit(Some(Pid::from_child(&node.child)), Resource::Fsize, limit).unwrap();
    let value = "x".repeat(512 << 10);
    let request = format!(
        "PUT /v1/kv/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{value}",
        value.len()
    );
    // The node may fail at an earlier write, and be gone already.
    let _open = std::net::TcpStream::connect(("127.0.0.1", port))
        .and_then(|mut stream| stream.write_all(request.as_bytes()).map(|()| stream));

    assert_eq!(node.wait().code(), Some(1));
    let last = json_lines(&node.stderr()).pop().unwrap();
    assert!(last["event"] == "fatal" && last.to_string().contains("File too large"), "{last}");
}
