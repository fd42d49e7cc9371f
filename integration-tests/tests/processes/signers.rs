//! Validators whose keys are at a `rota signer`.

use std::fs;
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal;
use rota_integration_tests::{Load, Node, wait_until};

use crate::ROTA;

/// Dropping it kills its process.
struct Signer {
    home: PathBuf,
    address: String,
    client: String,
    child: Option<Child>,
}

fn signer(args: &[&str]) -> Command {
    let mut command = Command::new(ROTA.0);
    command.arg("signer").args(args);
    command
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Signer {
    /// Takes the key of `node`.
    fn of(node: &Node) -> Self {
        let (home, file) = (node.home.join("signer"), node.home.join("node.toml"));
        fs::create_dir(&home).unwrap();
        fs::rename(node.home.join("node.key"), home.join("node.key")).unwrap();
        let text = fs::read_to_string(&file).unwrap();
        fs::write(file, text.replace("key_file = \"node.key\"", "")).unwrap();
        Self::named(node, "signer")
    }

    /// Sets one up, which `node` knows by this `table`.
    fn named(node: &Node, table: &str) -> Self {
        let home = node.home.join(table);
        let key = printed(signer(&["init", "--network", "testnet", "--home"]).arg(&home));
        let client = printed(signer(&["client-key"]).arg(node.home.join("client.key")));
        let address = free_address();
        node.configure(&format!("[{table}]\naddress = \"{address}\"\nkey = \"{key}\"\n"));
        Self { home, address, client, child: None }
    }

    fn start(&mut self, flags: &[&str]) {
        self.kill();
        let mut run = signer(&["run", "--listen", &self.address, "--allow", &self.client]);
        run.args(flags).arg("--home").arg(&self.home).stderr(Stdio::null());
        self.child = Some(run.spawn().unwrap());
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// On an address of its own, where no other test's connection can take the port.
fn free_address() -> String {
    UdpSocket::bind("127.0.0.2:0").unwrap().local_addr().unwrap().to_string()
}

#[test]
fn a_node_waits_for_its_signer_and_an_outage_costs_it_turns_only() {
    let mut cluster = ROTA.cluster(4);
    let mut signer = Signer::of(&cluster[3]);
    assert!(cluster[3].rota(&["check"]).contains(&signer.client));
    cluster[3].spawn();
    cluster[3].wait_for_event("awaiting_signer", &signer.address);
    cluster[3].stop();
    cluster[3].spawn();
    cluster.start(0..3);
    signer.start(&[]);
    cluster[3].wait_for_event("listening", "");
    let (other, own) = (cluster[0].client(), cluster[3].client());
    own.put("key", b"signed");
    wait_until("its turns", || other.suspended().is_empty());

    signer.kill();
    cluster[3].wait_for_event("signer_failed", "");
    wait_until("its suspension", || other.suspended() == [3]);
    other.put("key", b"meanwhile");
    assert_eq!(own.get("key").unwrap(), b"meanwhile");
    signer.start(&[]);
    wait_until("its return", || other.suspended().is_empty());
    own.put("key", b"again");
    assert_eq!(cluster[3].events("listening").len(), 1);
    cluster.assert_agreement();
}

#[test]
fn a_chain_that_needs_a_refusing_signer_goes_on_once_that_is_put_right() {
    let mut cluster = ROTA.cluster(1);
    let mut right = Signer::of(&cluster[0]);
    let mut start_for = |network| {
        right.kill();
        fs::remove_file(right.home.join("signer.record")).unwrap();
        printed(signer(&["init", "--network", network, "--home"]).arg(&right.home));
        right.start(&[]);
    };
    start_for("another");
    cluster[0].start();
    // By the second of these lines, the signer has long since refused the round's NEWVIEW.
    cluster[0].wait_for_event("view_timed_out", "");
    cluster[0].wait_for_event("stalled", "");
    start_for("testnet");
    cluster[0].client().wait_for_blocks(3);
}

#[test]
fn a_key_at_a_signer_approves_only_if_allowed_and_rotates_to_another_signer() {
    let mut cluster = ROTA.cluster(1);
    let mut old = Signer::of(&cluster[0]);
    old.start(&[]);
    cluster.start([0]);
    let node = &cluster[0];
    node.client().put("key", b"old");
    assert!(node.rota_fails(&["committee", "rotate"]).contains("[next_signer]"));
    let mut new = Signer::named(node, "next_signer");
    new.start(&[]);
    node.signal(Signal::SIGHUP);

    let file = node.home.join("next.toml");
    fs::write(&file, node.rota(&["committee", "rotate"])).unwrap();
    let approve = ["committee", "approve", file.to_str().unwrap()];
    assert!(node.rota_fails(&approve).contains("--sign-approvals"));
    old.start(&["--sign-approvals"]);
    node.client().put("key", b"still old");
    node.rota(&approve);
    node.wait_for_event("key_rotated", "");
    old.kill();
    wait_until("its ports", || node.events("listening").len() == 2);
    node.client().put("key", b"new");
    cluster[0].kill();
    cluster[0].start();
    assert_eq!(cluster[0].client().get("key").unwrap(), b"new");
}

#[test]
fn two_nodes_on_one_signer_never_equivocate() {
    let mut cluster = ROTA.cluster(4);
    let mut signer = Signer::of(&cluster[3]);
    signer.start(&[]);

    // A copy with a blank voting record of its own. Neither holds back when it meets the other's signatures.
    cluster[3].flags.push("--sign-without-record");
    let mut twin = cluster[3].twin();
    (twin.home, twin.flags) = (twin.home.with_file_name("twin"), cluster[3].flags.clone());
    printed(Command::new("cp").arg("-a").arg(&cluster[3].home).arg(&twin.home));
    let (file, address) = (twin.home.join("node.toml"), free_address());
    let text = fs::read_to_string(&file).unwrap();
    let text = text.replace(&cluster.validator(3).address, &address);
    fs::write(file, format!("listen = \"{address}\"\n{text}")).unwrap();

    // The first two validators have a link with one of them, and the third with the other.
    let nowhere = |name: &str| format!("{name} = \"{}\"\n", free_address());
    cluster[3].configure(&format!("[addresses]\n{}", nowhere("node2")));
    twin.configure(&format!("[addresses]\n{}{}", nowhere("node0"), nowhere("node1")));
    cluster[2].configure(&format!("[addresses]\nnode3 = \"{address}\"\n"));
    cluster.start(0..4);
    twin.start();

    let load = Load::start(cluster.clients(0..3));
    let own = [&cluster[3], &twin].map(|node| node.client().impatient(Duration::from_millis(200)));
    let conflicts = || [&cluster[3], &twin].map(|node| node.events("signer_failed"));
    wait_until("the signer to refuse a second signature", || {
        own.iter().for_each(|client| _ = client.send("PUT", "kv/key", &[], b"value"));
        conflicts().concat().iter().any(|line| line.to_string().contains("has signed another"))
    });
    cluster[0].client().wait_for_blocks(40);
    load.finish().assert_kept_by(&cluster[2].client());
    assert!(twin.events("equivocation").is_empty());
    cluster.assert_agreement();
}
