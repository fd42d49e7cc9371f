//! What a line looks like.

use tracing::Dispatch;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::format::debug_fn;

use crate::cli::args::LogFormat;
use crate::cli::output::one_line;

#[derive(Clone, Copy)]
pub struct Style {
    pub format: LogFormat,
    pub color: bool,
}

impl Style {
    pub fn dispatch<W>(self, filter: EnvFilter, writer: W) -> Dispatch
    where
        W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
    {
        // Its own errors would go straight to standard error, which may be blocked or closed.
        let builder = tracing_subscriber::fmt().log_internal_errors(false);
        let builder = builder.with_env_filter(filter).with_writer(writer);
        match self.format {
            LogFormat::Json => builder.json().flatten_event(true).with_span_list(false).into(),
            LogFormat::Text => {
                let fields = debug_fn(|line, field, value| {
                    let value = one_line(&format!("{value:?}"));
                    match field.name() {
                        "message" => write!(line, "{value}"),
                        "event" => write!(line, "event={}", value.trim_matches('"')),
                        name => write!(line, "{name}={value}"),
                    }
                });
                let builder = builder.with_ansi(self.color).with_target(false);
                builder.fmt_fields(fields.delimited(" ")).into()
            }
        }
    }
}
