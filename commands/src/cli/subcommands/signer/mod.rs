//! `rota signer`: holds a validator's key in a process of its own.

mod approvals;
mod error;
mod file;
mod keeper;
mod record;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rota_transport::SignerServer;
use tokio::runtime::Builder;
use tracing::info;

use self::approvals::WithApprovals;
use self::error::SignerError;
use self::file::RecordFile;
use self::keeper::Keeper;
use crate::cli::support::failure::{Attempt, Result};
use crate::cli::support::logging::{Log, LogFormat};
use crate::cli::support::{output, signals};
use crate::config::{KEY_FILE, create_key, read_key};
use crate::{Committee, CommitteeSpec, PublicKey, Signer, Validator, Weight};

pub const EXAMPLES: &str = "Examples:
  rota signer init --home signer --network mainnet
  rota signer client-key node0/client.key
  rota signer run --home signer --listen 127.0.0.1:7100 --allow CLIENT_KEY";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start an empty record, make a key unless there is one, and print its public key
    #[command(after_help = "Examples:
  rota signer init --home signer --network mainnet")]
    Init {
        /// The directory for node.key and the record
        #[arg(long, value_name = "DIR")]
        home: PathBuf,
        /// The only network to sign for, as rota check names it: after a restore, with the backup's id
        #[arg(long, value_name = "NAME")]
        network: String,
    },
    /// Make the key by which a node is admitted unless there is one, and print its public key
    #[command(after_help = "Examples:
  rota signer client-key node0/client.key")]
    ClientKey {
        /// Where the node keeps it
        file: PathBuf,
    },
    /// Answer requests until SIGTERM or Ctrl-C
    #[command(after_help = "Examples:
  rota signer run --home signer --listen 127.0.0.1:7100 --allow CLIENT_KEY
  rota signer run --home signer --listen 127.0.0.1:7100 --allow CLIENT_KEY --sign-approvals")]
    Run {
        /// The directory that `init` was given
        #[arg(long, value_name = "DIR")]
        home: PathBuf,
        /// The UDP address to listen on
        #[arg(long, value_name = "IP:PORT")]
        listen: SocketAddr,
        /// The public key of a client to admit. Give it once for each
        #[arg(long, value_name = "KEY", required = true, value_parser = client_key)]
        allow: Vec<PublicKey>,
        /// Also sign for `rota committee approve`. Any admitted client can then approve any committee
        #[arg(long)]
        sign_approvals: bool,
    },
}

fn client_key(text: &str) -> Result<PublicKey, String> {
    let key = text.trim().parse::<PublicKey>().map_err(|error| error.to_string())?;
    key.is_strong().then_some(key).ok_or("it is not a key that `client-key` can print".into())
}

pub fn run(args: &Args) -> Result {
    match &args.command {
        Command::Init { home, network } => {
            let file = RecordFile::prepare(home)?;
            let key = public_key(&home.join(KEY_FILE))?;
            // A name that no committee can have would get every request refused.
            let (name, address) = ("signer".into(), "signer.invalid:1".into());
            let only = Validator { name, key, address, weight: Weight(1) };
            Committee::new(CommitteeSpec::new(network, vec![only]))?;
            file.write(&record::Record::new(key, network.clone()))?;
            output::print(key)
        }
        Command::ClientKey { file } => output::print(public_key(file)?),
        Command::Run { home, listen, allow, sign_approvals } => {
            let log = Log::install(LogFormat::Text);
            let outcome = serve(home, *listen, allow, *sign_approvals);
            log.finish(None);
            outcome
        }
    }
}

fn public_key(file: &Path) -> Result<PublicKey> {
    Ok(if file.exists() { read_key(file) } else { create_key(file) }?.public_key())
}

fn serve(home: &Path, listen: SocketAddr, clients: &[PublicKey], sign_approvals: bool) -> Result {
    let (file, record) = RecordFile::open(home)?;
    let key = read_key(home.join(KEY_FILE))?;
    if record.key != key.public_key() {
        return Err(SignerError::OtherKey(record.key).into());
    }

    let runtime = Builder::new_current_thread().enable_all().build().to("start the runtime")?;
    let stop = signals::catch(&runtime)?;
    runtime.block_on(async {
        let network = record.network.clone();
        let (keeper, failure) = Keeper::start(key.clone(), record, file).to("start a thread")?;
        let signer = WithApprovals { keeper, key: sign_approvals.then(|| key.clone()) };
        let server = SignerServer::bind(listen, &key, clients.iter().copied(), Arc::new(signer))
            .map_err(SignerError::Transport)?;
        let (address, key) = (server.local_addr(), key.public_key());
        info!(event = "signer_started", %address, %key, network, clients = clients.len());
        let outcome = tokio::select! {
            signal = stop => Ok(signal),
            error = failure => Err(error),
        };
        server.close().await;
        info!(event = "signer_stopped", signal = outcome?);
        Ok(())
    })
}
