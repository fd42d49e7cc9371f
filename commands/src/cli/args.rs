//! The command line.

use std::path::PathBuf;

use crate::{MAX_SHARDS, MAX_VALIDATORS};
use clap::{Parser, Subcommand, ValueEnum, value_parser};

/// Byzantine fault tolerant consensus that suspends leaders who miss their turns
#[derive(Parser)]
#[command(name = "rota", version)]
#[command(after_help = "Examples:
  rota demo
  rota testnet --validators 1 --dir net && rota run --home net/node0")]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run four validators under load, kill one, and watch it be suspended and resumed
    #[command(after_help = "Examples:
  rota demo
  TMPDIR=/var/tmp rota demo    # keep its files on another disk while it runs")]
    Demo,

    /// Measure a committee's rate, latency and cost, with or without dead validators
    #[command(after_help = crate::cli::bench::EXAMPLES)]
    Bench(crate::cli::bench::Args),

    /// Write the files of a committee that runs on this machine
    #[command(after_help = "Examples:
  rota testnet --validators 4 --dir net --base-port 7000
  rota run --home net/node0    # and likewise node1 to node3
  rota testnet --validators 6 --shards 3 --dir sharded")]
    Testnet(Testnet),

    /// Make one validator's key, config and voting record, and print its committee entry
    #[command(after_help = "Examples:
  rota init --home /var/lib/rota --name lisbon --address 192.0.2.1:7000
  rota init --home watcher --follow --address 192.0.2.9:7000
  rota init --home solo > entry.toml
  (echo 'network = \"mine\"'; cat entry.toml) > solo/committee.toml
  rota init --home solo --shard 1    # one more shard for a home that exists")]
    Init(Init),

    /// Run a validator or a follower until SIGTERM or Ctrl-C
    #[command(after_help = "Examples:
  rota run --home net/node0
  rota run --home net/node0 --log-format json 2> node0.log
  RUST_LOG=rota=debug rota run --home net/node0")]
    Run(Run),

    /// Check a validator's config files and key, and print the settings in effect
    #[command(after_help = "Examples:
  rota check --home net/node0
  rota check --home net/node0 --json | jq .tolerates")]
    Check(Report),

    /// Show a running validator's view of its committee
    #[command(after_help = "Examples:
  rota status --home net/node0
  rota status --home net/node0 --watch
  rota status --home net/node0 --json | jq .height")]
    Status(crate::cli::status::Args),

    /// Change the committee while the chain runs
    #[command(subcommand, after_help = crate::cli::committee::EXAMPLES)]
    Committee(crate::cli::committee::Command),

    /// Verify that a block was committed, or that a result was certified
    #[command(subcommand, after_help = crate::cli::proof::EXAMPLES)]
    Proof(crate::cli::proof::Command),

    /// Show or check the chain of a running or a stopped validator
    #[command(subcommand, after_help = crate::cli::inspect::EXAMPLES)]
    Inspect(crate::cli::inspect::Command),

    /// Show or change what a running validator logs, until it restarts
    #[command(after_help = crate::cli::log_level::EXAMPLES)]
    LogLevel(crate::cli::log_level::Args),

    /// Say what a committee file's settings would do, given a delay and some outages
    #[command(after_help = crate::cli::simulate::EXAMPLES)]
    Simulate(crate::cli::simulate::Args),

    /// Print the script with which a shell completes these commands
    #[command(after_help = "Examples:
  rota completions bash > ~/.local/share/bash-completion/completions/rota
  rota completions zsh > \"${fpath[1]}/_rota\"
  rota completions fish > ~/.config/fish/completions/rota.fish")]
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
pub struct Testnet {
    /// How many validators
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_VALIDATORS as i64))]
    pub validators: u16,
    /// Where to write committee.toml and the homes node0, node1 and so on
    #[arg(long)]
    pub dir: PathBuf,
    /// Node i uses this port plus i on 127.0.0.1: UDP for peers, TCP for HTTP
    #[arg(long, value_name = "PORT", default_value_t = 7000)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub base_port: u16,
    /// How many shards. Shard N from 1 has the file committee-N.toml
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_SHARDS as i64))]
    pub shards: u16,
    /// How many validators serve each shard. With as many as --validators, all serve all
    /// [default: 4, or as many more as make neighbouring shards overlap]
    #[arg(long, value_name = "N")]
    pub shard_size: Option<u16>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Init {
    /// The directory for its key, node.toml and data
    #[arg(long, value_name = "DIR")]
    pub home: PathBuf,
    /// What logs and status call it [default: as in its other shards, or the name of DIR]
    #[arg(long)]
    pub name: Option<String>,
    /// Where its peers reach it over UDP [default: as in its other shards, or 127.0.0.1:7000]
    #[arg(long, value_name = "HOST:PORT")]
    pub address: Option<String>,
    /// Its share of the votes and of the turns as leader
    #[arg(long, default_value_t = 1)]
    pub weight: u64,
    /// Where the committee file will be [default: DIR/committee.toml, or committee-N.toml]
    #[arg(long, value_name = "FILE")]
    pub committee: Option<PathBuf>,
    /// The shard that it serves, which is added if the home exists [default: 0]
    #[arg(long, value_name = "N")]
    pub shard: Option<u32>,
    /// Set up a follower, and print the entry with which its peers admit it
    #[arg(long, conflicts_with = "weight")]
    pub follow: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Run {
    /// The directory that holds its node.toml
    #[arg(long, value_name = "DIR")]
    pub home: PathBuf,
    /// How to write the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// If the voting record is lost or old, sign without waiting until that is safe. Only for a
    /// committee that cannot move otherwise: the validator may sign twice
    #[arg(long)]
    pub sign_without_record: bool,
    /// Stop when standard input closes, so that a child does not outlive a killed parent
    #[arg(long, hide = true)]
    pub until_stdin_closes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Target {
    /// The directory that holds the node's node.toml
    #[arg(long, value_name = "DIR")]
    pub home: PathBuf,
    /// Which shard. Needed only on a node that serves several, if no committee file says
    #[arg(long, value_name = "N")]
    pub shard: Option<u32>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Report {
    /// The directory that holds its node.toml
    #[arg(long, value_name = "DIR")]
    pub home: PathBuf,
    /// Which shard. Needed only with --json on a node that serves several [default: all]
    #[arg(long, value_name = "N")]
    pub shard: Option<u32>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
