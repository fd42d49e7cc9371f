//! The command line.

use clap::{Parser, Subcommand};

use super::subcommands::{
    backup, bench, committee, init, inspect, log_level, proof, restore, run, signer, simulate,
    status, testnet,
};
use super::support::node_args::NodeArgs;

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
    #[command(after_help = bench::EXAMPLES)]
    Bench(bench::Args),

    /// Write the files of a committee that runs on this machine
    #[command(after_help = "Examples:
  rota testnet --validators 4 --dir net --base-port 7000
  rota run --home net/node0    # and likewise node1 to node3
  rota testnet --validators 6 --shards 3 --dir sharded")]
    Testnet(testnet::Args),

    /// Make one validator's key, config and voting record, and print its committee entry
    #[command(after_help = "Examples:
  rota init --home /var/lib/rota --name lisbon --address 192.0.2.1:7000
  rota init --home watcher --follow --address 192.0.2.9:7000
  rota init --home solo > entry.toml
  (echo 'network = \"mine\"'; cat entry.toml) > solo/committee.toml
  rota init --home solo --shard 1    # one more shard for a home that exists")]
    Init(init::Args),

    /// Run a validator or a follower until SIGTERM or Ctrl-C
    #[command(after_help = "Examples:
  rota run --home net/node0
  rota run --home net/node0 --log-format json 2> node0.log
  RUST_LOG=rota=debug rota run --home net/node0")]
    Run(run::Args),

    /// Hold a validator's key in a process of its own, and refuse to sign twice
    #[command(after_help = signer::EXAMPLES)]
    Signer(signer::Args),

    /// Check a validator's config files, key and data, and print the settings in effect
    #[command(after_help = "Examples:
  rota check --home net/node0
  rota check --home net/node0 --json | jq .tolerates")]
    Check(NodeArgs),

    /// Show a running validator's view of its committee
    #[command(after_help = "Examples:
  rota status --home net/node0
  rota status --home net/node0 --watch
  rota status --home net/node0 --json | jq .height")]
    Status(status::Args),

    /// Change the committee while the chain runs
    #[command(subcommand, after_help = committee::EXAMPLES)]
    Committee(committee::Command),

    /// Write a checked copy of a running or a stopped node's key-value store
    #[command(after_help = backup::EXAMPLES)]
    Backup(backup::Args),

    /// Make a backup the first state of a new chain
    #[command(after_help = restore::EXAMPLES)]
    Restore(restore::Args),

    /// Verify that a block or a transaction was committed, or that a result was certified
    #[command(subcommand, after_help = proof::EXAMPLES)]
    Proof(proof::Command),

    /// Show or check the chain of a running or a stopped validator
    #[command(subcommand, after_help = inspect::EXAMPLES)]
    Inspect(inspect::Command),

    /// Show or change what a running validator logs, until it restarts
    #[command(after_help = log_level::EXAMPLES)]
    LogLevel(log_level::Args),

    /// Say what a committee file's settings would do, given a delay and some outages
    #[command(after_help = simulate::EXAMPLES)]
    Simulate(simulate::Args),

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

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_examples() {
        let mut commands = vec![Args::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Examples:") && help.contains(command.get_name()), "{command}");
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
