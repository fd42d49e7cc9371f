//! `backup` and `restore` on a committee of one. The process tests have larger ones.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::{Dir, contents, http, wait_for};

/// A committee that has stored a value, and was stopped by `signal`.
fn used(signal: Signal) -> Dir {
    let (dir, port) = Dir::solo();
    let mut node = dir.run();
    assert_eq!(http(port, "PUT", "/v1/kv/account", "", "balance=1000").0, 200);
    node.stop(signal);
    dir
}

/// A new committee with the file `backup` beside it, and its port.
fn successor_of(old: &Dir) -> (Dir, u16) {
    let (dir, port) = Dir::solo();
    dir.edit("committee.toml", "\"testnet\"", "\"second\"");
    old.succeeds(&format!("backup --home node0 {}", dir.path("backup").display()));
    (dir, port)
}

fn assert_serves_the_value(dir: &Dir, port: u16) {
    dir.succeeds("check --home node0");
    let mut node = dir.run();
    assert_eq!(http(port, "GET", "/v1/kv/account", "", ""), (200, "balance=1000".into()));
    node.stop(Signal::TERM);
}

#[test]
fn a_backup_of_a_crashed_node_is_whole_and_private_and_changes_nothing() {
    let old = used(Signal::KILL);
    let before = contents(old.path("node0"));
    let (new, port) = successor_of(&old);
    assert!(before == contents(old.path("node0")));
    assert_eq!(fs::metadata(new.path("backup")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(new.path("")).unwrap().count(), 3, "a draft is left");
    assert!(fs::metadata(new.path("backup")).unwrap().len() < 200, "it holds more than the value");
    new.succeeds("restore --home node0 backup");
    assert_serves_the_value(&new, port);
}

#[test]
fn a_damaged_store_is_backed_up_from_its_chain() {
    let old = used(Signal::TERM);
    let run = old.path("node0/data/shard-0/kv/state/0-0.run");
    let mut bytes = fs::read(&run).unwrap();
    let at = bytes.windows(4).position(|bytes| bytes == b"1000").unwrap();
    bytes[at] = b'9';
    fs::write(&run, &bytes).unwrap();
    let (new, port) = successor_of(&old);
    assert!(fs::read(run).unwrap() == bytes);
    new.succeeds("restore --home node0 backup");
    assert_serves_the_value(&new, port);
}

#[test]
fn a_store_that_has_lost_its_chain_is_backed_up_by_itself() {
    let old = used(Signal::TERM);
    fs::remove_dir_all(old.path("node0/data/shard-0/consensus")).unwrap();
    old.fails("run --home node0", "rota backup first");
    let (new, port) = successor_of(&old);
    new.succeeds("restore --home node0 backup");
    assert_serves_the_value(&new, port);
    fs::remove_dir_all(old.path("node0/data/shard-0/kv")).unwrap();
    old.fails("backup --home node0 nothing", "is missing");
}

#[test]
fn nothing_is_overwritten() {
    let old = used(Signal::TERM);
    old.succeeds("backup --home node0 backup");
    old.fails("backup --home node0 committee.toml", "already exists");
    old.fails("backup --home node0 nowhere/backup", "nowhere");
    old.fails("restore --home node0 backup", "needs another name");
    old.edit("committee.toml", "\"testnet\"", "\"second\"");
    old.fails("restore --home node0 backup", "holds a chain already");
    fs::remove_dir_all(old.path("node0/data/shard-0/kv")).unwrap();
    old.fails("restore --home node0 backup", "holds a chain already");
    assert!(!old.path("node0/origin").exists());

    old.edit("committee.toml", "\"second\"", "\"testnet\"");
    let (new, _) = successor_of(&old);
    new.succeeds("restore --home node0 backup");
    new.fails("restore --home node0 backup", "restored already");
}

#[test]
fn a_file_that_is_no_sound_backup_or_a_committee_that_cannot_begin_is_refused() {
    let (new, _) = successor_of(&used(Signal::TERM));
    let (good, before) = (fs::read(new.path("backup")).unwrap(), contents(new.path("node0")));
    let with = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();
    for (bytes, cause) in [
        (good[..good.len() - 1].to_vec(), "cut short"),
        (with(good.len() - 40, 0), "fails its checksum"),
        (with(12, 2), "format 2"),
        (b"network = \"testnet\"".to_vec(), "not a Rota backup"),
    ] {
        fs::write(new.path("bad"), bytes).unwrap();
        new.fails("restore --home node0 bad", cause);
    }
    new.fails("restore --home node0 missing", "cannot read missing");
    new.fails("restore --home node0 --shard 1 backup", "--shard");
    new.edit("committee.toml", "epoch = 0", "epoch = 3");
    new.fails("restore --home node0 backup", "begins at epoch 0");
    assert!(before == contents(new.path("node0")));
}

#[test]
fn a_backups_state_does_not_outlive_its_origin() {
    let (new, port) = successor_of(&used(Signal::TERM));
    let solo = new.read("committee.toml");
    let absent = new.succeeds("init --home absent --name absent --address 127.0.0.1:1");
    fs::write(new.path("committee.toml"), format!("{solo}\n{absent}")).unwrap();
    new.succeeds("restore --home node0 backup");
    // It imports the backup, and has no quorum to begin a chain with.
    let mut node = new.spawn(&mut new.command("run --home node0"));
    wait_for(|| node.stderr().contains("event=started").then_some(()));
    node.stop(Signal::TERM);

    fs::remove_dir_all(new.path("node0/origin/shard-0")).unwrap();
    fs::write(new.path("committee.toml"), solo).unwrap();
    for command in ["check --home node0", "backup --home node0 again", "run --home node0"] {
        new.fails(command, "holds the state of a backup that this home lacks");
    }
    fs::remove_dir_all(new.path("node0/data/shard-0/kv")).unwrap();
    let _node = new.run();
    assert_eq!(http(port, "GET", "/v1/kv/account", "", "").0, 404);
}

#[test]
fn check_and_run_agree_on_a_home_whose_backup_is_damaged_or_gone() {
    let (new, port) = successor_of(&used(Signal::TERM));
    let restored = new.json("restore --home node0 --json backup");
    let kept =
        new.path(&format!("node0/origin/shard-0/{}.backup", restored["id"].as_str().unwrap()));
    assert_serves_the_value(&new, port);
    let both_fail =
        |cause| ["check", "run"].map(|it| new.fails(&format!("{it} --home node0"), cause));

    // It is needed only to build the store.
    fs::write(&kept, "rota").unwrap();
    assert_serves_the_value(&new, port);
    fs::remove_dir_all(new.path("node0/data/shard-0/kv")).unwrap();
    both_fail("replace it with a copy from any member");

    fs::remove_file(&kept).unwrap();
    both_fail("the chain belongs to");
    new.edit("committee.toml", "\"second\"", &restored["network"].to_string());
    both_fail("give it to rota restore");
    new.succeeds("restore --home node0 backup");
    assert_serves_the_value(&new, port);
}
