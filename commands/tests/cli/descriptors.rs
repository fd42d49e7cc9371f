//! Nodes with many clients, or under a low limit on open files.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::support::{Dir, Process, free_port, http, wait_for};

fn run_with(ulimit: &str, shards: u16) -> (Dir, Process, u16) {
    let (dir, port) = (Dir::new(), free_port());
    dir.succeeds(&format!("testnet --validators 1 --shards {shards} --dir . --base-port {port}"));
    // So that the shards keep opening files.
    dir.edit("committee.toml", "\"1h\"", "\"200ms\"");
    dir.edit("committee.toml", "\"1m\"", "\"100ms\"");
    let script = format!(r#"ulimit {ulimit}; exec "$0" run --home node0"#);
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_rota")]).current_dir(dir.path(""));
    let mut node = dir.spawn(command.env("RUST_LOG", "rota=debug"));
    wait_for(|| {
        assert!(node.child.try_wait().unwrap().is_none(), "{}", node.stderr());
        node.stderr().contains("event=listening").then_some(())
    });
    (dir, node, port)
}

#[test]
fn a_soft_limit_that_is_too_low_is_raised() {
    let (_dir, _node, port) = run_with("-Sn 24", 8);
    wait_for(|| (http(port, "PUT", "/v1/kv/a?shard=7", "", "1").0 == 200).then_some(()));
}

#[test]
fn idle_clients_cannot_take_the_descriptors_of_the_shards() {
    let (dir, node, port) = run_with("-n 160", 2);
    assert!(node.stderr().contains("room for only 30 HTTP connections"), "{}", node.stderr());
    let idle: Vec<_> = (0..180).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    let snapshots = || node.stderr().matches("event=snapshot_taken").count();
    let before = snapshots();
    wait_for(|| (snapshots() > before + 2 || node.stderr().contains("Too many")).then_some(()));
    assert!(!node.stderr().contains("Too many open files"), "{}", node.stderr());
    drop(idle);

    let entry = dir.succeeds("init --home node0 --shard 2");
    let committee = format!("network = 'testnet'\nshard = 2\n{entry}");
    std::fs::write(dir.path("node0/committee-2.toml"), committee).unwrap();
    kill_process(Pid::from_child(&node.child), Signal::HUP).unwrap();
    wait_for(|| node.stderr().contains("no room for another shard").then_some(()));
}

/// Other systems cut a backlog down to 128, as Linux did before 5.4.
#[cfg(target_os = "linux")]
#[test]
fn a_burst_of_clients_can_connect_before_any_is_accepted() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let (dir, port) = Dir::solo();
    let node = dir.run();
    let pid = Pid::from_child(&node.child);
    kill_process(pid, Signal::STOP).unwrap();
    assert!(waitpid(Some(pid), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
    let address = SocketAddr::from(([127, 0, 0, 1], port));
    let connect = |_| TcpStream::connect_timeout(&address, Duration::from_secs(10)).ok();
    let clients: Vec<_> = (0..500).map_while(connect).collect();
    assert_eq!(clients.len(), 500);
    kill_process(pid, Signal::CONT).unwrap();
    assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200);
}
