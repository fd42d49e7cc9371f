//! Opaque transactions, blocks, status and health.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use rota_engine::{Height, Transactions};

use super::error::ApiError;
use super::json;
use super::request::{IDEMPOTENCY_KEY, bad};
use super::routes::Api;

pub(super) async fn transactions(
    State(api): State<Arc<Api>>,
    request: Request,
) -> Result<Json<json::Committed>, ApiError> {
    // Ignoring it would let the client believe that a retry is safe.
    if request.headers().contains_key(IDEMPOTENCY_KEY) {
        return Err(bad("only writes to /v1/kv take an Idempotency-Key"));
    }
    let (body, _share) = api.bodies.read(request.into_body()).await?;
    let transactions = Transactions::from_borsh(body)
        .map_err(|error| bad(format!("the body must be a borsh Vec<Vec<u8>>, and is {error}")))?;
    let receipt = api.in_time(api.node.submit(transactions)).await?;
    Ok(Json(json::Committed { height: receipt.height.0 }))
}

pub(super) async fn block(
    State(api): State<Arc<Api>>,
    height: Result<Path<u64>, PathRejection>,
) -> Result<Json<json::Block>, ApiError> {
    let Ok(Path(height @ 1..)) = height else {
        return Err(bad("a height is a whole number from 1"));
    };
    let block = api.in_time(api.node.block(Height(height))).await?;
    Ok(Json(json::Block::new(&block.ok_or(ApiError::NoBlock(height))?, &api.node.committee())))
}

pub(super) async fn status(State(api): State<Arc<Api>>) -> Result<Json<json::Status>, ApiError> {
    let status = api.in_time(api.node.status()).await?;
    Ok(Json(json::Status::new(&status, &api.node.committee())))
}

pub(super) async fn health(State(api): State<Arc<Api>>) -> Result<Json<json::Health>, ApiError> {
    // It may be read without the token, so it does not say what failed.
    match api.in_time(api.node.status()).await {
        Ok(status) if status.healthy => Ok(Json(json::Health { healthy: true })),
        _ => Err(ApiError::Unhealthy),
    }
}
