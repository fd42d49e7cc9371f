//! Reading and changing the log's filter.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use crate::http::monitor::LogLevel;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::request::bad;

const MAX_FILTER_BYTES: usize = 1024;

pub(super) async fn get(State(api): State<Arc<Api>>) -> Result<Json<LogLevel>, ApiError> {
    let handle = api.process.log_filter.as_ref();
    let filter = handle.and_then(|handle| handle.with_current(ToString::to_string).ok());
    Ok(Json(LogLevel { filter: filter.ok_or(ApiError::NoRoute)? }))
}

pub(super) async fn put(
    State(api): State<Arc<Api>>,
    request: Request,
) -> Result<Json<LogLevel>, ApiError> {
    let handle = api.process.log_filter.as_ref().ok_or(ApiError::NoRoute)?;
    let (body, _share) = api.bodies.read(request.into_body()).await?;
    if body.len() > MAX_FILTER_BYTES {
        return Err(ApiError::BodyTooLarge(MAX_FILTER_BYTES));
    }
    let wanted = parse(&String::from_utf8_lossy(&body))?;
    let filter = wanted.to_string();
    // Before the change, so that a log which falls silent says why.
    tracing::warn!(event = "log_level_changed", filter, "the log level is now {filter}");
    handle.reload(wanted).map_err(|_| ApiError::NoRoute)?;
    Ok(Json(LogLevel { filter }))
}

/// A bare level is for Rota's own lines. Any other bare word is most likely a misspelt level,
/// which `RUST_LOG` would take for a module, and so silence the log.
fn parse(text: &str) -> Result<EnvFilter, ApiError> {
    let directive = |part: &str| match part.trim() {
        part if part.contains('=') => Ok(part.to_owned()),
        level if !level.is_empty() && level.parse::<LevelFilter>().is_ok() => {
            Ok(format!("rota={level}"))
        }
        other => Err(bad(format!(
            "{other:?} is neither a level (error, warn, info, debug, trace) nor module=level"
        ))),
    };
    let directives = text.split(',').map(directive).collect::<Result<Vec<_>, _>>()?;
    let filter = EnvFilter::builder().with_regex(false).parse(directives.join(","));
    filter.map_err(|error| bad(error.to_string()))
}
