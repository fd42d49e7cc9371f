//! `rota proof`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli::support::failure::{Attempt, Failure, Result, SubcommandError};
use crate::cli::support::output;
use crate::config::read_committee;
use crate::{Fact, Proof, ProofError, Proven, Shard, http};

/// Room for a thousand changes of the largest committee.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub const EXAMPLES: &str = "Examples:
  curl -f -o block.proof localhost:7000/v1/proofs/1
  rota proof verify block.proof --committee net/committee.toml
  curl -f -o result.proof localhost:7000/v1/proofs/1/result
  rota proof verify result.proof --committee net/committee.toml --json | jq .root";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a proof against a committee that you trust. It needs no node
    #[command(after_help = EXAMPLES)]
    Verify {
        /// The proof, as /v1/proofs gives it
        file: PathBuf,
        /// The committee file of the proof's epoch, or of an earlier one
        #[arg(long, value_name = "FILE")]
        committee: PathBuf,
        /// Refuse a committee file of any other shard
        #[arg(long, value_name = "N")]
        shard: Option<u32>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, thiserror::Error)]
enum Unproven {
    #[error(transparent)]
    Proof(#[from] ProofError),
    #[error("it holds a node's error: {0}")]
    SavedError(String),
    #[error("it is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
}

#[derive(Debug, thiserror::Error)]
#[error("{} proves nothing: {cause}", .file.display())]
struct ProvesNothing {
    file: PathBuf,
    cause: Unproven,
}

impl SubcommandError for ProvesNothing {}

pub fn run(Command::Verify { file, committee, shard, json }: &Command) -> Result {
    let trusted = read_committee(committee)?;
    let found = trusted.spec().shard;
    if let Some(wanted) = shard.map(Shard).filter(|wanted| *wanted != found) {
        return Err(Failure::OtherShard { file: committee.clone(), found, wanted });
    }
    let proven = parse(&read(file)?).and_then(|proof| Ok(proof.verify(&trusted)?));
    let Proven { fact, committee } =
        proven.map_err(|cause| ProvesNothing { file: file.clone(), cause })?;
    let spec = committee.spec();
    let (mut report, text) = match fact {
        Fact::Committed(header) => {
            let (height, id) = (header.height().0, header.block().id.to_string());
            let (view, timestamp) = (header.view.0, header.timestamp.0);
            let report = json!({"kind": "commit", "height": height, "id": id, "view": view,
                "timestamp": timestamp});
            (report, format!("block {height}, with the id {id}, is committed"))
        }
        Fact::Certified(result) => {
            let (height, root) = (result.height.0, result.root.to_string());
            let report = json!({"kind": "result", "height": height, "root": root});
            (report, format!("after block {height}, the state's root is {root}"))
        }
    };
    if !json {
        let (network, shard, epoch) = (&spec.network, spec.shard, spec.epoch);
        return output::print(format!(
            "Verified: {text} ({network}, shard {shard}, epoch {epoch})."
        ));
    }
    report["network"] = json!(spec.network);
    report["shard"] = json!(spec.shard.0);
    report["epoch"] = json!(spec.epoch.0);
    report["committee_id"] = json!(committee.id().to_string());
    output::print_json(&report)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).to(format!("read {}", path.display()))
}

fn parse(bytes: &[u8]) -> Result<Proof, Unproven> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Unproven::TooLarge);
    }
    // Without -f, curl saves an error as if it were the proof.
    match serde_json::from_slice::<http::json::Failure>(bytes) {
        Ok(failure) => Err(Unproven::SavedError(failure.error)),
        Err(_) => Ok(Proof::from_bytes(bytes)?),
    }
}
