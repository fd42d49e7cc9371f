//! A committee from `rota testnet`, in a temporary directory.

use std::fs::{self, File};
use std::ops::{Index, IndexMut};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use rota::config::{read_committee, write_committee};
use rota::{Committee, CommitteeSpec, Signer, Validator, Weight};
use tempfile::TempDir;

use crate::ports::Ports;
use crate::{Client, Node, wait_until};

/// Makes clusters from the `rota` binary at this path.
pub struct Setup(pub &'static str);

impl Setup {
    /// A cluster that may share the machine with others. No node runs yet.
    pub fn cluster(&self, size: usize) -> Cluster {
        let turn = File::open(self.0).unwrap();
        turn.lock_shared().unwrap();
        Cluster::new(Path::new(self.0), size, turn)
    }

    /// A cluster for a test that counts timeouts. No other exists while it does, under any test
    /// runner, and its views are long enough that only a dead leader's time out.
    pub fn quiet_cluster(&self, size: usize) -> Cluster {
        let turn = File::open(self.0).unwrap();
        turn.lock().unwrap();
        let cluster = Cluster::new(Path::new(self.0), size, turn);
        cluster.configure(|spec| spec.timing.view_timeout = Duration::from_secs(2));
        cluster
    }
}

/// Dropping it kills its nodes and removes its files. If the test failed, it shows their logs.
pub struct Cluster {
    /// In the first committee's order, and then the followers.
    pub nodes: Vec<Node>,
    dir: TempDir,
    ports: Ports,
    /// A lock on the binary, which all tests have in common.
    _turn: File,
}

impl Cluster {
    fn new(binary: &Path, size: usize, turn: File) -> Self {
        let (dir, ports) = (TempDir::with_prefix("rota-test-").unwrap(), Ports::reserve(size));
        let mut testnet = Command::new(binary);
        testnet.args(["testnet", "--validators", &size.to_string(), "--dir"]).arg(dir.path());
        let output = testnet.args(["--base-port", &ports.base().to_string()]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let nodes = (0..size).map(|index| Node::new(binary, dir.path(), index)).collect();
        let cluster = Self { nodes, dir, ports, _turn: turn };
        cluster.configure(|spec| {
            spec.timing.view_timeout = Duration::from_millis(400);
            spec.timing.max_view_timeout = Duration::from_secs(3);
            spec.timing.idle_interval = Duration::from_millis(30);
            // A node that a test fails again and again still returns within seconds.
            spec.suspension.max_resume_votes = 32;
        });
        cluster
    }

    /// Edits the committee file.
    pub fn configure(&self, edit: impl FnOnce(&mut CommitteeSpec)) {
        let file = self.dir.path().join("committee.toml");
        let mut spec = read_committee(&file).unwrap().spec().clone();
        edit(&mut spec);
        fs::remove_file(&file).unwrap();
        write_committee(&file, &Committee::new(spec).unwrap()).unwrap();
    }

    /// Sets up a follower, which each node so far admits from its next start. Gives its number.
    pub fn add_follower(&mut self) -> usize {
        let (index, file) = (self.nodes.len(), self.dir.path().join("committee.toml"));
        let (node, address) = (self[0].sibling(index), self.address(index));
        let entry = node.rota(&[
            "init",
            "--follow",
            "--address",
            &address,
            "--committee",
            file.to_str().unwrap(),
        ]);
        self.nodes.iter().for_each(|peer| peer.configure(&entry));
        self.nodes.push(node);
        index
    }

    /// The entry of a node in a committee.
    pub fn validator(&self, index: usize) -> Validator {
        let (name, key) = (self[index].name.clone(), self[index].config().key.public_key());
        Validator { name, key, address: self.address(index), weight: Weight(1) }
    }

    fn address(&self, index: usize) -> String {
        format!("127.0.0.1:{}", usize::from(self.ports.base()) + index)
    }

    /// Exports the committee and edits it. Then `approvers`, a bare quorum, approve the result.
    /// Waits until all running nodes are in the new epoch.
    pub fn change_committee(&self, approvers: &[usize], edit: impl FnOnce(&mut CommitteeSpec)) {
        let (file, first) = (self.dir.path().join("next.toml"), &self[approvers[0]]);
        let epoch = first.client().status().epoch + 1;
        fs::write(&file, first.rota(&["committee", "export"])).unwrap();
        let mut spec = read_committee(&file).unwrap().spec().clone();
        edit(&mut spec);
        fs::remove_file(&file).unwrap();
        write_committee(&file, &Committee::new(spec).unwrap()).unwrap();
        for index in approvers {
            self[*index].rota(&["committee", "approve", file.to_str().unwrap()]);
        }
        for client in self.running() {
            wait_until(&format!("epoch {epoch}"), || client.status().epoch == epoch);
        }
    }

    /// Starts these nodes together, and waits until their ports are open.
    pub fn start(&mut self, nodes: impl IntoIterator<Item = usize> + Clone) {
        nodes.clone().into_iter().for_each(|index| self[index].spawn());
        nodes.into_iter().for_each(|index| self[index].wait_until_listening());
    }

    /// Starts every node, and waits until all are linked and none has a miss against it.
    pub fn start_healthy(&mut self) {
        self.start(0..self.nodes.len());
        let clients = self.running();
        clients[0].wait_for_blocks(2 * self.nodes.len() as u64);
        wait_until("a healthy committee", || {
            let mut rows = clients.iter().flat_map(|client| client.status().validators);
            rows.all(|row| row.connected && !row.suspended && row.missed == 0 && row.debt == 0)
        });
    }

    /// Kills these nodes at one moment.
    pub fn kill(&mut self, nodes: impl IntoIterator<Item = usize> + Clone) {
        nodes.clone().into_iter().for_each(|index| self[index].signal(Signal::SIGKILL));
        nodes.into_iter().for_each(|index| self[index].kill());
    }

    /// Clients of these nodes.
    pub fn clients(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<Client> {
        nodes.into_iter().map(|index| self[index].client()).collect()
    }

    /// Clients of the nodes that are running.
    pub fn running(&self) -> Vec<Client> {
        self.nodes.iter().filter(|node| node.is_running()).map(Node::client).collect()
    }

    /// Checks that the running nodes go on to commit the same block, whose id covers the whole
    /// chain and the state's roots, and that no process has ever panicked or signed twice.
    #[track_caller]
    pub fn assert_agreement(&self) {
        let clients = self.running();
        let height = clients.iter().map(|client| client.status().height).max().unwrap() + 1;
        clients.iter().for_each(|client| client.wait_for_height(height));
        for client in &clients[1..] {
            assert_eq!(client.block(height), clients[0].block(height));
        }
        for node in &self.nodes {
            let faults = [node.events_ever("panic"), node.events_ever("equivocation")].concat();
            assert!(faults.is_empty(), "{}: {faults:?}", node.name);
        }
    }
}

impl Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, index: usize) -> &Node {
        &self.nodes[index]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, index: usize) -> &mut Node {
        &mut self.nodes[index]
    }
}
