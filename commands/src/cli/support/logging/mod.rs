//! The log of a node or a signer: text or JSON on standard error, written by a thread of its own.

mod format;
mod queue;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, panic, thread};

use tracing::level_filters::LevelFilter;
use tracing::{dispatcher, error, warn};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Registry, reload};

use self::format::Style;
use self::queue::Queue;

pub use self::format::LogFormat;

/// It matches every crate whose name starts so, and leaves all others silent.
const DEFAULT_FILTER: &str = "rota=info";

/// How long a stuck reader of the log can delay the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Log {
    /// Changes the level, once the log is installed.
    pub filter: Option<reload::Handle<EnvFilter, Registry>>,
    queue: Arc<Queue>,
    /// Disconnects when the writing thread ends.
    writing: mpsc::Receiver<()>,
}

impl Log {
    /// Sends the whole process's events and panics to standard error.
    pub fn install(format: LogFormat) -> Self {
        let no_color = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let style = Style { format, color: io::stderr().is_terminal() && !no_color };
        let mut log = Self::start(style, io::stderr());

        let wanted = env::var("RUST_LOG").ok().filter(|filter| !filter.trim().is_empty());
        let (filter, fault) = match wanted.map(EnvFilter::try_new).transpose() {
            Ok(filter) => (filter, None),
            Err(fault) => (None, Some(fault)),
        };
        let filter = filter.unwrap_or_else(|| EnvFilter::new(DEFAULT_FILTER));
        let (filter, handle) = reload::Layer::new(filter);
        log.filter = Some(handle);
        style.dispatch(filter, log.queue.clone()).init();
        if let Some(fault) = fault {
            warn!(event = "config_warning", "RUST_LOG is ignored: {fault}");
        }
        panic::set_hook(Box::new(|panic| error!(event = "panic", "{panic}")));
        log
    }

    fn start<W: Send + Sync + 'static>(style: Style, sink: W) -> Self
    where
        for<'a> &'a W: Write,
    {
        let (queue, sink) = (Arc::<Queue>::default(), Arc::new(sink));
        // The thread's own lines go past the queue, which may be full, and past RUST_LOG.
        let filter = EnvFilter::default().add_directive(LevelFilter::WARN.into());
        let direct = style.dispatch(filter, sink.clone());
        let (alive, writing) = mpsc::channel();
        let lines = queue.clone();
        thread::spawn(move || {
            dispatcher::with_default(&direct, || lines.drain_into(&*sink));
            drop(alive);
        });
        Self { filter: None, queue, writing }
    }

    /// Writes what is queued, and then the cause of the exit if that is a failure.
    pub fn finish(self, failure: Option<String>) {
        self.queue.close(failure);
        let _ = self.writing.recv_timeout(FLUSH_TIMEOUT);
    }
}
