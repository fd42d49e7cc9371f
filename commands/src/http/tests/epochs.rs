//! Approvals, followers, proofs and pruning, with two nodes in one process.

use axum::response::IntoResponse;
use rota_engine::{Epoch, Fact, Height, NodeError, Options, Peer, Proof, Shard, SubmitError};

use super::*;
use crate::http::support::error::ApiError;
use crate::kv::Approval;
use crate::{DataDir, Transport};

const APPROVE: &str = "POST /v1/committee/approvals";

/// A node that has its port, and has not started.
struct Machine {
    key: SecretKey,
    entry: Validator,
    transport: Transport,
}

impl Machine {
    fn new(seed: u8, name: &str) -> Self {
        let key = SecretKey::from_seed([seed; 32]);
        let transport = Transport::bind(([127, 0, 0, 1], 0).into(), Arc::new(key.clone())).unwrap();
        let (name, address) = (name.into(), transport.local_addr().to_string());
        let entry = Validator { name, key: key.public_key(), address, weight: Weight(1) };
        Self { key, entry, transport }
    }

    fn alone(&self, epoch: u64) -> CommitteeSpec {
        let mut spec = CommitteeSpec::new("test", vec![self.entry.clone()]);
        (spec.epoch, spec.timing.idle_interval) = (Epoch(epoch), Duration::from_millis(20));
        spec
    }

    fn admitted(&self) -> Options {
        let Validator { name, key, address, .. } = self.entry.clone();
        Options { peers: vec![Peer { name, key, address: Some(address) }], ..Options::default() }
    }

    async fn start(&self, committee: &Committee, options: Options) -> Server {
        self.start_with(committee, options, true).await
    }

    async fn start_with(&self, committee: &Committee, options: Options, reads: bool) -> Server {
        let (setup, home) = (Setup::default(), tempfile::tempdir().unwrap());
        DataDir::create(home.path()).unwrap();
        let application = KvStore::open(&home.path().join("kv")).unwrap();
        if reads {
            setup.options.readers.insert(Shard(0), application.reader());
        }
        let parts = Parts {
            queue_space: Default::default(),
            committee: committee.clone(),
            signer: Arc::new(self.key.clone()),
            store: DataDir::open(home.path()).unwrap().store,
            network: self.transport.join(committee).unwrap(),
            application,
            options,
        };
        setup.serve(Node::start(parts).await.unwrap(), home).await
    }
}

fn fact(answer: &Answer, trusted: &Committee) -> Fact {
    Proof::from_bytes(answer.ok()).unwrap().verify(trusted).unwrap().fact
}

