//! Retries, refusals and a full queue, across nodes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use rota::http::json::Committed;
use rota_integration_tests::{Client, wait_until};

use crate::{MIB, ROTA};

#[test]
fn a_retry_at_another_node_gets_the_first_outcome_and_changes_nothing() {
    let mut cluster = ROTA.cluster(4);
    cluster.start(0..4);
    let id = [("idempotency-key", "order-17")];
    let first: Committed = cluster[0].client().insist("PUT", "kv/order", &id, b"paid").json();
    cluster.kill([0]);
    let other = cluster[1].client();
    other.put("order", b"shipped");

    assert_eq!(other.insist("PUT", "kv/order", &id, b"paid").json::<Committed>(), first);
    assert_eq!(other.insist("PUT", "kv/order", &id, b"void").status, 422);
    assert_eq!(other.get("order").unwrap(), b"shipped");
}

#[test]
fn a_write_of_unknown_outcome_and_its_retry_take_effect_once() {
    let mut cluster = ROTA.cluster(4);
    cluster.start(0..2);
    let headers = [("idempotency-key", "lock-1"), ("if-none-match", "*")];
    for client in cluster.running() {
        let client = client.impatient(Duration::from_millis(300));
        assert!(client.send("PUT", "kv/lock", &headers, b"mine").is_err(), "there is no quorum");
    }

    cluster.start(2..4);
    // Had one of the others been run as a write of its own, the condition would fail.
    let retry = |client: &Client| client.insist("PUT", "kv/lock", &headers, b"mine").json();
    let outcomes: Vec<Committed> = cluster.running().iter().map(retry).collect();
    assert_eq!(outcomes, [outcomes[0]; 4]);
    assert_eq!(cluster[3].client().insist("PUT", "kv/lock", &headers[1..], b"mine").status, 412);
}

#[test]
fn a_full_queue_gives_429_and_none_of_those_is_ordered() {
    const WRITES: usize = 24;
    let mut cluster = ROTA.cluster(2);
    cluster[0].start();
    let (client, value) = (cluster[0].client(), vec![1; 1_000_000]);
    let refused = AtomicUsize::new(0);
    let put = |key: usize| {
        let answer = client.send("PUT", &format!("kv/{key}"), &[], &value).unwrap();
        assert!(matches!(answer.status, 200 | 429 | 504), "{answer:?}");
        refused.fetch_add((answer.status == 429).into(), Ordering::Relaxed);
        answer.status
    };
    let statuses: Vec<_> = thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITES).map(|key| scope.spawn(move || put(key))).collect();
        // Without a quorum the queue only fills.
        wait_until("refusals", || refused.load(Ordering::Relaxed) >= 4);
        cluster[1].start();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });

    let accepted = WRITES - refused.into_inner();
    assert!(accepted >= 16, "{statuses:?}");
    wait_until("the accepted writes", || ordered(&client) >= accepted);
    client.wait_for_blocks(8);
    assert_eq!(ordered(&client), accepted);
    for (key, status) in statuses.into_iter().enumerate() {
        assert_eq!(client.get(&key.to_string()).is_none(), status == 429, "{key} got {status}");
    }
    client.put("room", &value);
}

#[test]
fn a_bad_request_orders_nothing() {
    let mut cluster = ROTA.cluster(1);
    cluster[0].start();
    let client = cluster[0].client();
    let good_then_large = borsh::to_vec(&vec![vec![1u8], vec![2; MIB + 1]]).unwrap();
    let cut_short = &good_then_large[..20];
    for (method, path, body, status) in [
        ("POST", "transactions", cut_short, 400),
        ("POST", "transactions", &[0; 4], 400),
        ("POST", "transactions", &good_then_large, 413),
        ("PUT", "kv/large", &vec![0; MIB], 413),
        ("PUT", &format!("kv/{}", "k".repeat(1025)), b"value", 400),
    ] {
        let answer = client.send(method, path, &[], body).unwrap();
        assert_eq!(answer.status, status, "{method} {path:.20}: {answer:?}");
    }
    client.put("good", b"value");
    assert_eq!(ordered(&client), 1);
}

/// How many transactions the chain holds.
fn ordered(client: &Client) -> usize {
    client.blocks_above(0).iter().map(|block| block.transactions as usize).sum()
}
