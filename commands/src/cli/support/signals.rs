//! Being asked to stop.

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::failure::{Attempt, Result};

/// Catches SIGTERM and Ctrl-C from now on. The future gives the name of the first that came.
pub fn catch(runtime: &Runtime) -> Result<impl Future<Output = &'static str> + use<>> {
    let _context = runtime.enter();
    let mut terminate = signal(SignalKind::terminate()).to("catch SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).to("catch SIGINT")?;
    // By default it kills without a word. Once caught, the write fails and its error is logged.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ)).to("catch SIGXFSZ")?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}
