//! `rota proof`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cli::support::failure::{Attempt, Failure, Result, SubcommandError};
use crate::cli::support::output;
use crate::config::read_committee;
use crate::{
    Committee, Fact, Header, Proof, ProofError, Proven, ProvenTransaction, Shard, TransactionProof,
    http,
};

/// Room for a thousand changes of the largest committee.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub const EXAMPLES: &str = "Examples:
  curl -f -o block.proof localhost:7000/v1/proofs/1
  rota proof verify block.proof --committee net/committee.toml
  curl -f -o result.proof localhost:7000/v1/proofs/1/result
  rota proof verify result.proof --committee net/committee.toml --json | jq .root
  curl -f -o tx.proof localhost:7000/v1/proofs/7/transactions/0
  rota proof verify tx.proof --committee net/committee.toml";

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
    let Shown { mut report, text, content, committee } = verify(&read(file)?, &trusted)
        .map_err(|cause| ProvesNothing { file: file.clone(), cause })?;
    let spec = committee.spec();
    if !json {
        let (network, shard, epoch) = (&spec.network, spec.shard, spec.epoch);
        return output::print(format!(
            "Verified: {text} ({network}, shard {shard}, epoch {epoch}).{content}"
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

fn verify(bytes: &[u8], trusted: &Committee) -> Result<Shown, Unproven> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Unproven::TooLarge);
    }
    // Without -f, curl saves an error as if it were the proof.
    if let Ok(failure) = serde_json::from_slice::<http::json::Failure>(bytes) {
        return Err(Unproven::SavedError(failure.error));
    }
    Ok(match Proof::from_bytes(bytes) {
        Err(ProofError::OtherKind) => TransactionProof::from_bytes(bytes)?.verify(trusted)?.into(),
        proof => proof?.verify(trusted)?.into(),
    })
}

/// What a proof shows, as JSON and in words.
struct Shown {
    report: Value,
    text: String,
    /// Lines that follow the verdict.
    content: String,
    committee: Committee,
}

impl From<Proven> for Shown {
    fn from(Proven { fact, committee }: Proven) -> Self {
        let (report, text) = match fact {
            Fact::Committed(header) => {
                let (height, id) = (header.height(), header.block().id);
                let text = format!("block {height}, with the id {id}, is committed");
                (block_report("commit", &header), text)
            }
            Fact::Certified(result) => {
                let (height, root) = (result.height.0, result.root.to_string());
                let report = json!({"kind": "result", "height": height, "root": root});
                (report, format!("after block {height}, the state's root is {root}"))
            }
        };
        Self { report, text, content: String::new(), committee }
    }
}

impl From<ProvenTransaction> for Shown {
    fn from(proven: ProvenTransaction) -> Self {
        let ProvenTransaction { header, place, kind, bytes, committee, .. } = proven;
        let (height, id, hex) = (header.height(), header.block().id, hex::encode(&bytes));
        let text = format!(
            "a transaction of kind {kind} and length {} is committed at place {place} of block \
             {height}, with the id {id}",
            bytes.len()
        );
        // Anyone may have written it, so nothing of it reaches a terminal unescaped.
        let content = format!("\nhex:  {hex}\ntext: {}", bytes.escape_ascii());
        let mut report = block_report("transaction", &header);
        report["place"] = json!(place);
        report["transaction_kind"] = json!(kind);
        report["transaction"] = json!(hex);
        Self { report, text, content, committee }
    }
}

fn block_report(kind: &str, header: &Header) -> Value {
    json!({"kind": kind, "height": header.height().0, "id": header.block().id.to_string(),
        "view": header.view.0, "timestamp": header.timestamp.0})
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::kv::KvStore;
    use crate::{
        CommitteeSpec, DataDir, Epoch, Host, SecretKey, Signer, Transactions, Validator, Weight,
    };

    #[tokio::test]
    async fn a_proved_transaction_is_shown_whole_and_escaped() {
        let (home, secret) =
            (tempfile::tempdir().unwrap(), Arc::new(SecretKey::from_seed([7; 32])));
        let host = Host::bind(([127, 0, 0, 1], 0).into(), secret.clone()).unwrap();
        let (key, address) = (secret.public_key(), host.transport().local_addr().to_string());
        let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
        let committee = Committee::new(CommitteeSpec::new("test", vec![only])).unwrap();
        DataDir::create(&home).unwrap();
        let (data, store) = (DataDir::open(&home), KvStore::open(&home.path().join("kv")));
        let node = host.add_shard(committee.clone(), data.unwrap(), store.unwrap()).await.unwrap();
        let submission = Transactions::new([&b"first"[..], b"a\n\x1b"]).unwrap();
        let height = node.submit(submission).await.unwrap().height;
        let proof = node.transaction_proof(height, 1, Epoch(0)).await.unwrap().unwrap();
        host.shutdown().await.unwrap();

        let mut bytes = proof.to_bytes();
        let Shown { report, text, content, .. } = verify(&bytes, &committee).unwrap();
        assert!(text.contains(&format!("place 1 of block {height}")), "{text}");
        assert_eq!(content, "\nhex:  610a1b\ntext: a\\n\\x1b");
        let fields = ["kind", "height", "place", "transaction_kind", "transaction"];
        let expected = json!(["transaction", height.0, 1, 0, "610a1b"]);
        assert_eq!(json!(fields.map(|field| &report[field])), expected);
        *bytes.last_mut().unwrap() ^= 1;
        assert!(verify(&bytes, &committee).is_err());
    }
}
