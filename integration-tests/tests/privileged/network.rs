//! A host for each node, on a bridge that leads nowhere else.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use rota_integration_tests::Cluster;

use crate::system::{Isolated, run};

/// Its rules touch only the traffic between nodes: clients reach every node throughout.
pub struct Network {
    size: usize,
}

impl Network {
    /// Moves every node of `cluster` to a namespace of its own.
    pub fn new(_: &Isolated, cluster: &mut Cluster) -> Self {
        // `ip` keeps namespaces alive by mounts in here, and these are this thread's alone.
        run("mount -t tmpfs none /run", &[]);
        run("ip link add name bridge type bridge", &[]);
        run("ip address add 10.77.0.254/24 dev bridge", &[]);
        run("ip link set dev bridge up", &[]);
        cluster.configure(|spec| {
            for (index, validator) in spec.validators.iter_mut().enumerate() {
                validator.address = format!("{}:7000", ip(index));
            }
        });
        for (index, node) in cluster.nodes.iter_mut().enumerate() {
            let (name, ip) = (&node.name, ip(index));
            for command in [
                format!("ip netns add {name}"),
                format!("ip link add name {name} type veth peer name eth0 netns {name}"),
                format!("ip link set dev {name} master bridge up"),
                format!("ip -n {name} address add {ip}/24 dev eth0"),
                format!("ip -n {name} link set dev eth0 up"),
            ] {
                run(&command, &[]);
            }
            node.launcher = ["ip", "netns", "exec", name].map(String::from).into();

            let mut token = OpenOptions::new();
            let token = token.write(true).create(true).mode(0o600).open(node.home.join("token"));
            token.unwrap().write_all(b"the-token-of-this-test").unwrap();
            let config = format!(
                "committees = ['../committee.toml']\n\
                 http = {{ listen = '{ip}:8000', token_file = 'token' }}"
            );
            fs::write(node.home.join("node.toml"), config).unwrap();
        }
        let network = Self { size: cluster.nodes.len() };
        network.on_all("add table ip faults");
        network.on_all("add chain ip faults input { type filter hook input priority 0 ; }");
        network
    }

    /// Drops all that the nodes `from` send to the nodes `to`.
    pub fn block(&self, from: &[usize], to: &[usize]) {
        let senders = from.iter().copied().map(ip).collect::<Vec<_>>().join(", ");
        for host in to {
            nft(*host, &format!("add rule ip faults input ip saddr {{ {senders} }} drop"));
        }
    }

    pub fn split(&self, one: &[usize], other: &[usize]) {
        self.block(one, other);
        self.block(other, one);
    }

    pub fn lose(&self, percent: u32) {
        let chance = format!("numgen random mod 100 lt {percent}");
        self.on_all(&format!("add rule ip faults input meta l4proto udp {chance} counter drop"));
    }

    /// How many packets on their way to `host` were lost since [`lose`](Self::lose).
    pub fn lost(&self, host: usize) -> u64 {
        let rules = nft(host, "list chain ip faults input");
        let mut words = rules.split_whitespace().skip_while(|word| *word != "packets");
        words.nth(1).unwrap().parse().unwrap()
    }

    pub fn heal(&self) {
        self.on_all("flush chain ip faults input");
    }

    fn on_all(&self, command: &str) {
        (0..self.size).for_each(|host| _ = nft(host, command));
    }
}

fn nft(host: usize, command: &str) -> String {
    run(&format!("ip netns exec node{host} nft {command}"), &[])
}

fn ip(host: usize) -> String {
    format!("10.77.0.{}", host + 1)
}
