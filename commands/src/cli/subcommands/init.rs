//! `rota init`.

use std::path::{self, Path, PathBuf};

use crate::cli::support::failure::{Attempt, Failure, Result};
use crate::cli::support::{home, output};
use crate::config::{
    NODE_FILE, NodeEditor, listen_for, peer_entry, read_committee, validator_entry,
};
use crate::{Committee, CommitteeSpec, SecretKey, Shard, Signer, Validator, Weight};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7000";

#[derive(clap::Args)]
pub struct Args {
    /// The directory for its key, node.toml and data
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// What logs and status call it [default: as in its other shards, or the name of DIR]
    #[arg(long)]
    name: Option<String>,
    /// Where its peers reach it over UDP [default: as in its other shards, or 127.0.0.1:7000]
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// Its share of the votes and of the turns as leader
    #[arg(long, default_value_t = 1)]
    weight: u64,
    /// Where the committee file will be [default: DIR/committee.toml, or committee-N.toml]
    #[arg(long, value_name = "FILE")]
    committee: Option<PathBuf>,
    /// The shard that it serves, which is added if the home exists [default: 0]
    #[arg(long, value_name = "N")]
    shard: Option<u32>,
    /// Set up a follower, and print the entry with which its peers admit it
    #[arg(long, conflicts_with = "weight")]
    follow: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let absolute = |path: &Path| path::absolute(path).to(format!("find {}", path.display()));
    let home = absolute(&args.home)?;
    let is_addition = args.shard.is_some() && home.join(NODE_FILE).exists();
    let editor = is_addition.then(|| NodeEditor::open(&home)).transpose()?;
    // A committee file may not have been written yet.
    let listed = editor.iter().flat_map(|editor| &editor.committees);
    let served: Vec<_> = listed.filter_map(|file| read_committee(file).ok()).collect();

    let key = editor.as_ref().map(|editor| editor.key);
    let mut known = served.iter().flat_map(|committee| &committee.spec().validators);
    let (name, address) = match known.find(|one| Some(one.key) == key) {
        Some(entry) => (entry.name.clone(), entry.address.clone()),
        None => {
            let name = home.file_name().map_or("node".into(), |name| name.to_string_lossy().into());
            (name, DEFAULT_ADDRESS.into())
        }
    };
    let mut validator = Validator {
        name: args.name.clone().unwrap_or(name),
        // A stand-in, so that the rest can be checked before anything is written.
        key: SecretKey::from_seed([0; 32]).public_key(),
        address: args.address.clone().unwrap_or(address),
        weight: Weight(args.weight),
    };
    let alone = Committee::new(CommitteeSpec::new("init", vec![validator.clone()]))?;
    let listen = args.follow.then(|| listen_for(&validator.address, &alone));

    let shard = Shard(args.shard.unwrap_or(0));
    let usual = home::committee_file(shard).into();
    let committee = args.committee.as_deref().map_or(Ok(usual), absolute)?;
    let file = home.join(&committee);
    let committee = committee.to_str().ok_or_else(|| Failure::NotText(committee.clone()))?;
    let found = read_committee(&file).map_or(shard, |committee| committee.spec().shard);
    if found != shard {
        return Err(Failure::OtherShard { file, found, wanted: shard });
    }

    validator.key = match editor {
        None => home::create(
            &args.home,
            &[(shard, committee.into())],
            home::Listening::Private(listen),
        )?,
        // A home that was put together from copies of its files has no mark of its shards (S6).
        Some(_) if served.iter().any(|one| one.spec().shard == shard) => {
            return Err(Failure::ShardKnown(shard));
        }
        Some(editor) if editor.committees.contains(&file) => return Err(Failure::Listed(file)),
        Some(editor) => {
            let key = editor.key;
            home::create_record(&args.home, shard)?;
            editor.add_committee(committee)?;
            key
        }
    };

    if args.json {
        let Validator { name, key, address, weight } = &validator;
        return output::print_json(&serde_json::json!({
            "name": name, "key": key.to_string(), "address": address, "weight": weight.0,
        }));
    }
    // Only the entry goes to standard output, so that entries can be appended to one file.
    if args.follow {
        output::print(peer_entry(&validator))?;
        output::note(format_args!(
            "Add this entry to the node.toml of each validator, and send each SIGHUP. \
             Copy their committee file to {}. Then: rota run --home {}",
            args.home.join(committee).display(),
            args.home.display()
        ));
        output::note("To make it a validator later, put the same lines under [[validator]].");
        return Ok(());
    }
    output::print(validator_entry(&validator))?;
    output::note(format_args!(
        "Put lines such as network = \"mine\" and shard = {shard}, then this entry and those of the \
         other validators, in {}. Give every validator the same file. Then: rota check --home {}",
        args.home.join(committee).display(),
        args.home.display()
    ));
    Ok(())
}
