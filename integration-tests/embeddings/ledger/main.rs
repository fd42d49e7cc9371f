//! A ledger whose accounts are split over three shards.
//!
//! A transfer to another shard is debited and put in an outbox, to which the state's root commits.
//! The other shard credits it on a proof that this root was certified. Read `state.rs` for the
//! rules, `application.rs` for their tie to Rota, and `relay.rs` for how proofs travel.
//!
//! `ledger init HOME SHARD...` makes a validator and prints its key. `ledger run HOME GENESIS
//! IP:PORT SHARD...` runs it, and answers each line of standard input (see `console.rs`) with a
//! line of JSON. The directory `GENESIS` holds the first committees, `committee-0.toml` to
//! `committee-2.toml`, and `genesis.json`: `{"governor": KEY, "balances": {KEY: AMOUNT}}`.

mod application;
mod console;
mod merkle;
mod relay;
mod service;
mod state;
mod transaction;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{env, fs, io};

use rota::{BoxError, DataDir, Host, Shard, Signer, config};
use serde_json::json;

use application::Ledger;
use relay::Relay;
use service::Service;
use state::{Genesis, State};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let args: Vec<String> = env::args().skip(1).collect();
    let parse = |shards: &[&str]| -> Result<Vec<_>, _> {
        shards.iter().map(|shard| shard.parse().map(Shard)).collect()
    };
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["init", home, ref shards @ ..] => init(home.as_ref(), &parse(shards)?),
        ["run", home, genesis, listen, ref shards @ ..] => {
            run(home.as_ref(), &read_genesis(genesis.as_ref())?, listen, &parse(shards)?).await
        }
        _ => Err("usage: init HOME SHARD... | run HOME GENESIS IP:PORT SHARD...".into()),
    }
}

fn init(home: &Path, shards: &[Shard]) -> Result<(), BoxError> {
    fs::create_dir_all(home)?;
    let key = config::create_key(home.join("node.key"))?;
    shards.iter().try_for_each(|shard| DataDir::create(home.join(format!("shard-{shard}"))))?;
    println!("{}", key.public_key());
    Ok(())
}

async fn run(
    home: &Path,
    genesis: &Genesis,
    listen: &str,
    shards: &[Shard],
) -> Result<(), BoxError> {
    let host = Host::bind(listen.parse()?, Arc::new(config::read_key(home.join("node.key"))?))?;
    let mut services = BTreeMap::new();
    for &shard in shards {
        let committee = genesis.committees.get(shard.0 as usize).ok_or("shards go from 0 to 2")?;
        let data = DataDir::open(home.join(format!("shard-{shard}")))?;
        let ledger = Ledger::new(State::new(genesis, committee));
        let node = host.add_shard(committee.clone(), data, ledger.clone()).await?;
        services.insert(shard, Service { node, ledger });
    }
    let messenger = host.messenger();
    let relay = Arc::new(Relay { messenger, services, mischief: Default::default() });
    tokio::spawn(relay.clone().ask());
    tokio::spawn(relay.clone().listen());

    // This blocks only the main thread. All else runs on the runtime's workers.
    for line in io::stdin().lines() {
        let answer = console::obey(&relay, &line?).await;
        println!("{}", answer.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(host.shutdown().await?)
}

fn read_genesis(dir: &Path) -> Result<Genesis, BoxError> {
    #[derive(serde::Deserialize)]
    struct File {
        governor: String,
        balances: BTreeMap<String, u64>,
    }
    let file: File = serde_json::from_slice(&fs::read(dir.join("genesis.json"))?)?;
    let total = file.balances.values().try_fold(0, |sum, one| one.checked_add(sum));
    total.ok_or("the balances add up to more than 64 bits hold")?;
    let balances =
        file.balances.iter().map(|(key, balance)| key.parse().map(|key| (key, *balance)));
    let mut committees = Vec::new();
    for shard in transaction::SHARDS {
        let committee = config::read_committee(dir.join(format!("committee-{shard}.toml")))?;
        if (committee.spec().shard, committee.epoch().0) != (shard, 0) {
            return Err(format!("committee-{shard}.toml is not epoch 0 of shard {shard}").into());
        }
        committees.push(committee);
    }
    let (governor, balances) = (file.governor.parse()?, balances.collect::<Result<_, _>>()?);
    Ok(Genesis { committees, governor, balances })
}
