//! `rota run`.

use std::io;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use rota::config::NodeConfig;
use rota::http::{self, HttpOptions};
use rota::kv::KvStore;
use rota::{DataDir, Host};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tracing::{info, warn};

use crate::failure::{Attempt, Result};
use crate::home::KV_DIR;
use crate::logging::Log;
use crate::{args, signals};

/// How long the answers to open requests get to leave, once the node has stopped.
const HTTP_GRACE: Duration = Duration::from_secs(1);

pub fn run(args: &args::Run) -> ExitCode {
    let log = Log::install(args.log_format);
    let failure = run_node(args).err().map(|failure| failure.to_string());
    let code = if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
    log.finish(failure);
    code
}

fn run_node(args: &args::Run) -> Result {
    let runtime = Runtime::new().to("start the runtime")?;
    // First of all, so that a signal during a slow start also ends in a clean stop.
    let signal = signals::catch(&runtime)?;
    let stop = async {
        tokio::select! {
            name = signal => name,
            () = stdin_closed(), if args.until_stdin_closes => "the end of standard input",
        }
    };
    let outcome = runtime.block_on(serve(args, stop));
    // Dropping it would wait for any lookup of a peer's name that hangs.
    runtime.shutdown_background();
    outcome
}

async fn serve(args: &args::Run, stop: impl Future<Output = &str>) -> Result {
    let config = NodeConfig::load(&args.home)?;
    for warning in config.warnings() {
        warn!(event = "config_warning", "{warning}");
    }
    // Before the ports, so that a second node on this home is told what is really wrong.
    let data = DataDir::open(&config.data)?;
    let application = KvStore::open(&config.data.join(KV_DIR))?;
    let address = config.http.listen;
    let listener =
        TcpListener::bind(address).await.to(format!("listen for HTTP on TCP {address}"))?;
    let host = Host::start((&config).into(), data, application).await?;
    info!(event = "listening", peers = %config.listen, http = %address, "listening");

    let options = HttpOptions {
        max_body_bytes: config.http.max_body_bytes,
        token: config.http.token.map(|token| token.reveal().into()),
    };
    let (close_http, closing) = oneshot::channel::<()>();
    let closing = async { closing.await.unwrap_or_default() };
    let server = tokio::spawn(http::serve(listener, host.node().clone(), options, closing));

    let outcome = tokio::select! {
        cause = stop => {
            info!(event = "stopping", cause, "stopping");
            Ok(())
        }
        outcome = host.node().stopped() => outcome,
    };
    drop(close_http);
    let outcome = outcome.and(host.shutdown().await);
    let _ = tokio::time::timeout(HTTP_GRACE, server).await;
    outcome?;
    info!(event = "stopped", "stopped cleanly");
    Ok(())
}

async fn stdin_closed() {
    let (open, closed) = oneshot::channel::<()>();
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(open);
    });
    let _ = closed.await;
}
