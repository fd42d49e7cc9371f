//! Which handler answers which request.

mod chain;
mod committee;
mod keys;
mod kv;
mod log_level;
mod metrics;
mod monitor;
mod proof;
mod reading;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};

use super::support::api::Api;
use super::support::error::ApiError;
use super::support::guard::{self, Guard};

pub(super) fn router(api: Api, guard: Guard) -> Router {
    let entry = get(kv::get).put(kv::put).delete(kv::delete);
    Router::new()
        // So that an empty key is refused as one.
        .route("/v1/kv/", entry.clone())
        .route("/v1/kv/{*key}", entry)
        .route("/v1/keys", get(keys::list))
        .route("/v1/transactions", post(chain::transactions))
        .route("/v1/blocks/{height}", get(chain::block))
        .route("/v1/proofs/{height}", get(proof::commit))
        .route("/v1/proofs/{height}/result", get(proof::result))
        .route("/v1/committee", get(committee::show))
        .route("/v1/committee/change", get(committee::change))
        .route("/v1/committee/approvals", post(committee::approve))
        .route("/v1/status", get(chain::status))
        .route("/v1/shards", get(chain::shards))
        .route("/health", get(chain::health))
        .route("/metrics", get(metrics::get))
        .route("/v1/history/{from}", get(monitor::history))
        .route("/v1/links", get(monitor::links))
        .route("/v1/log-level", get(log_level::get).put(log_level::put))
        .merge(reading::routes())
        .fallback(async || ApiError::NoRoute)
        .method_not_allowed_fallback(async || ApiError::Method)
        .layer(middleware::from_fn_with_state(guard, guard::protect))
        .with_state(Arc::new(api))
}

/// Gives every request the same error, and ends its connection.
pub(super) fn refusal(error: fn() -> ApiError) -> Router {
    Router::new().fallback(async move || ([("connection", "close")], error()))
}
