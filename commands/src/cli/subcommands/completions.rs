//! `rota completions`.

use clap_complete::Shell;

use crate::cli::support::failure::Result;
use crate::cli::support::output;

pub fn run(shell: Shell, mut command: clap::Command) -> Result {
    // Written straight to a closed pipe, it would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "rota", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())
}
