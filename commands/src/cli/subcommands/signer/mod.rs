//! `rota signer`: holds a validator's key in a process of its own.

use crate::cli::support::failure::Failure;

pub const EXAMPLES: &str = "Examples:
  rota signer";

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args) -> Result<(), Failure> {
    todo!()
}
