//! `rota testnet`.

use std::path::PathBuf;

use clap::value_parser;
use serde_json::json;

use crate::cli::support::failure::Result;
use crate::cli::support::testnet::{Layout, Member, write_shards};
use crate::cli::support::{home, output};
use crate::{MAX_SHARDS, MAX_VALIDATORS};

#[derive(clap::Args)]
pub struct Args {
    /// How many validators
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_VALIDATORS as i64))]
    validators: u16,
    /// Where to write committee.toml and the homes node0, node1 and so on
    #[arg(long)]
    dir: PathBuf,
    /// Node i uses this port plus i on 127.0.0.1: UDP for peers, TCP for HTTP
    #[arg(long, value_name = "PORT", default_value_t = 7000)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    base_port: u16,
    /// How many shards. Shard N from 1 has the file committee-N.toml
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_SHARDS as i64))]
    shards: u16,
    /// How many validators serve each shard. With as many as --validators, all serve all
    /// [default: 4, or as many more as make neighbouring shards overlap]
    #[arg(long, value_name = "N")]
    shard_size: Option<u16>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let layout = Layout::new(args.validators, args.shards, args.shard_size)?;
    let members = write_shards(&args.dir, layout, args.base_port)?;
    let path = |shard| args.dir.join(home::committee_file(shard)).display().to_string();
    let files: Vec<_> = layout.shards().map(path).collect();
    if args.json {
        let member = |Member { name, home, address }: &Member| json!({ "name": name, "home": home.display().to_string(), "address": address });
        let validators: Vec<_> = members.iter().map(member).collect();
        return output::print_json(&json!({ "committees": files, "validators": validators }));
    }
    output::print(format_args!("Wrote {}. Start each validator with:", files.join(", ")))?;
    output::print(output::table(members.iter().map(|Member { home, address, .. }| {
        [format!("  rota run --home {}", home.display()), format!("# http://{address}")]
    })))
}
