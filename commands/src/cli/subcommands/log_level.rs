//! `rota log-level`.

use std::path::PathBuf;

use ureq::http::Method;

use crate::cli::support::client::Client;
use crate::cli::support::failure::Result;
use crate::cli::support::{home, output};
use crate::config::NodeConfig;
use crate::http::monitor::LogLevel;

pub const EXAMPLES: &str = "Examples:
  rota log-level --home net/node0
  rota log-level --home net/node0 debug
  rota log-level --home net/node0 warn,rota_transport=debug";

#[derive(clap::Args)]
pub struct Args {
    /// The directory that holds its node.toml
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// error, warn, info, debug or trace, and any number of module=level, with commas between
    filter: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let config = NodeConfig::load(&args.home)?;
    // Any shard that still runs can show that this is the right process.
    let greetings = config.shards.values().map(|shard| home::connect(&config, shard));
    greetings.reduce(Result::or).transpose()?;
    let client = Client::new(config.http.listen, config.http.token.clone());
    let level: LogLevel = match &args.filter {
        Some(filter) => client.ask(Method::PUT, "log-level", filter.as_bytes())?,
        None => client.ask(Method::GET, "log-level", &[])?,
    };
    if args.json {
        output::print_json(&level)
    } else {
        output::print(output::one_line(&level.filter))
    }
}
