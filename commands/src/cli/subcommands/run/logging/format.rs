//! What a line looks like.

use clap::ValueEnum;
use tracing::Dispatch;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry};

use crate::cli::support::output::one_line;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub format: LogFormat,
    pub color: bool,
}

impl Style {
    pub fn dispatch<W>(self, filter: impl Layer<Registry> + Send + Sync, writer: W) -> Dispatch
    where
        W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
    {
        // Its own errors would go straight to standard error, which may be blocked or closed.
        let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(writer);
        let filtered = Registry::default().with(filter);
        match self.format {
            LogFormat::Json => {
                filtered.with(lines.json().flatten_event(true).with_span_list(false)).into()
            }
            LogFormat::Text => {
                let fields = debug_fn(|line, field, value| {
                    let value = one_line(&format!("{value:?}"));
                    match field.name() {
                        "message" => write!(line, "{value}"),
                        "event" => write!(line, "event={}", value.trim_matches('"')),
                        name => write!(line, "{name}={value}"),
                    }
                });
                let lines = lines.with_ansi(self.color).with_target(false);
                filtered.with(lines.fmt_fields(fields.delimited(" "))).into()
            }
        }
    }
}
