//! Peers that vanish without a word.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use quinn::ConnectionError;
use rota_engine::{Incoming, Lane, SecretKey};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::raw::{Raw, hello};
use crate::support::*;

/// A node on a runtime of its own, which can be stopped dead as a signal stops a process.
pub struct Process {
    pub node: Node,
    runtime: Handle,
    freeze: Mutex<Option<oneshot::Sender<()>>>,
    frozen: mpsc::Receiver<()>,
    alive: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Process {
    pub fn start(address: &str, secret: Arc<SecretKey>) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        let node = {
            let _inside = handle.enter();
            Node::at(address, secret)
        };
        let (freeze, told) = oneshot::channel();
        let ((done, frozen), (alive, killed)) = (mpsc::channel(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            let _ = runtime.block_on(told);
            let _ = done.send(());
            let _ = killed.recv();
        });
        Self { node, runtime: handle, freeze: Mutex::new(Some(freeze)), frozen, alive, thread }
    }

    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let _inside = self.runtime.enter();
        work()
    }

    pub fn freeze(&self) {
        self.freeze.lock().unwrap().take();
        self.frozen.recv().unwrap();
    }

    /// Frees the port. None of its tasks runs again, so it sends no goodbye.
    async fn kill(self) {
        self.freeze();
        drop(self.alive);
        self.thread.join().unwrap();
        self.node.transport.close().await;
    }
}

#[tokio::test]
async fn a_killed_peer_is_reported_and_found_again() {
    let (a, victim) = (Node::new(), Process::start("127.0.0.1:0", secret()));
    let (spec, secret) = (spec(&[&a, &victim.node]), victim.node.secret.clone());
    let (at_a, _at_victim) = link(&a, &victim.node, &spec).await;
    let key = victim.node.key;
    victim.kill().await;
    assert_eq!(news(&at_a).await, Incoming::Disconnected(key));
    assert_eq!(a.transport.round_trip(&key), None);
    logged(&["dial_failed", &name(key)]).await;

    let (again, (_port, nowhere)) = (Node::at(&spec.validators[1].address, secret), silent_port());
    connected((&a, &at_a), (&again, &again.join_via(&spec, a.key, &nowhere))).await;
}

#[tokio::test]
async fn a_restarted_peer_gets_a_new_link_whichever_key_is_lower() {
    for victim_is_lower in [true, false] {
        let (low, high) = Node::pair();
        let (a, secret) = if victim_is_lower { (high, low.secret) } else { (low, high.secret) };
        let victim = Process::start("127.0.0.1:0", secret.clone());
        let spec = spec(&[&a, &victim.node]);
        let (at_a, _at_victim) = link(&a, &victim.node, &spec).await;
        victim.kill().await;
        let again = Node::at(&spec.validators[1].address, secret);
        let at_again = again.join(&spec);
        reconnected(&at_a, again.key).await;
        assert_eq!(news(&at_again).await, Incoming::Connected(a.key));
        exchange((&a, &at_a), (&again, &at_again), Lane::Consensus).await;
    }
}

#[tokio::test]
async fn a_restarted_node_resets_the_connections_of_its_former_life() {
    let (original, raw, mut spec) = Raw::with_node();
    let victim = Process::start("127.0.0.1:0", original.secret.clone());
    spec.validators[0] = victim.node.validator();
    let network = victim.node.join(&spec);
    let (connection, _hellos) = raw.greet(&victim.node, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    victim.kill().await;
    let _again = Node::at(&spec.validators[0].address, original.secret);
    assert_eq!(soon(connection.closed()).await, ConnectionError::Reset);
}

#[tokio::test]
async fn a_second_process_with_a_peers_key_is_refused_for_as_long_as_the_first_answers() {
    for twin_is_lower in [true, false] {
        let (low, high) = Node::pair();
        let (a, secret) = if twin_is_lower { (high, low.secret) } else { (low, high.secret) };
        let first = Process::start("127.0.0.1:0", secret.clone());
        let spec = spec(&[&a, &first.node]);
        let (at_a, at_first) = link(&a, &first.node, &spec).await;
        let twin = Node::at("127.0.0.1:0", secret);
        let _at_twin = twin.join(&spec);
        logged(&["peer_refused", &twin.name(), "its key is running twice"]).await;
        logged(&["peer_refused", &a.name(), "this node's key is running twice"]).await;
        exchange((&a, &at_a), (&first.node, &at_first), Lane::Consensus).await;
        first.kill().await;
        reconnected(&at_a, twin.key).await;
    }
}
