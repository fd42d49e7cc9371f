//! `rota run`.

mod descriptors;
mod disk_space;
mod logging;
mod repair;
mod shards;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing::{info, warn};

use self::descriptors::Descriptors;
use self::logging::{Log, LogFormat};
use self::shards::{Opened, Shards};
use crate::cli::support::failure::{Attempt, Failure, Result};
use crate::cli::support::signals;
use crate::config::{DATA_DIR, HttpAccess, HttpConfig, NodeConfig, Token};
use crate::http::{self, Guard, HttpOptions, Setting};
use crate::library::data::make_private;
use crate::{Host, Signer};

/// More than the connections that are served, so that all of them can arrive at once.
const HTTP_BACKLOG: u32 = 1024;
/// How long the answers to open requests get to leave, once the node has stopped.
const HTTP_GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The directory that holds its node.toml
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// How to write the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// If the voting record is lost or old, sign without waiting until that is safe. Only for a
    /// committee that cannot move otherwise: the validator may sign twice
    #[arg(long)]
    sign_without_record: bool,
    /// Stop when standard input closes, so that a child does not outlive a killed parent
    #[arg(long, hide = true)]
    until_stdin_closes: bool,
}

pub fn run(args: &Args) -> ExitCode {
    let log = Log::install(args.log_format);
    let failure = run_node(args, &log).err().map(|failure| failure.to_string());
    let code = if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
    log.finish(failure);
    code
}

fn run_node(args: &Args, log: &Log) -> Result {
    // The other half is for the threads that write and apply. On a small machine that leaves one
    // worker, which spares every message a hop between threads.
    let workers = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()
        .to("start the runtime")?;
    // First of all, so that a signal during a slow start also ends in a clean stop.
    let signal = signals::catch(&runtime)?;
    let stop = async {
        tokio::select! {
            name = signal => name,
            () = stdin_closed(), if args.until_stdin_closes => "the end of standard input",
        }
    };
    let outcome = runtime.block_on(serve(args, log, stop));
    // Dropping it would wait for any lookup of a peer's name that hangs.
    runtime.shutdown_background();
    outcome
}

async fn serve(args: &Args, log: &Log, stop: impl Future<Output = &str>) -> Result {
    let mut hangup = signal(SignalKind::hangup()).to("catch SIGHUP")?;
    let mut config = NodeConfig::load(&args.home)?;
    for warning in config.warnings() {
        warn!(event = "config_warning", "{warning}");
    }
    if args.sign_without_record {
        warn!(
            event = "config_warning",
            "with --sign-without-record this validator may sign twice: leave it out of the next start"
        );
    }
    let descriptors = Descriptors::claim(config.shards.len())?;
    // Before the ports, so that a second node on this home is told what is really wrong.
    let opened = config.shards.values().map(|shard| Opened::new(shard, &config.options));
    let opened: Vec<_> = opened.collect::<Result<_>>()?;
    make_private(&args.home.join(DATA_DIR))?;
    config.http.create_missing_token().map_err(Failure::NoToken)?;
    let guard = guard(&config.http);
    let address = config.http.listen;
    let listener = listen(address).to(format!("listen for HTTP on TCP {address}"))?;
    let key = config.key.public_key();
    let host = Host::bind(config.listen, Arc::new(config.key))?;
    let mut shards = Shards::new(host, key, args.sign_without_record, descriptors);
    for shard in opened {
        if let Err(failure) = shards.start(shard).await {
            // The first failure is the one to tell.
            let _ = shards.host.shutdown().await;
            return Err(failure);
        }
    }
    info!(event = "listening", peers = %config.listen, http = %address, "listening");

    let options = HttpOptions {
        max_body_bytes: config.http.max_body_bytes,
        readers: shards.readers.clone(),
        process: http::monitor::Process {
            transport: Some(shards.host.transport().clone()),
            log_filter: log.filter.clone(),
        },
        ..HttpOptions::default()
    };
    let (close_http, closing) = oneshot::channel::<()>();
    let closing = async { closing.await.unwrap_or_default() };
    let (limits, full_disks) = (descriptors.http_limits(), shards.full_disks.clone());
    let setting = Setting { guard, limits, full_disks, home: Some(args.home.clone()) };
    let nodes = shards.host.nodes().clone();
    let server = tokio::spawn(http::serve_within(setting, listener, nodes, options, closing));

    tokio::spawn(repair::scrub(shards.readers.clone()));

    let mut stop = pin!(stop);
    let outcome = loop {
        tokio::select! {
            cause = &mut stop => {
                info!(event = "stopping", cause, "stopping");
                break Ok(());
            }
            ended = shards.next_ended() => {
                if let Err(failure) = shards.handle(ended).await {
                    break Err(failure);
                }
            }
            _ = hangup.recv() => shards.reload(&args.home).await,
        }
    };
    drop(close_http);
    let outcome = outcome.and(shards.host.shutdown().await.map_err(Into::into));
    let _ = tokio::time::timeout(HTTP_GRACE, server).await;
    outcome?;
    info!(event = "stopped", "stopped cleanly");
    Ok(())
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(HTTP_BACKLOG)
}

fn guard(config: &HttpConfig) -> Guard {
    let guard = Guard::new(config.token.as_ref().map(Token::reveal));
    match &config.access {
        HttpAccess::DefaultToken(file) => guard.for_default_token(file),
        _ => guard,
    }
}

async fn stdin_closed() {
    let (open, closed) = oneshot::channel::<()>();
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(open);
    });
    let _ = closed.await;
}
