//! `rota run`.

mod descriptors;
mod disk_space;
mod keys;
mod reload;
mod repair;
mod shards;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::process::ExitCode;
use std::time::Duration;
use std::{io, thread};

use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tracing::{info, warn};

use self::descriptors::Descriptors;
use self::shards::{Opened, Shards};
use crate::PublicKey;
use crate::cli::support::failure::{Attempt, Failure, Result};
use crate::cli::support::logging::{Log, LogFormat};
use crate::cli::support::signals;
use crate::config::{DATA_DIR, HttpAccess, HttpConfig, NodeConfig, Token};
use crate::http::{self, Guard, HttpOptions, Setting};
use crate::library::data::make_private;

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
        // It serves all clients that are ready before it reads more, so their requests share a batch.
        .event_interval(1024)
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
    let (mut latest, mut stop, mut new_key) = (NodeConfig::load(&args.home)?, pin!(stop), None);
    while let Some(key) =
        serve_with_one_key(args, log, (&mut latest, new_key), (&mut stop, &mut hangup)).await?
    {
        info!(event = "key_rotated", %key, "the committee has the next key, so the node starts again under it");
        new_key = Some(key);
    }
    info!(event = "stopped", "stopped cleanly");
    Ok(())
}

/// Runs until it is told to stop, or until its next key has taken over in every shard, which it then
/// gives. That is the `new_key` of the next call, and `latest` is the last config that was read without a fault.
async fn serve_with_one_key(
    args: &Args,
    log: &Log,
    (latest, new_key): (&mut NodeConfig, Option<PublicKey>),
    (stop, hangup): (&mut Pin<&mut impl Future<Output = &str>>, &mut Signal),
) -> Result<Option<PublicKey>> {
    for warning in latest.warnings() {
        warn!(event = "config_warning", "{warning}");
    }
    // The operator's override was for the record as it was at the first start.
    let sign_without_record = args.sign_without_record && new_key.is_none();
    if sign_without_record {
        warn!(
            event = "config_warning",
            "with --sign-without-record this validator may sign twice: leave it out of the next start"
        );
    }
    let descriptors = Descriptors::claim(latest.shards.len())?;
    // Before the ports, so that a second node on this home is told what is really wrong.
    let opened = latest.shards.values().map(|shard| Opened::new(shard, &latest.options));
    let opened: Vec<_> = opened.collect::<Result<_>>()?;
    make_private(&args.home.join(DATA_DIR))?;
    latest.http.create_missing_token().map_err(Failure::NoToken)?;
    let config = latest.clone();
    let guard = guard(&config.http);
    let address = config.http.listen;
    let listener = listen(address).to(format!("listen for HTTP on TCP {address}"))?;
    let key = config.key_for(opened.iter().filter_map(Opened::owner).chain(new_key));
    if key.public_key != config.present_key.public_key {
        warn!(
            event = "config_warning",
            "this node runs under its next key: export its committee files again, and then make that \
             key the present one"
        );
    }
    let host = tokio::select! {
        biased;
        host = keys::bind(config.listen, key) => host?,
        cause = &mut *stop => {
            info!(event = "stopping", cause, "stopping");
            return Ok(None);
        }
    };
    let mut shards = Shards::new(host, key.public_key, sign_without_record, descriptors);
    shards.divide(&config);
    shards.expect_next_key(&config).await;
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
    let mut server = tokio::spawn(http::serve_within(setting, listener, nodes, options, closing));

    let scrub = tokio::spawn(repair::scrub(shards.readers.clone()));

    let outcome = loop {
        let rotated = shards.rotated();
        tokio::select! {
            cause = &mut *stop => {
                info!(event = "stopping", cause, "stopping");
                break Ok(None);
            }
            key = rotated => break Ok(Some(key)),
            ended = shards.next_ended() => {
                if let Err(failure) = shards.handle(ended).await {
                    break Err(failure);
                }
            }
            _ = hangup.recv() => {
                if let Some(reloaded) = reload::run(&args.home, &config, &mut shards).await {
                    *latest = reloaded;
                }
            }
        }
    };
    drop(close_http);
    scrub.abort();
    let closed = shards.host.shutdown().await;
    if tokio::time::timeout(HTTP_GRACE, &mut server).await.is_err() {
        server.abort();
        let _ = server.await;
    }
    let next_key = outcome?;
    closed?;
    Ok(next_key)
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
