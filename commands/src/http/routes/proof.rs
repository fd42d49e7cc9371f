//! `/v1/proofs`.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use rota_engine::{Epoch, Node, Shard};
use serde::Deserialize;

use crate::http::json;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::request::{self, bad};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    shard: Option<u32>,
    #[serde(default)]
    since: u64,
}

pub(super) async fn commit(
    State(api): State<Arc<Api>>,
    height: Result<Path<u64>, PathRejection>,
    query: Result<Query<Wanted>, QueryRejection>,
) -> Result<Bytes, ApiError> {
    let (height, (node, since)) = (request::height(height)?, target(&api, query)?);
    let proof = api.in_time(node.proof(height, since)).await?;
    api.bodies.send(proof.ok_or(ApiError::NoBlock(height.0))?.to_bytes().into()).await
}

pub(super) async fn result(
    State(api): State<Arc<Api>>,
    height: Result<Path<u64>, PathRejection>,
    query: Result<Query<Wanted>, QueryRejection>,
) -> Result<Bytes, ApiError> {
    let (height, (node, since)) = (request::height(height)?, target(&api, query)?);
    let proof = api.in_time(node.result_proof(height, since)).await?;
    api.bodies.send(proof.ok_or(ApiError::NoResult(height.0))?.to_bytes().into()).await
}

pub(super) async fn transaction(
    State(api): State<Arc<Api>>,
    path: Result<Path<(u64, u64)>, PathRejection>,
    query: Result<Query<Wanted>, QueryRejection>,
) -> Result<Response, ApiError> {
    let Path((height, place)) =
        path.map_err(|_| bad("a height is a whole number from 1, and a place one from 0"))?;
    let (height, (node, since)) = (request::height(Ok(Path(height)))?, target(&api, query)?);
    let block = api.in_time(node.block(height)).await?.ok_or(ApiError::NoBlock(height.0))?;
    if place >= block.transactions {
        let count = block.transactions;
        let error =
            format!("block {height} has no place {place}: its {count} transactions count from 0");
        let failure = Json(json::Failure { error, height: None });
        return Ok((StatusCode::NOT_FOUND, failure).into_response());
    }
    let proof = api.in_time(node.transaction_proof(height, place, since)).await?;
    let proof = proof.ok_or(ApiError::NoBlock(height.0))?.to_bytes();
    Ok(api.bodies.send(proof.into()).await?.into_response())
}

fn target(
    api: &Api,
    query: Result<Query<Wanted>, QueryRejection>,
) -> Result<(Node, Epoch), ApiError> {
    let Query(Wanted { shard, since }) =
        query.map_err(|_| bad("this path takes no query but ?since=EPOCH&shard=N"))?;
    Ok((api.nodes.get(shard.map(Shard))?, Epoch(since)))
}
