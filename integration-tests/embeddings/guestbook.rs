//! A replicated guestbook. Each line of standard input becomes an entry.

use std::path::Path;
use std::sync::Arc;

use rota::*;

/// Rota keeps the chain on disk and replays it into this at each start.
#[derive(Default)]
struct Guestbook {
    height: Height,
    entries: u64,
    root: Digest,
}

fn check(entry: Transaction<'_>) -> Result<(), String> {
    match entry.bytes.len() {
        1..=280 => Ok(()),
        length => Err(format!("an entry has 1 to 280 bytes, not {length}")),
    }
}

impl Application for Guestbook {
    fn last_applied(&self) -> (Height, Digest) {
        (self.height, self.root)
    }

    fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        let mut applied = Applied::default();
        for (place, entry) in block.transactions().enumerate() {
            // A faulty validator can skip the gate.
            if check(entry).is_ok() {
                self.entries += 1;
                self.root = Digest::of("guestbook", &(self.root, entry.bytes));
                applied.replies.insert(place, format!("entry {}", self.entries).into());
            }
        }
        (self.height, applied.root) = (block.summary.height, self.root);
        Ok(applied)
    }

    fn gate(&self) -> Option<Gate> {
        Some(Arc::new(check))
    }
}

/// Once in a validator's life. It prints the validator's part of `committee.toml`.
fn init(home: &Path, name: &str, address: &str) -> Result<(), BoxError> {
    std::fs::create_dir_all(home)?;
    let key = config::create_key(home.join("node.key"))?.public_key();
    DataDir::create(home.join("data"))?;
    let me = Validator { name: name.into(), key, address: address.into(), weight: Weight(1) };
    println!("{}", config::validator_entry(&me));
    Ok(())
}

async fn run(home: &Path, committee: &str, listen: &str) -> Result<(), BoxError> {
    let key = config::read_key(home.join("node.key"))?;
    let committee = config::read_committee(committee)?;
    let data = DataDir::open(home.join("data"))?;
    let host = Host::bind(listen.parse()?, Arc::new(key))?;
    let node = host.add_shard(committee, data, Guestbook::default()).await?;

    // This blocks only the main thread. The node runs on the runtime's workers.
    for line in std::io::stdin().lines() {
        match node.submit(Transactions::new([line?.as_bytes()])?).await {
            Ok(receipt) => println!("{}", str::from_utf8(&receipt.replies[&0])?),
            Err(SubmitError::Stopped) => break,
            Err(error) => println!("{error}"),
        }
    }
    Ok(host.shutdown().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["init", home, name, address] => init(home.as_ref(), name, address),
        ["run", home, committee, listen] => run(home.as_ref(), committee, listen).await,
        _ => Err("usage: init HOME NAME HOST:PORT | run HOME COMMITTEE IP:PORT".into()),
    }
}
