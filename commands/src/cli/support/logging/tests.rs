use std::io::{self, PipeReader, PipeWriter};
use std::thread;

use serde_json::Value;
use tracing::{dispatcher, info};
use tracing_subscriber::EnvFilter;

use super::{DEFAULT_FILTER, Log, LogFormat, Style};

/// All that `emit` logs to a pipe which nobody reads until it has returned.
fn logged(format: LogFormat, failure: Option<&str>, emit: impl FnOnce()) -> String {
    let (reader, writer): (PipeReader, PipeWriter) = io::pipe().unwrap();
    let style = Style { format, color: false };
    let log = Log::start::<PipeWriter>(style, writer);
    let dispatch = style.dispatch(EnvFilter::new(DEFAULT_FILTER), log.queue.clone());
    dispatcher::with_default(&dispatch, emit);
    let text = thread::spawn(|| io::read_to_string(reader).unwrap());
    log.finish(failure.map(String::from));
    text.join().unwrap()
}

#[test]
fn a_blocked_pipe_blocks_nobody_and_every_line_is_written_or_counted() {
    const LINES: u64 = 5000;
    let padding = "x".repeat(1000);
    let text = logged(LogFormat::Json, Some("the cause"), || {
        (0..LINES).for_each(|_| info!(event = "filler", padding));
    });
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let written = lines.iter().filter(|line| line["event"] == "filler").count() as u64;
    let notices = lines.iter().filter(|line| line["event"] == "log_lines_dropped");
    let dropped: u64 = notices.map(|line| line["lines"].as_u64().unwrap()).sum();
    assert!(dropped > 0);
    assert_eq!(written + dropped, LINES);
    let last = lines.last().unwrap();
    assert_eq!([&last["event"], &last["level"], &last["message"]], ["fatal", "ERROR", "the cause"]);
}

#[test]
fn text_cannot_forge_a_line_or_drive_the_terminal() {
    let text = "one\nINFO two\u{1b}[2J";
    for format in [LogFormat::Text, LogFormat::Json] {
        let log = logged(format, None, || info!(event = "test", shown = %text, text, "{text}"));
        assert_eq!(log.lines().count(), 1, "{log}");
        assert!(!log.contains('\u{1b}') && log.contains("two"), "{log}");
    }
}

#[test]
fn other_crates_are_silent_by_default() {
    let log = logged(LogFormat::Text, None, || {
        tracing::error!(target: "quinn", "theirs");
        tracing::debug!(target: "rota_engine", "detail");
        info!(target: "rota_engine", event = "ours", view = 7);
    });
    assert!(log.ends_with("INFO event=ours view=7\n") && log.lines().count() == 1, "{log}");
}

#[test]
fn every_json_line_has_the_documented_fields() {
    let log = logged(LogFormat::Json, Some("the cause"), || {
        info!(event = "bare", view = 7);
        info!("unnamed }}");
        tracing::info_span!("connection", id = 1).in_scope(|| info!(event = "whole", "text"));
    });
    let fields = |line| {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(line["timestamp"].is_string() && line["level"].is_string(), "{line}");
        assert!(!line.as_object().unwrap().values().any(Value::is_object), "{line}");
        ["event", "message"].map(|name| line[name].as_str().unwrap().to_owned())
    };
    assert_eq!(
        log.lines().map(fields).collect::<Vec<_>>(),
        [["bare", ""], ["other", "unnamed }"], ["whole", "text"], ["fatal", "the cause"]]
    );
}
