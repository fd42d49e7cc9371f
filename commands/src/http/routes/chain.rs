//! Opaque transactions, blocks, shards, status and health.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::Uri;
use rota_engine::Transactions;

use crate::http::json;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::request::{self, IDEMPOTENCY_KEY, bad};
use crate::http::support::shard::{ShardNode, named};

pub(super) async fn transactions(
    api: &Api,
    request: Request,
) -> Result<Json<json::Committed>, ApiError> {
    let node = api.nodes.shared(named(request.uri())?)?;
    // Ignoring it would let the client believe that a retry is safe.
    if request.headers().contains_key(IDEMPOTENCY_KEY) {
        return Err(bad("only writes to /v1/kv take an Idempotency-Key"));
    }
    api.full_disks.require_room(&node)?;
    let (body, _share) = api.bodies.read(request.into_body()).await?;
    let transactions = Transactions::from_borsh(body)
        .map_err(|error| bad(format!("the body must be a borsh Vec<Vec<u8>>, and is {error}")))?;
    let receipt = api.in_time(node.submit(transactions)).await?;
    Ok(Json(json::Committed { height: receipt.height.0 }))
}

pub(super) async fn block(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
    height: Result<Path<u64>, PathRejection>,
) -> Result<Json<json::Block>, ApiError> {
    let height = request::height(height)?;
    let block = api.in_time(node.block(height)).await?.ok_or(ApiError::NoBlock(height.0))?;
    let committee = node.committee_of(block.epoch).ok_or(ApiError::NoBlock(height.0))?;
    Ok(Json(json::Block::new(&block, &committee)))
}

pub(super) async fn status(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
) -> Result<Json<json::Status>, ApiError> {
    let status = api.in_time(api.status(&node)).await?;
    Ok(Json(json::Status::new(&status)))
}

/// Without a shard, it answers for all.
pub(super) async fn health(
    State(api): State<Arc<Api>>,
    uri: Uri,
) -> Result<Json<json::Health>, ApiError> {
    let (mut nodes, wanted) = (api.nodes.all(), named(&uri)?);
    nodes.retain(|shard, _| wanted.is_none_or(|wanted| wanted == *shard));
    let all_healthy = async {
        for node in nodes.values() {
            if !api.status(node).await?.healthy {
                return Ok(false);
            }
        }
        Ok::<_, ApiError>(!nodes.is_empty())
    };
    // It may be read without the token, so it does not say what failed.
    match api.in_time(all_healthy).await {
        Ok(true) => Ok(Json(json::Health { healthy: true })),
        _ => Err(ApiError::Unhealthy),
    }
}

pub(super) async fn shards(State(api): State<Arc<Api>>) -> Json<json::Shards> {
    Json(json::Shards { shards: api.nodes.all().keys().map(|shard| shard.0).collect() })
}
