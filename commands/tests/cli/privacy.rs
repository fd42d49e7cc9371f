//! What other users of the machine can reach.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::{Dir, free_port, http};

fn mode(dir: &Dir, name: &str) -> u32 {
    fs::metadata(dir.path(name)).unwrap().permissions().mode() & 0o777
}

/// A committee of one in `node0`, set up as for production, and its port.
fn initialised() -> (Dir, u16) {
    let (dir, port) = (Dir::new(), free_port());
    let entry = dir.succeeds(&format!("init --home node0 --address 127.0.0.1:{port}"));
    fs::write(dir.path("node0/committee.toml"), format!("network = 'n'\n{entry}")).unwrap();
    (dir, port)
}

#[test]
fn a_node_makes_a_token_that_clients_need_and_the_commands_use() {
    let (dir, port) = initialised();
    assert_eq!(mode(&dir, "node0/http.token"), 0o600);
    // As in a home from before there was a default token, after a crash while making one.
    fs::rename(dir.path("node0/http.token"), dir.path("node0/http.token.new")).unwrap();
    assert_eq!(dir.json("check --home node0 --json")["http"]["token_required"], true);
    let mut node = dir.run();
    assert_eq!(mode(&dir, "node0/http.token"), 0o600);

    let file = dir.path("node0/http.token").canonicalize().unwrap();
    let (status, refusal) = http(port, "PUT", "/v1/kv/a", "", "1");
    assert!(status == 401 && refusal.contains(file.to_str().unwrap()), "{refusal}");
    assert_eq!(http(port, "GET", "/metrics", "", "").0, 200);
    for command in ["status", "inspect chain", "inspect standings", "committee export", "log-level"]
    {
        dir.succeeds(&format!("{command} --home node0"));
    }
    dir.succeeds("bench --home node0 --rate 10 --seconds 1 --warmup 0");

    let token = dir.read("node0/http.token");
    assert!(node.stop(Signal::TERM).success() && !node.stderr().contains(token.trim()));
    let _node = dir.run();
    let bearer = format!("Authorization: Bearer {}\r\n", token.trim());
    assert_eq!(http(port, "PUT", "/v1/kv/a", &bearer, "1").0, 200);
}

#[test]
fn only_an_open_node_serves_without_a_token() {
    let (dir, port) = initialised();
    dir.edit("node0/node.toml", "# open", "open");
    assert_eq!(dir.json("check --home node0 --json")["http"]["token_required"], false);
    let mut node = dir.run();
    assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200);
    node.stop(Signal::TERM);

    dir.edit("node0/node.toml", "# token_file", "token_file");
    let node = dir.run();
    assert!(node.stderr().contains("remove http.open"));
    for path in ["/v1/kv/a", "/v1/status", "/metrics"] {
        assert_eq!(http(port, "GET", path, "", "").0, 401);
    }
}

#[test]
fn data_directories_are_private_even_if_they_were_made_otherwise() {
    let (dir, _) = initialised();
    let all =
        ["", "/shard-0", "/shard-0/consensus", "/shard-0/kv"].map(|it| format!("node0/data{it}"));
    for _ in 0..2 {
        dir.run().stop(Signal::TERM);
        for name in &all {
            assert_eq!(mode(&dir, name), 0o700, "{name}");
            fs::set_permissions(dir.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
}
