//! Reading and proving transactions.

use std::path::Path;

use rota_engine::{
    Application, Applied, BoxError, CommittedBlock, Context, Digest, Epoch, Height, NodeError,
    Options, ProvenTransaction, Transaction, TransactionProof, Transactions,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::*;
use crate::DataDir;
use crate::kv::Approval;

const POST: &str = "POST /v1/transactions";

fn key() -> SecretKey {
    SecretKey::from_seed([0; 32])
}

fn solo() -> CommitteeSpec {
    let (name, address) = ("node0".into(), "127.0.0.1:7000".into());
    let only = Validator { name, key: key().public_key(), address, weight: Weight(1) };
    CommitteeSpec::new("test", vec![only])
}

async fn start_node(
    committee: Committee,
    key: SecretKey,
    data: &Path,
    application: impl Application,
    options: Options,
) -> Node {
    let (signer, store) = (Arc::new(key), DataDir::open(data).unwrap().store);
    let (queue_space, network) = (Default::default(), Alone);
    let parts = Parts { queue_space, committee, signer, store, network, options, application };
    Node::start(parts).await.unwrap()
}

async fn start_solo(spec: CommitteeSpec, options: Options) -> Server {
    let (setup, home) = (Setup::default(), tempfile::tempdir().unwrap());
    DataDir::create(home.path()).unwrap();
    let store = KvStore::open(&home.path().join("kv")).unwrap();
    setup.options.readers.insert(rota_engine::Shard(0), store.reader());
    let node = start_node(Committee::new(spec).unwrap(), key(), home.path(), store, options).await;
    setup.serve(node, home).await
}

impl Server {
    async fn post(&self, items: &[&[u8]]) -> u64 {
        self.ask(POST, &[], &borsh::to_vec(items).unwrap()).await.height()
    }

    async fn labelled(&self, height: u64) -> Vec<(u8, Vec<u8>)> {
        let answer = self.get(&format!("/v1/blocks/{height}/transactions?kinds=true")).await;
        borsh::from_slice(answer.ok()).unwrap()
    }

    async fn proven(&self, height: u64, place: usize, trusted: &Committee) -> ProvenTransaction {
        let answer = self.get(&format!("/v1/proofs/{height}/transactions/{place}")).await;
        let proven = TransactionProof::from_bytes(answer.ok()).unwrap().verify(trusted).unwrap();
        assert_eq!((proven.header.height().0, proven.place), (height, place as u64));
        proven
    }

    /// HTTP/1.0 spares the test a decoder of chunks.
    async fn subscribe(&self, query: &str, headers: &str) -> Events {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        let request = format!("GET /v1/blocks/stream{query} HTTP/1.0\r\n{headers}\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut events = Events(BufReader::new(stream));
        let head = events.paragraph().await;
        assert!(head.contains(" 200 ") && head.contains("text/event-stream"), "{head}");
        events
    }
}

struct Events(BufReader<TcpStream>);

impl Events {
    /// The lines up to the next empty one. It is empty once the stream has ended.
    async fn paragraph(&mut self) -> String {
        let mut text = String::new();
        while timeout(PATIENCE, self.0.read_line(&mut text)).await.unwrap().unwrap() > 2 {}
        text.trim_end().into()
    }

    async fn block(&mut self) -> json::Block {
        let event = self.paragraph().await;
        let (data, id) = event.split_once("\nid: ").expect(&event);
        let data = data.strip_prefix("event: block\ndata: ").expect(&event);
        let block: json::Block = serde_json::from_str(data).unwrap();
        assert_eq!(block.height.to_string(), id);
        block
    }

    /// What follows the last block, up to the end of the stream.
    async fn last_words(&mut self) -> String {
        loop {
            let event = self.paragraph().await;
            if !event.starts_with("event: block") {
                assert_eq!(self.paragraph().await, "");
                return event;
            }
        }
    }
}

#[tokio::test]
async fn a_block_gives_back_what_was_posted_and_proves_each_transaction() {
    let server = Server::start().await;
    let items: [&[u8]; 3] = [b"one", b"", &[7; 3000]];
    let height = server.post(&items).await;
    let answer = server.get(&format!("/v1/blocks/{height}/transactions?shard=0")).await;
    assert_eq!(answer.ok(), borsh::to_vec(&items[..]).unwrap());
    for (place, item) in items.into_iter().enumerate() {
        let proven = server.proven(height, place, &server.node.committee()).await;
        assert_eq!(proven.transaction(), Transaction::from(item));
    }
    server.get(&format!("/v1/proofs/{height}/transactions/3")).await.fails(404, "no place 3");
    assert_eq!(server.node.transaction_proof(Height(height), 3, Epoch(0)).await.unwrap(), None);
    assert_eq!(server.node.transactions(Height(0)).await.unwrap(), None);
}

#[tokio::test]
async fn kinds_tell_a_write_from_an_opaque_copy_of_it() {
    let server = Server::start().await;
    let written = server.ask("PUT /v1/kv/k", &[], b"v").await.height();
    let plain = server.get(&format!("/v1/blocks/{written}/transactions")).await;
    let [bytes] = &borsh::from_slice::<Vec<Vec<u8>>>(plain.ok()).unwrap()[..] else { panic!() };
    let copied = server.post(&[bytes]).await;
    for (height, kind) in [(written, 1), (copied, 0)] {
        assert_eq!(server.labelled(height).await, [(kind, bytes.clone())]);
        let proven = server.proven(height, 0, &server.node.committee()).await;
        assert_eq!(proven.transaction(), Transaction { kind, bytes });
    }
}

#[tokio::test]
async fn a_block_larger_than_the_memory_for_bodies_is_sent_in_parts() {
    let mut setup = Setup::default();
    (setup.options.max_body_bytes, setup.limits.total_body_bytes) = (1 << 20, 3 << 20);
    let server = setup.start().await;
    let items: Vec<_> = (0..24).map(|number| vec![number; 300 << 10]).collect();
    let submission = Transactions::new(items.iter().map(Vec::as_slice)).unwrap();
    let (mut read, mut longest) = (Vec::new(), 0);
    for height in 1..=server.node.submit(submission).await.unwrap().height.0 {
        let block = server.labelled(height).await;
        let whole = server.node.transactions(Height(height)).await.unwrap().unwrap();
        assert!(whole.iter().map(|one| one.bytes).eq(block.iter().map(|(_, bytes)| &bytes[..])));
        longest = longest.max(whole.bytes());
        read.extend(block.into_iter().map(|(_, bytes)| bytes));
    }
    assert!(read == items && longest > 3 << 20, "{longest}");
}

#[tokio::test]
async fn bad_requests_name_their_fault() {
    let server = Server::start().await;
    for (path, status, cause) in [
        ("blocks/0/transactions", 400, "whole number"),
        ("blocks/1/transactions?kind=1", 400, "kinds=true"),
        ("blocks/1/transactions?shard=5", 400, "shard 5"),
        ("blocks/18446744073709551615/transactions", 404, "not committed"),
        ("blocks/stream?from=0", 400, "whole number"),
        ("blocks/stream?since=1", 400, "from=HEIGHT"),
        ("blocks/stream?shard=5", 400, "shard 5"),
        ("proofs/0/transactions/0", 400, "whole number"),
        ("proofs/1/transactions/-1", 400, "place"),
        ("proofs/999999/transactions/0", 404, "not committed"),
    ] {
        server.get(&format!("/v1/{path}")).await.fails(status, cause);
    }
    for ids in [&["Last-Event-ID: x"][..], &["Last-Event-ID: 1", "Last-Event-ID: 2"]] {
        server.ask("GET /v1/blocks/stream", ids, b"").await.fails(400, "Last-Event-ID");
    }
    server.ask("POST /v1/blocks/stream", &[], b"").await.fails(405, "method");
}

#[tokio::test]
async fn a_stream_has_no_gaps_across_epochs_and_resumes_after_its_last_id() {
    let server = start_solo(solo(), Options::default()).await;
    let (first, mut next) = (server.node.committee(), solo());
    let mut live = server.subscribe("?from=1", "").await;
    (next.epoch, next.validators[0].name) = (Epoch(1), "renamed".into());
    let approval = Approval::sign(&first, next, 0, &key()).unwrap();
    server.ask("POST /v1/committee/approvals", &[], &approval.to_bytes()).await.ok();
    // More than one run of blocks lies behind those who come late.
    let mut last = 0;
    while last < 80 || server.node.committee().epoch() == Epoch(0) {
        last = server.post(&[b"x"]).await;
    }
    let last = server.post(&[b"last"]).await;
    let mut resumed = server.subscribe("?from=1", "Last-Event-ID: 2\r\n").await;
    let mut stream = server.node.blocks(Height(0));
    for height in 1..=last {
        let block: json::Block = server.get(&format!("/v1/blocks/{height}")).await.json();
        assert_eq!(live.block().await, block);
        assert!(height <= 2 || resumed.block().await == block);
        let read = stream.next().await.unwrap();
        assert_eq!(read.summary().id.to_string(), block.id);
        assert_eq!(read.transactions().await.unwrap().len() as u64, block.transactions);
        assert_eq!(server.labelled(height).await.len() as u64, block.transactions);
    }
    let proven = server.proven(last, 0, &first).await;
    assert_eq!((&proven.bytes[..], proven.committee.epoch()), (&b"last"[..], Epoch(1)));

    let mut from_now = server.subscribe("", "").await;
    let before: u64 = from_now.paragraph().await.strip_prefix("id: ").unwrap().parse().unwrap();
    server.post(&[b"x"]).await;
    assert!(before >= last && from_now.block().await.height == before + 1);

    server.node.shutdown().await.unwrap();
    let words = live.last_words().await;
    assert!(words.starts_with("event: error") && words.contains("stopped"), "{words}");
}

#[tokio::test]
async fn a_reader_that_falls_behind_the_pruning_is_told_so() {
    let mut spec = solo();
    spec.timing.snapshot_interval = Duration::from_secs(1);
    let options = Options { retain: Some(Duration::from_millis(1)), ..Options::default() };
    let server = start_solo(spec, options).await;
    let mut stream = server.node.blocks(Height(1));
    let (height, mut opened) = loop {
        let height = server.post(&[b"x"]).await;
        if let Ok(Some(block)) = server.node.read_block(Height(height)).await {
            break (height, block);
        }
    };
    while server.node.status().await.unwrap().oldest.0 <= height {
        server.post(&[b"x"]).await;
    }
    for _ in 0..2 {
        assert!(matches!(stream.next().await, Err(NodeError::Pruned { .. })));
    }
    assert!(matches!(opened.next_batches().await, Err(NodeError::Pruned { .. })));
    for path in ["blocks/stream?from=1", "blocks/1/transactions", "proofs/1/transactions/0"] {
        server.get(&format!("/v1/{path}")).await.fails(410, "from height");
    }
}

#[tokio::test]
async fn streams_need_the_token_are_limited_and_stay_alive_without_blocks() {
    let mut setup = Setup { validators: 4, ..Setup::default() };
    setup.options.token = Some("secret".into());
    setup.limits.answer_time = Duration::from_secs(2);
    let (server, token) = (setup.start().await, "Authorization: Bearer secret");
    server.get("/v1/blocks/stream").await.fails(401, "token");
    let mut streams = Vec::new();
    for _ in 0..128 {
        streams.push(server.subscribe("?from=1", &format!("{token}\r\n")).await);
    }
    let ask = async || server.ask("GET /v1/blocks/stream", &[token], b"").await;
    ask().await.fails(429, "128 streams");
    assert_eq!(streams[0].paragraph().await, ":");
    streams.pop();
    let freed = async {
        while ask().await.status != 200 {
            streams[0].paragraph().await;
        }
    };
    timeout(PATIENCE, freed).await.unwrap();
    server.stop().await;
    while streams[0].paragraph().await == ":" {}
}

#[tokio::test]
async fn streams_leave_half_of_few_connections_to_other_requests() {
    let mut setup = Setup::default();
    setup.limits.connections = 9;
    let (server, mut streams) = (setup.start().await, Vec::new());
    for _ in 0..4 {
        streams.push(server.subscribe("?from=1", "").await);
    }
    server.get("/v1/blocks/stream").await.fails(429, "4 streams");
}

#[tokio::test]
async fn blocks_of_format_1_are_read_and_proved() {
    let home = tempfile::tempdir().unwrap();
    let archive = "/../integration-tests/fixtures/committee-0.1.0-whole.tar.gz";
    let mut tar = std::process::Command::new("tar");
    tar.arg("-xzf").arg(env!("CARGO_MANIFEST_DIR").to_owned() + archive).current_dir(&home);
    assert!(tar.status().unwrap().success());
    let committee = crate::config::read_committee(home.path().join("committee.toml")).unwrap();
    let key = crate::config::read_key(home.path().join("node0/node.key")).unwrap();
    let data = home.path().join("node0/data/shard-0");
    let store = KvStore::open(&data.join("kv")).unwrap();
    let node = start_node(committee.clone(), key, &data, store, Options::default()).await;
    let server = Setup::default().serve(node, home).await;
    let mut epochs = std::collections::BTreeSet::new();
    for height in 1..=server.node.status().await.unwrap().height.0 {
        for (place, (kind, bytes)) in server.labelled(height).await.into_iter().enumerate() {
            let proven = server.proven(height, place, &committee).await;
            assert_eq!(proven.transaction(), Transaction { kind, bytes: &bytes });
            epochs.insert(proven.committee.epoch().0);
        }
    }
    assert_eq!(epochs, [0, 1].into());
}

/// Replies with what a task on the runtime has worked out.
struct Awaiting;

impl Application for Awaiting {
    fn last_applied(&self) -> (Height, Digest) {
        Default::default()
    }

    fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        let reply =
            tokio::runtime::Handle::current().block_on(tokio::spawn(async { "awaited" }))?;
        let replies = block.local.clone().map(|place| (place, reply.into())).collect();
        Ok(Applied { replies, ..Applied::default() })
    }
}

#[tokio::test]
async fn an_application_can_await_in_apply() {
    let home = tempfile::tempdir().unwrap();
    DataDir::create(home.path()).unwrap();
    let committee = Committee::new(solo()).unwrap();
    let node = start_node(committee, key(), home.path(), Awaiting, Options::default()).await;
    let receipt = node.submit(Transactions::new([&b"x"[..]]).unwrap()).await.unwrap();
    assert!(format!("{receipt:?}").contains("awaited"), "{receipt:?}");
    node.shutdown().await.unwrap();
}
