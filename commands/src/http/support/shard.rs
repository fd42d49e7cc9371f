//! Which shard a request is for.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use rota_engine::{Node, Shard};

use super::api::Api;
use super::error::ApiError;
use super::request::bad;

/// The node of the shard that `?shard=N` names, or else the only one.
pub struct ShardNode(pub Node);

impl FromRequestParts<Arc<Api>> for ShardNode {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, ApiError> {
        Ok(Self(api.nodes.get(named(&parts.uri)?)?))
    }
}

/// Refuses any other query, which would be taken for another shard or key than the user meant.
pub fn named(uri: &Uri) -> Result<Option<Shard>, ApiError> {
    let Some(query) = uri.query() else { return Ok(None) };
    match query.strip_prefix("shard=").map(str::parse) {
        Some(Ok(number)) => Ok(Some(Shard(number))),
        _ => Err(bad("this path takes no query but ?shard=N; write a `?` in a key as %3F")),
    }
}
