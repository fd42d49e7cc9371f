//! `/v1/proofs`.

use std::sync::Arc;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use bytes::Bytes;
use rota_engine::{Epoch, Node, Shard};
use serde::Deserialize;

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

fn target(
    api: &Api,
    query: Result<Query<Wanted>, QueryRejection>,
) -> Result<(Node, Epoch), ApiError> {
    let Query(Wanted { shard, since }) =
        query.map_err(|_| bad("this path takes no query but ?since=EPOCH&shard=N"))?;
    Ok((api.nodes.get(shard.map(Shard))?, Epoch(since)))
}
