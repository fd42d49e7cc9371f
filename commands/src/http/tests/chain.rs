use rota_engine::Application;
use serde_json::{Value, json};

use super::*;
use crate::kv::{Condition, Counters, Operation, Write};

const POST: &str = "POST /v1/transactions";

fn list(items: &[&[u8]]) -> Vec<u8> {
    borsh::to_vec(items).unwrap()
}

#[tokio::test]
async fn opaque_transactions_are_counted_and_never_interpreted() {
    let server = Server::start().await;
    let write = Write { key: "k".into(), condition: Condition::Always, request_id: None };
    let put = Operation::Put(write, b"v").encode().unwrap();
    let body = list(&[put.iter().next().unwrap().bytes, b"", b"text"]);
    let height = server.ask(POST, &[], &body).await.height();
    server.get("/v1/kv/k").await.fails(404, "no value");

    let block: Value = server.get(&format!("/v1/blocks/{height}")).await.json();
    let expected = json!({"height": height, "epoch": 0, "proposer": "node0", "transactions": 3,
        "dummies": [], "commands": []});
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&block[field], value, "{field}");
    }
    assert_eq!(block["id"].as_str().unwrap().len(), 64);

    let store = KvStore::open(&server.stop().await.path().join("kv")).unwrap();
    assert!(store.last_applied().0.0 >= height);
    assert_eq!(store.counters(), Counters { opaque: 3, operations: 0, malformed: 0 });
}

#[tokio::test]
async fn a_bad_list_orders_nothing() {
    let server = Server::start().await;
    let good = list(&[b"one", b"two"]);
    for body in [b"", &b"hello"[..], &good[..good.len() - 1], &[&good[..], b"x"].concat()] {
        server.ask(POST, &[], body).await.fails(400, "borsh");
    }
    server.ask(POST, &[], &list(&[])).await.fails(400, "");
    server.ask(POST, &["Idempotency-Key: a"], &good).await.fails(400, "Idempotency-Key");
    server.ask(POST, &[], &list(&[b"one", &vec![0; 2 << 20]])).await.fails(413, "1048576");
    assert_eq!(server.ordered().await, 0);
}

#[tokio::test]
async fn status_and_health_follow_the_chain() {
    let server = Server::start().await;
    let height = server.ask(POST, &[], &list(&[b"x"])).await.height();
    let status: Value = server.get("/v1/status").await.json();
    assert_eq!([&status["name"], &status["shard"]], [&json!("node0"), &json!(0)]);
    for field in ["view", "height", "applied"] {
        assert!(status[field].as_u64().unwrap() >= height, "{field}");
    }
    let own = json!({"name": "node0", "weight": 1, "suspended": false, "missed": 0,
        "connected": true});
    for (field, value) in own.as_object().unwrap() {
        assert_eq!(&status["validators"][0][field], value, "{field}");
    }
    server.until(200, "GET /health", b"").await;

    server.node.shutdown().await.unwrap();
    server.get("/health").await.fails(503, "not committed");
    server.get("/v1/status").await.fails(503, "");
    server.ask("PUT /v1/kv/k", &[], b"v").await.fails(504, "stopped");
    server.get("/v1/kv/k").await.fails(503, "stopped");
}

#[tokio::test]
async fn without_a_quorum_even_a_read_times_out() {
    let limits = Limits { answer_time: Duration::from_millis(200), ..Limits::default() };
    let server = Setup { validators: 4, limits, ..Setup::default() }.start().await;
    server.ask("PUT /v1/kv/k", &[], b"v").await.fails(504, "not known");
    server.get("/v1/kv/k").await.fails(504, "not known");
    server.ask(POST, &[], &list(&[b"x"])).await.fails(504, "not known");
    server.get("/health").await.fails(503, "not committed");
    let status: json::Status = server.until(200, "GET /v1/status", b"").await.json();
    let links: Vec<_> = status.validators.iter().map(|one| one.connected).collect();
    assert_eq!((links, status.since_commit_ms), (vec![true, false, false, false], None));
}

#[tokio::test]
async fn wrong_paths_and_methods_get_json() {
    let server = Server::start().await;
    server.get("/").await.fails(404, "no such path");
    server.get("/v1/blocks/18446744073709551615").await.fails(404, "not committed");
    for height in ["0", "-1", "one", "%ff", "18446744073709551616"] {
        server.get(&format!("/v1/blocks/{height}")).await.fails(400, "whole number");
    }
    let answer = server.ask("POST /v1/kv/k", &[], b"v").await;
    answer.fails(405, "method");
    assert_eq!(answer.headers["allow"], "GET,HEAD,PUT,DELETE");
}

#[test]
fn dummies_and_commands_have_their_documented_form() {
    let dummy = json::Dummy { view: 7, leader: "b".into(), reason: json::DummyReason::Skipped };
    assert_eq!(
        json!([dummy, json::Command::Suspend { validator: "b".into() }]),
        json!([
            {"view": 7, "leader": "b", "reason": "skipped"},
            {"kind": "suspend", "validator": "b"},
        ])
    );
}

#[tokio::test]
async fn a_node_is_not_healthy_while_its_state_is_rebuilt() {
    let setup = Setup::default();
    let (readers, server) = (setup.options.readers.clone(), setup.start().await);
    server.until(200, "GET /health", b"").await;
    readers.get(rota_engine::Shard(0)).unwrap().set_rebuilding(true);
    server.get("/health").await.fails(503, "rebuilding");
    server.get("/v1/committee").await.fails(503, "rebuilding");
    assert!(!server.get("/v1/status").await.json::<json::Status>().healthy);
    let metrics = String::from_utf8(server.get("/metrics").await.body).unwrap();
    assert!(metrics.contains("rota_healthy{shard=\"0\"} 0"), "{metrics}");
}
