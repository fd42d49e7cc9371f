//! The `rota` command. It lives here so that the process tests can build the very same binary.

mod args;
mod subcommands;
mod support;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::args::{Args, Command};
use self::subcommands::{
    backup, bench, check, committee, completions, demo, init, inspect, log_level, proof, restore,
    run, signer, simulate, status, testnet,
};
use self::support::output;

/// Runs the command line of this process. It installs the log subscriber and handles signals.
pub fn main() -> ExitCode {
    let outcome = match Args::parse().command {
        // It reports its own failure, through its log.
        Command::Run(args) => return run::run(&args),
        Command::Signer(args) => signer::run(&args),
        Command::Demo => demo::run(),
        Command::Bench(args) => bench::run(&args),
        Command::Testnet(args) => testnet::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Committee(command) => committee::run(&command),
        Command::Backup(args) => backup::run(&args),
        Command::Restore(args) => restore::run(&args),
        Command::Proof(command) => proof::run(&command),
        Command::Status(args) => status::run(&args),
        Command::Inspect(command) => inspect::run(&command),
        Command::LogLevel(args) => log_level::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Completions { shell } => completions::run(shell, Args::command()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output::note(format_args!("error: {failure}"));
            ExitCode::FAILURE
        }
    }
}