#[tokio::test]
async fn a_follower_serves_reads_and_then_takes_over() {
    let (old, new) = (Machine::new(0, "old"), Machine::new(1, "new"));
    let [first, second] = [old.alone(0), new.alone(1)].map(|spec| Committee::new(spec).unwrap());
    let leaver = old.start(&first, new.admitted()).await;
    let joiner = new.start(&first, old.admitted()).await;
    joiner.get("/v1/kv/k").await.fails(404, "no value");
    for value in [b"1", b"2", b"3"] {
        let written = leaver.ask("PUT /v1/kv/k", &[], value).await;
        let read = joiner.get("/v1/kv/k").await;
        assert_eq!((read.ok(), &read.headers["etag"]), (&value[..], &written.headers["etag"]));
    }
    let height = joiner.until(200, "PUT /v1/kv/k", b"4").await.height();
    assert_eq!(leaver.get("/v1/kv/k").await.ok(), b"4");
    // Only the writes were ordered, and none of the follower's gets.
    let mut ordered = 0;
    for height in 1..=height {
        let block: json::Block = leaver.get(&format!("/v1/blocks/{height}")).await.json();
        ordered += block.transactions;
    }
    assert_eq!(ordered, 4);
    let status: json::Status = joiner.get("/v1/status").await.json();
    assert_eq!((status.role, status.signing, status.oldest), (json::Role::Follower, false, 1));

    let approval = Approval::sign(&first, second.spec().clone(), 0, &old.key).unwrap();
    leaver.ask(APPROVE, &[], b"yes").await.fails(400, "must be an approval");
    let forged = Approval { sequence: 1, ..approval.clone() };
    leaver.ask(APPROVE, &[], &forged.to_bytes()).await.fails(422, "signature");
    let answer: json::CurrentCommittee =
        leaver.ask(APPROVE, &[], &approval.to_bytes()).await.json();
    assert_eq!(answer.decided, Some(second.spec().digest().to_string()));

    while joiner.get("/v1/status").await.json::<json::Status>().epoch == 0 {
        joiner.get("/v1/kv/k").await.ok();
    }
    let height = joiner.until(200, "PUT /v1/kv/k", b"5").await.height();
    assert_eq!(leaver.get("/v1/kv/k").await.ok(), b"5");
    joiner.ask(APPROVE, &[], &approval.to_bytes()).await.fails(409, "epoch 1");
    let status: json::Status = joiner.get("/v1/status").await.json();
    assert_eq!((&*status.name, status.role, status.signing), ("new", json::Role::Validator, true));
    let now: json::CurrentCommittee = joiner.get("/v1/committee").await.json();
    assert_eq!((now.decode(), now.decided), (Some(second.clone()), None));

    for (height, proposer) in [(1, "old"), (height, "new")] {
        let block: json::Block = joiner.get(&format!("/v1/blocks/{height}")).await.json();
        let proof = joiner.get(&format!("/v1/proofs/{height}")).await;
        let Fact::Committed(header) = fact(&proof, &first) else { panic!() };
        assert_eq!((&*block.proposer, block.id), (proposer, header.block().id.to_string()));
    }
    let short = joiner.get(&format!("/v1/proofs/{height}?since=1&shard=0")).await;
    assert!(matches!(fact(&short, &second), Fact::Committed(_)));
    assert!(Proof::from_bytes(short.ok()).unwrap().verify(&first).is_err());
    let result = joiner.until(200, &format!("GET /v1/proofs/{height}/result"), b"").await;
    assert!(matches!(fact(&result, &first), Fact::Certified(it) if it.height.0 >= height));
    joiner.get("/v1/proofs/999999999").await.fails(404, "not committed");
    joiner.get("/v1/proofs/999999999/result").await.fails(404, "certified");
    joiner.get("/v1/proofs/1?epoch=1").await.fails(400, "since");
    joiner.get("/v1/proofs/0").await.fails(400, "whole number");
}

#[tokio::test]
async fn without_its_store_a_validator_orders_a_get_and_a_follower_does_not_forward_one() {
    let (old, new) = (Machine::new(0, "old"), Machine::new(1, "new"));
    let committee = Committee::new(old.alone(0)).unwrap();
    let validator = old.start_with(&committee, new.admitted(), false).await;
    let follower = new.start_with(&committee, old.admitted(), false).await;
    follower.until(200, "PUT /v1/kv/k", b"v").await;
    assert_eq!(validator.get("/v1/kv/k").await.ok(), b"v");
    follower.get("/v1/kv/k").await.fails(421, "no store to read");
}

#[tokio::test]
async fn pruned_blocks_are_gone_and_a_follower_joins_from_a_snapshot() {
    let (old, new) = (Machine::new(0, "old"), Machine::new(1, "new"));
    let mut spec = old.alone(0);
    spec.timing.snapshot_interval = Duration::from_secs(1);
    let committee = Committee::new(spec).unwrap();
    let options = Options { retain: Some(Duration::from_millis(1)), ..new.admitted() };
    let validator = old.start(&committee, options).await;
    let height = validator.ask("PUT /v1/kv/k", &[], b"v").await.height();
    validator.until(410, &format!("GET /v1/blocks/{height}"), b"").await.fails(410, "pruned");
    validator.get(&format!("/v1/proofs/{height}")).await.fails(410, "pruned");

    let follower = new.start(&committee, old.admitted()).await;
    assert_eq!(follower.get("/v1/kv/k").await.ok(), b"v");
    assert!(follower.get("/v1/status").await.json::<json::Status>().oldest > height);
}

#[test]
fn a_status_says_that_nothing_was_ordered_only_if_that_is_so() {
    let cases: [(ApiError, u16); 8] = [
        (SubmitError::Refused { place: 0, reason: "no".into() }.into(), 400),
        (SubmitError::NotAValidator.into(), 421),
        (SubmitError::NotOrdered.into(), 503),
        (SubmitError::Displaced.into(), 503),
        (SubmitError::Skipped.into(), 504),
        (SubmitError::Stopped.into(), 504),
        (NodeError::Busy.into(), 429),
        (NodeError::Pruned { oldest: Height(2) }.into(), 410),
    ];
    for (error, status) in cases {
        let text = error.to_string();
        assert_eq!(error.into_response().status(), status, "{text}");
    }
}
