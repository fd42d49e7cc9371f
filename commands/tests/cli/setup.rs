//! `testnet`, `init` and `check`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;

use rota::DataDir;
use serde_json::json;

use crate::support::Dir;

#[test]
fn testnet_writes_homes_that_check_accepts() {
    let dir = Dir::new();
    dir.succeeds("testnet --validators 4 --dir a/net --base-port 65532");
    for node in 0..4 {
        let report = dir.json(&format!("check --home a/net/node{node} --json"));
        let address = format!("127.0.0.1:{}", 65532 + node);
        assert_eq!(report["name"], format!("node{node}"));
        assert_eq!([&report["listen"], &report["http"]["listen"]], [&*address; 2]);
        assert_eq!(report["tolerates"], json!({"validators": 1, "weight": 1}));
        assert_eq!(report["timing"]["idle_interval"], "1m");
        assert_eq!(report["limits"]["max_block_bytes"], 8 << 20);
        assert_eq!(report["warnings"], json!([]));
        DataDir::open(dir.path(&format!("a/net/node{node}/data/shard-0"))).unwrap();
    }
    let text = dir.succeeds("check --home a/net/node0");
    for line in ["timing.view_timeout = \"1s\"\n", "can bear 1 failure among its 4 validators"] {
        assert!(text.contains(line), "{text}");
    }
    assert!(!text.contains(dir.read("a/net/node0/node.key").trim()));
}

#[test]
fn testnet_writes_nothing_if_anything_is_in_the_way() {
    for taken in ["committee.toml", "node3"] {
        let dir = Dir::new();
        fs::create_dir(dir.path("net")).unwrap();
        fs::write(dir.path("net").join(taken), "mine").unwrap();
        dir.fails("testnet --dir net", &format!("net/{taken} already exists"));
        assert_eq!(dir.read(&format!("net/{taken}")), "mine");
        assert_eq!(fs::read_dir(dir.path("net")).unwrap().count(), 1);
    }
}

#[test]
fn bad_arguments_are_refused_before_anything_is_written() {
    let dir = Dir::new();
    dir.fails("testnet --dir x --base-port 65533", "--base-port of at most 65532");
    dir.fails("testnet --dir x --base-port 0", "--base-port");
    dir.fails("testnet --dir x --validators 0", "--validators");
    dir.fails("testnet --dir x --validators 257", "--validators");
    dir.fails("init --home x --address nowhere", "its address must be a host and a port");
    dir.fails("init --home x --weight 0", "its weight must be at least 1");
    dir.fails("init --home x --name a\nb", "its name must be");
    dir.fails("check --home x", "cannot read x/node.toml");
    assert!(!dir.path("x").exists());
}

#[test]
fn the_entries_that_init_prints_make_a_committee() {
    let dir = Dir::new();
    let first = dir.succeeds("init --home first");
    let second = dir.succeeds(
        "init --home b --name \"東京\" --address [::1]:9 --weight 3 --committee first/committee.toml",
    );
    fs::write(dir.path("first/committee.toml"), format!("network = \"n\"\n{first}{second}"))
        .unwrap();
    let [first, second] =
        ["first", "b"].map(|home| dir.json(&format!("check --home {home} --json")));
    assert_eq!([&first["name"], &first["listen"]], ["first", "127.0.0.1:7000"]);
    assert_eq!([&second["name"], &second["listen"]], ["\"東京\"", "[::1]:9"]);
    assert_eq!((&second["total_weight"], &second["warnings"]), (&json!(4), &json!([])));
    assert_eq!(first["committee_id"], second["committee_id"]);
    let mode = fs::metadata(dir.path("b/node.key")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn init_prints_what_admits_a_follower() {
    let (dir, _) = Dir::solo();
    let entry =
        dir.succeeds("init --home w --follow --address 127.0.0.1:9 --committee committee.toml");
    fs::write(dir.path("node0/node.toml"), dir.read("node0/node.toml") + &entry).unwrap();
    let [own, peer] = ["w", "node0"].map(|home| dir.json(&format!("check --home {home} --json")));
    assert_eq!([&own["name"], &own["listen"]], ["follower", "127.0.0.1:9"]);
    assert_eq!(
        peer["peers"],
        json!([{"name": "w", "key": own["public_key"], "address": "127.0.0.1:9"}])
    );

    dir.edit("committee.toml", "epoch = 0", "epoch = 3");
    let notes = dir.command("check --home w").output().unwrap().stderr;
    assert!(String::from_utf8(notes).unwrap().contains("a new chain starts at epoch 0"));
}

#[test]
fn init_never_gives_an_old_key_a_new_voting_record() {
    let dir = Dir::new();
    dir.succeeds("init --home a");
    let key = dir.read("a/node.key");
    fs::remove_dir_all(dir.path("a/data")).unwrap();
    fs::remove_file(dir.path("a/node.toml")).unwrap();
    dir.fails("init --home a", "a/node.key already exists");
    assert_eq!(dir.read("a/node.key"), key);
    assert!(!dir.path("a/data").exists());
}

#[test]
fn the_commented_settings_of_node_toml_work_once_uncommented() {
    let dir = Dir::new();
    dir.succeeds("testnet --dir .");
    for setting in ["listen", "[timing]", "view_timeout", "[addresses]", "node1"] {
        dir.edit("node0/node.toml", &format!("# {setting}"), setting);
    }
    let report = dir.json("check --home node0 --json");
    assert_eq!([&report["listen"], &report["timing"]["view_timeout"]], ["0.0.0.0:7000", "2s"]);
    assert_eq!(report["validators"][1]["address"], "192.0.2.1:7000");
}

#[test]
fn a_closed_pipe_is_no_failure_but_a_full_disk_is() {
    let (dir, _) = Dir::solo();
    for args in ["check --home node0", "check --home node0 --json", "init --home a", "--help"] {
        let (_, closed) = io::pipe().unwrap();
        let status = dir.command(args).stdout(closed.try_clone().unwrap()).stderr(closed).status();
        assert_eq!(status.unwrap().code(), Some(0), "{args}");
    }
    if let Ok(full) = File::options().write(true).open("/dev/full") {
        let output = dir.command("check --home node0").stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
    }
}

#[test]
fn every_command_has_examples() {
    for command in ["demo", "testnet", "init", "run", "check", "status"] {
        let help = Dir::new().succeeds(&format!("{command} --help"));
        assert!(help.contains(&format!("Examples:\n  rota {command}")), "{help}");
    }
}

#[test]
fn init_and_testnet_tell_scripts_what_they_made() {
    let dir = Dir::new();
    let entry = dir.json("init --home solo --weight 3 --json");
    assert_eq!((&entry["name"], &entry["weight"]), (&"solo".into(), &3.into()));
    assert!(dir.read("solo/node.toml").contains(entry["key"].as_str().unwrap()));
    let net = dir.json("testnet --validators 2 --dir net --json");
    assert_eq!(net["committees"][0], "net/committee.toml");
    assert_eq!(net["validators"][1]["address"], "127.0.0.1:7001");
}
