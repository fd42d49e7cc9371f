//! What a line looks like.

use std::fmt;

use clap::ValueEnum;
use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, MakeWriter};
use tracing_subscriber::layer::{Filter, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry};

use crate::cli::support::output::one_line;
use crate::http::count_storage_events;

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
    pub fn dispatch<W>(
        self,
        filter: impl Filter<Registry> + Send + Sync + 'static,
        writer: W,
    ) -> Dispatch
    where
        W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
    {
        // Its own errors would go straight to standard error, which may be blocked or closed.
        let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(writer);
        let lines = match self.format {
            LogFormat::Json => {
                let lines = lines.json().flatten_event(true).with_span_list(false);
                lines.with_current_span(false).map_event_format(WithUsualFields).boxed()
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
                lines.fmt_fields(fields.delimited(" ")).boxed()
            }
        };
        Registry::default().with(lines.with_filter(filter)).with(count_storage_events()).into()
    }
}

/// Gives a JSON line the `event` and the `message` that its author, such as another crate, left out.
struct WithUsualFields<F>(F);

impl<S, N, F> FormatEvent<S, N> for WithUsualFields<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = String::new();
        self.0.format_event(context, Writer::new(&mut line), event)?;
        writer.write_str(line.trim_end().strip_suffix('}').ok_or(fmt::Error)?)?;
        for (name, default) in [("event", "other"), ("message", "")] {
            if event.fields().all(|field| field.name() != name) {
                write!(writer, r#","{name}":"{default}""#)?;
            }
        }
        writer.write_str("}\n")
    }
}
