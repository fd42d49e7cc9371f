//! The commands that a running validator takes.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use rota::{BoxError, Shard, Signer, config};
use serde_json::{Value, json};

use crate::relay::Relay;
use crate::service::Service;
use crate::transaction::*;

const USAGE: &str = "commands: transfer KEY_FILE NONCE TO AMOUNT | handover KEY_FILE COMMITTEE_FILE \
                     | show SHARD | copies N...";

pub async fn obey(relay: &Relay, line: &str) -> Result<Value, BoxError> {
    let service =
        |shard| relay.services.get(&shard).ok_or(format!("shard {shard} is not served here"));
    let (service, request) = match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["transfer", key, nonce, to, amount] => {
            let key = config::read_key(key)?;
            let service = service(shard_of(&key.public_key()))?;
            let network = service.node.committee().spec().network.clone();
            let payment = Payment { to: to.parse()?, amount: amount.parse()? };
            let transfer = Transfer { network, nonce: nonce.parse()?, payment };
            (service, Request::Transfer(Signed::new(TRANSFER, transfer, &key)?))
        }
        ["handover", key, committee] => {
            let spec = config::read_committee(committee)?.spec().clone();
            let service = service(spec.shard)?;
            (service, Request::Handover(Signed::new(HANDOVER, spec, &config::read_key(key)?)?))
        }
        ["show", shard] => return show(service(Shard(shard.parse()?))?).await,
        ["copies", ref copies @ ..] => {
            let copies = copies.iter().map(|count| count.parse()).collect::<Result<_, _>>()?;
            let mischief = &relay.mischief;
            *mischief.copies.lock().expect("nothing panics under this lock") = copies;
            let (lost, in_vain) = (mischief.lost.load(Relaxed), mischief.in_vain.load(Relaxed));
            return Ok(json!({ "lost": lost, "in_vain": in_vain }));
        }
        _ => return Err(USAGE.into()),
    };
    service.submit(&request).await?.map_or(Ok("done".into()), |refusal| Err(refusal.into()))
}

async fn show(service: &Service) -> Result<Value, BoxError> {
    let (status, state) = (service.node.status().await?, service.ledger.latest().state);
    let members = status.committee.spec().validators.iter().zip(&status.validators);
    let suspended = members.filter(|(_, one)| one.standing.suspended).map(|(one, _)| &one.name);
    let accounts = state.accounts.iter().map(|(key, account)| {
        (key.to_string(), json!({ "balance": account.balance, "nonce": account.nonce }))
    });
    let neighbours = state.neighbours.iter().map(|(shard, one)| {
        let (sent, epoch) = (one.sent.len(), one.trusted.epoch().0);
        (shard.0, json!({ "sent": sent, "received": one.received, "trusted_epoch": epoch }))
    });
    Ok(json!({
        "epoch": status.committee.epoch().0,
        "suspended": suspended.collect::<Vec<_>>(),
        "accounts": accounts.collect::<BTreeMap<_, _>>(),
        "neighbours": neighbours.collect::<BTreeMap<_, _>>(),
    }))
}
