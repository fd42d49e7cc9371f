//! Which handler answers which request.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Router, middleware};

use super::body::Bodies;
use super::error::ApiError;
use super::guard::{self, Guard};
use super::{chain, committee, kv, monitor, proof, shard};
use crate::Nodes;
use crate::kv::KvReaders;

/// What the handlers share.
pub(super) struct Api {
    pub nodes: Nodes,
    pub readers: KvReaders,
    pub process: monitor::Process,
    pub bodies: Bodies,
    pub answer_time: Duration,
}

impl Api {
    /// Waits for the node, but not for ever.
    pub async fn in_time<T, E: Into<ApiError>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, ApiError> {
        let answer = tokio::time::timeout(self.answer_time, call).await;
        answer.map_err(|_| ApiError::Timeout(self.answer_time))?.map_err(Into::into)
    }
}

pub(super) fn router(api: Api, guard: Guard) -> Router {
    let entry = get(kv::get).put(kv::put).delete(kv::delete);
    Router::new()
        // So that an empty key is refused as one.
        .route("/v1/kv/", entry.clone())
        .route("/v1/kv/{*key}", entry)
        .route("/v1/transactions", post(chain::transactions))
        .route("/v1/blocks/{height}", get(chain::block))
        .route("/v1/proofs/{height}", get(proof::commit))
        .route("/v1/proofs/{height}/result", get(proof::result))
        .route("/v1/committee", get(committee::show))
        .route("/v1/committee/approvals", post(committee::approve))
        .route("/v1/status", get(chain::status))
        .route("/v1/shards", get(shard::list))
        .route("/health", get(chain::health))
        .merge(monitor::routes())
        .fallback(async || ApiError::NoRoute)
        .method_not_allowed_fallback(async || ApiError::Method)
        .layer(middleware::from_fn_with_state(guard, guard::protect))
        .with_state(Arc::new(api))
}

/// Gives every request the same error, and ends its connection.
pub(super) fn refusal(error: fn() -> ApiError) -> Router {
    Router::new().fallback(async move || ([("connection", "close")], error()))
}
