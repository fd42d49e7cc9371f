//! A ledger of gold and silver whose accounts are spread over shards that split and merge.
//!
//! Read `book.rs` for the rules, `crossing.rs` for all that crosses shards, `staking.rs` for fees,
//! weights and slashing, and `application.rs` for their tie to Rota. `ledger demo` shows it at work.
//!
//! `ledger init HOME` makes a validator and prints its key. `ledger run HOME GENESIS IP:PORT` runs
//! it, and answers each line of standard input (see `console.rs`) with a line of JSON. The directory
//! `GENESIS` is the same for all, addresses too. It holds
//! the first committees, `committee-0.toml` and so on, and `genesis.json`:
//! `{"governor": KEY, "balances": {KEY: [GOLD, SILVER]}}`.

mod application;
mod book;
mod console;
mod crossing;
mod demo;
mod staking;
mod store;
mod transaction;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs, io};

use rota::shards::{Genesis, Home, HostSetup, ShardHost};
use rota::{BoxError, Host, Signer, config};
use serde_json::json;

use application::Ledger;
use book::Opening;
use console::{Books, Console};

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::run(),
        ["init", home] => init(home.as_ref()).map(|key| println!("{key}")),
        ["run", home, genesis, listen] => run(home.as_ref(), genesis.as_ref(), listen),
        _ => Err("usage: ledger demo | init HOME | run HOME GENESIS IP:PORT".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn init(home: &Path) -> Result<rota::PublicKey, BoxError> {
    Home::create(home)?;
    Ok(config::create_key(home.join("node.key"))?.public_key())
}

#[tokio::main]
async fn run(home: &Path, genesis: &Path, listen: &str) -> Result<(), BoxError> {
    let (genesis, opening) = read_genesis(genesis)?;
    let key = Arc::new(config::read_key(home.join("node.key"))?);
    let intervals = genesis.committees().values().map(|it| it.spec().timing.snapshot_interval);
    let retain = intervals.max().map(|interval| 2 * interval);
    let mut setup = HostSetup::new(genesis, Home::open(home)?);
    setup.options.retain = retain;

    let (books, network) = (Books::default(), opening.committees[0].network.clone());
    let shelf = books.clone();
    let make = move |shard, dir: &Path| {
        let ledger =
            Ledger::open(redb::Database::create(dir.join("ledger.redb"))?, &opening, shard)?;
        shelf.lock().insert(shard, ledger.book.clone());
        Ok(ledger)
    };
    let host =
        ShardHost::start(Host::bind(listen.parse()?, key.clone())?, key, setup, make).await?;

    // This blocks only the main thread. All else runs on the runtime's workers.
    let console = Console { host, books, network };
    for line in io::stdin().lines() {
        let answer = console.obey(&line?).await;
        println!("{}", answer.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(console.host.shutdown().await?)
}

fn read_genesis(dir: &Path) -> Result<(Genesis, Opening), BoxError> {
    #[derive(serde::Deserialize)]
    struct File {
        governor: String,
        balances: BTreeMap<String, [u64; 2]>,
    }
    let path = dir.join("genesis.json");
    let named = |error: &dyn std::error::Error| format!("{}: {error}", path.display());
    let text = fs::read_to_string(&path).map_err(|error| named(&error))?;
    let file: File =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| named(&error))?;
    let total = file.balances.values().flatten().try_fold(0, |sum, one| one.checked_add(sum));
    total.ok_or("the balances add up to more than 64 bits hold")?;
    let balances =
        file.balances.iter().map(|(key, balances)| key.parse().map(|key| (key, *balances)));

    let files = (0..).map(|number| dir.join(format!("committee-{number}.toml")));
    let committees = files.take_while(|file| file.exists()).map(config::read_committee);
    let genesis = Genesis::new(committees.collect::<Result<Vec<_>, _>>()?)?;
    let opening = Opening {
        committees: genesis.committees().values().map(|it| it.spec().clone()).collect(),
        governor: file.governor.parse()?,
        balances: balances.collect::<Result<_, _>>()?,
    };
    Ok((genesis, opening))
}
