//! What the ledger refuses. One validator serves all shards.

use std::sync::Arc;
use std::time::Duration;

use rota::*;
use rota_integration_tests::PATIENCE;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::application::Ledger;
use crate::service::Service;
use crate::state::{Genesis, State};
use crate::transaction::*;

fn account(shard: u32) -> SecretKey {
    let mut keys = (10..).map(|seed| SecretKey::from_seed([seed; 32]));
    keys.find(|key| shard_of(&key.public_key()) == Shard(shard)).unwrap()
}

/// From the account of shard 0 to that of shard 1.
fn transfer(network: &str, nonce: u64, amount: u64) -> Signed<Transfer> {
    let payment = Payment { to: account(1).public_key(), amount };
    Signed::new(TRANSFER, Transfer { network: network.into(), nonce, payment }, &account(0))
        .unwrap()
}

/// The shards of a ledger whose validator and governor has the key of `seed`.
async fn start(seed: u8) -> (Vec<Service>, Host, TempDir) {
    let (dir, secret) = (TempDir::new().unwrap(), SecretKey::from_seed([seed; 32]));
    let key = secret.public_key();
    let host = Host::bind("127.0.0.1:0".parse().unwrap(), Arc::new(secret)).unwrap();
    let address = host.transport().local_addr().to_string();
    let only = Validator { name: "only".into(), key, address, weight: Weight(1) };
    let mut spec = CommitteeSpec::new("test", vec![only]);
    spec.timing.idle_interval = Duration::from_millis(20);
    let committees = SHARDS.map(|shard| Committee::new(CommitteeSpec { shard, ..spec.clone() }));
    let committees = committees.map(Result::unwrap).into();
    let balances = [(account(0).public_key(), 100)].into();
    let genesis = Genesis { committees, governor: key, balances };
    let mut services = Vec::new();
    for committee in &genesis.committees {
        let path = dir.path().join(committee.spec().shard.to_string());
        DataDir::create(&path).unwrap();
        let (data, ledger) = (DataDir::open(path), Ledger::new(State::new(&genesis, committee)));
        let node = host.add_shard(committee.clone(), data.unwrap(), ledger.clone()).await.unwrap();
        services.push(Service { node, ledger });
    }
    (services, host, dir)
}

async fn accepts(service: &Service, request: Request) {
    assert_eq!(timeout(PATIENCE, service.submit(&request)).await.unwrap().unwrap(), None);
}

async fn refuses(service: &Service, request: Request, reason: &str) {
    let error = service.submit(&request).await.expect_err(reason).to_string();
    assert!(error.contains(reason), "{error}");
}

/// Pays 1 as often as `count`, and gives the delivery of each page.
async fn pay(source: &Service, count: u64) -> Vec<Delivery> {
    for nonce in 0..count {
        accepts(source, Request::Transfer(transfer("test", nonce, 1))).await;
    }
    let certified = async {
        while source.delivery(Shard(1), count - 1, Epoch(0)).await.is_none() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, certified).await.unwrap();
    let mut pages = Vec::new();
    for first in (0..count).step_by(64) {
        pages.push(source.delivery(Shard(1), first, Epoch(0)).await.unwrap());
    }
    pages
}

#[tokio::test]
async fn the_gate_refuses_a_bad_request_with_its_reason() {
    let (shards, host, _dir) = start(1).await;
    let mut altered = transfer("test", 0, 1);
    altered.body.payment.amount = 2;
    for (shard, signed, reason) in [
        (0, altered, "the signature is false"),
        (0, transfer("other", 0, 1), "not a request of this ledger"),
        (1, transfer("test", 0, 1), "it belongs in shard 0"),
        (0, transfer("test", 1, 1), "next nonce is 0"),
        (0, transfer("test", 0, 0), "from 1 to the balance, which is 100"),
        (0, transfer("test", 0, 101), "from 1 to the balance, which is 100"),
    ] {
        refuses(&shards[shard], Request::Transfer(signed), reason).await;
    }
    accepts(&shards[0], Request::Transfer(transfer("test", 0, 100))).await;
    refuses(&shards[0], Request::Transfer(transfer("test", 0, 100)), "next nonce is 1").await;

    let next = CommitteeSpec { epoch: Epoch(1), ..shards[0].node.committee().spec().clone() };
    let mut handover = Signed::new(HANDOVER, next, &account(0)).unwrap();
    refuses(&shards[0], Request::Handover(handover.clone()), "only the governor").await;
    handover.signer = SecretKey::from_seed([1; 32]).public_key();
    refuses(&shards[0], Request::Handover(handover), "the signature is false").await;
    host.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_credit_needs_the_trusted_committees_proof_of_those_very_payments() {
    let ((shards, host, _dir), (others, other_host, _other)) = (start(1).await, start(2).await);
    let pages = pay(&shards[0], 70).await;
    let [first, second] = [&pages[0], &pages[1]].map(|page| Request::Credit(page.clone()));
    let altered = |change: fn(&mut Delivery)| {
        let mut delivery = pages[0].clone();
        change(&mut delivery);
        Request::Credit(delivery)
    };
    for (request, reason) in [
        (altered(|it| it.page.payments[0].amount += 1), "not of these payments"),
        (altered(|it| it.page.first = 64), "not of these payments"),
        (altered(|it| it.page.from = Shard(2)), "none has the trusted committee"),
        (altered(|it| *it.proof.last_mut().unwrap() ^= 1), "the proof fails"),
        (Request::Credit(pay(&others[0], 1).await.remove(0)), "none has the trusted committee"),
        (second.clone(), "have not arrived"),
    ] {
        refuses(&shards[1], request, reason).await;
    }
    refuses(&shards[2], first.clone(), "it belongs in shard 1").await;

    // Both copies pass the gate, so it is applying that must refuse one.
    let bytes = borsh::to_vec(&first).unwrap();
    let receipt = shards[1].node.submit(Transactions::new([&bytes[..]; 2]).unwrap()).await.unwrap();
    assert_eq!(receipt.replies, [(1, Refusal::Repeat.to_string().into())].into());
    accepts(&shards[1], second).await;
    refuses(&shards[1], first, "credited already").await;
    assert_eq!(shards[1].ledger.latest().state.accounts[&account(1).public_key()].balance, 70);
    host.shutdown().await.unwrap();
    other_host.shutdown().await.unwrap();
}
