//! A real node, asked over real sockets.

mod chain;
mod client;
mod epochs;
mod guard;
mod kv;
mod limits;
mod reading;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use client::{Answer, Client};
use rota_engine::{
    Committee, CommitteeSpec, Incoming, Lane, Network, Node, Parts, PublicKey, SecretKey, Signer,
    Validator, Weight,
};
use rota_storage::DiskStore;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Guard, HttpOptions, Limits, Setting, json, serve_within};
use crate::kv::KvStore;

const PATIENCE: Duration = Duration::from_secs(120);

/// A network in which no peer ever shows up.
struct Alone;

impl Network for Alone {
    fn send(&self, _: &PublicKey, _: Lane, _: Bytes) {}

    fn update(&self, _: rota_engine::Roster) {}

    async fn receive(&self, _: Lane) -> Option<Incoming> {
        std::future::pending().await
    }
}

#[derive(Clone)]
struct Setup {
    /// Only the first one runs, so with more than one nothing commits.
    validators: u8,
    options: HttpOptions,
    limits: Limits,
    /// In place of the one that `options` imply.
    guard: Option<Guard>,
}

impl Default for Setup {
    fn default() -> Self {
        let limits = Limits { answer_time: PATIENCE, ..Limits::default() };
        Self { validators: 1, options: HttpOptions::default(), limits, guard: None }
    }
}

impl Setup {
    async fn start(self) -> Server {
        let home = tempfile::tempdir().unwrap();
        crate::DataDir::create(home.path()).unwrap();
        self.start_in(home).await
    }

    async fn start_in(self, home: TempDir) -> Server {
        let key = |index| SecretKey::from_seed([index; 32]);
        let validators = (0..self.validators).map(|index| Validator {
            name: format!("node{index}"),
            key: key(index).public_key(),
            address: format!("127.0.0.1:{}", 7000 + u16::from(index)),
            weight: Weight(1),
        });
        let application = KvStore::open(&home.path().join("kv")).unwrap();
        self.options.readers.insert(rota_engine::Shard(0), application.reader());
        let parts = Parts {
            queue_space: Default::default(),
            committee: Committee::new(CommitteeSpec::new("test", validators.collect())).unwrap(),
            signer: Arc::new(key(0)),
            store: DiskStore::open(&home.path().join("consensus")).unwrap(),
            network: Alone,
            options: Default::default(),
            application,
        };
        self.serve(Node::start(parts).await.unwrap(), home).await
    }

    async fn serve(self, node: Node, home: TempDir) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, stopped) = oneshot::channel();
        let shutdown = async { stopped.await.unwrap_or(()) };
        let guard = self.guard.unwrap_or(Guard::new(self.options.token.as_deref()));
        let setting = Setting { limits: self.limits, ..Setting::new(guard) };
        let serving = serve_within(setting, listener, node.clone().into(), self.options, shutdown);
        Server { address, node, stop, task: tokio::spawn(serving), home }
    }
}

struct Server {
    address: SocketAddr,
    node: Node,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
    home: TempDir,
}

impl Server {
    async fn start() -> Self {
        Setup::default().start().await
    }

    async fn stop(self) -> TempDir {
        self.stop.send(()).unwrap();
        tokio::time::timeout(PATIENCE, self.task).await.unwrap().unwrap();
        self.node.shutdown().await.unwrap();
        self.home
    }

    async fn connect(&self) -> Client {
        Client::connect(self.address).await
    }

    /// Sends one request, such as `GET /health`, on a new connection.
    async fn ask(&self, line: &str, headers: &[&str], body: &[u8]) -> Answer {
        self.connect().await.ask(line, headers, body).await
    }

    async fn get(&self, path: &str) -> Answer {
        self.ask(&format!("GET {path}"), &[], b"").await
    }

    /// Repeats a request until it gets `status`.
    async fn until(&self, status: u16, line: &str, body: &[u8]) -> Answer {
        let repeat = async {
            loop {
                let answer = self.ask(line, &[], body).await;
                if answer.status == status {
                    return answer;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(PATIENCE, repeat).await.expect("the status never came")
    }

    /// How many transactions have been ordered before this call.
    async fn ordered(&self) -> u64 {
        let mut count = 0;
        for height in 1..=self.ask("DELETE /v1/kv/marker", &[], b"").await.height() {
            let block: json::Block = self.get(&format!("/v1/blocks/{height}")).await.json();
            count += block.transactions;
        }
        count - 1
    }
}
