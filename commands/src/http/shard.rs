//! Which shard a request is for.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::Uri;
use axum::http::request::Parts;
use rota_engine::{Node, Shard};

use super::error::ApiError;
use super::json;
use super::request::bad;
use super::routes::Api;

/// The node of the shard that `?shard=N` names, or else the only one.
pub(super) struct Target(pub Node);

impl FromRequestParts<Arc<Api>> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, ApiError> {
        Ok(Self(api.nodes.get(named(&parts.uri)?)?))
    }
}

/// Refuses any other query, which would be taken for another shard or key than the user meant.
pub(super) fn named(uri: &Uri) -> Result<Option<Shard>, ApiError> {
    let Some(query) = uri.query() else { return Ok(None) };
    match query.strip_prefix("shard=").map(str::parse) {
        Some(Ok(number)) => Ok(Some(Shard(number))),
        _ => Err(bad("this path takes no query but ?shard=N; write a `?` in a key as %3F")),
    }
}

pub(super) async fn list(State(api): State<Arc<Api>>) -> Json<json::Shards> {
    Json(json::Shards { shards: api.nodes.all().keys().map(|shard| shard.0).collect() })
}
