//! `/v1/kv/{key}`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use rota_engine::{Digest, Node, SubmitError, Transactions};

use crate::http::json::Committed;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::preconditions::Preconditions;
use crate::http::support::request::{self, bad};
use crate::http::support::shard::ShardNode;
use crate::kv::{EtagLists, Operation, Outcome, Reply, Write};

pub(super) async fn get(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let preconditions = Preconditions::read(&headers)?;
    let reply = api.in_time(read(&api, &node, request::key(&uri)?)).await?;
    match reply.outcome {
        Outcome::Found(digest) if !preconditions.allow(digest) => {
            Err(ApiError::ConditionFailed(reply.height.0))
        }
        Outcome::Found(digest) if preconditions.is_known(digest) => {
            Ok((StatusCode::NOT_MODIFIED, etag(digest)).into_response())
        }
        _ => answer(&api, reply).await,
    }
}

/// A validator orders the read, since that wakes an idle chain and a barrier does not.
async fn read(api: &Api, node: &Node, key: Vec<u8>) -> Result<Reply, ApiError> {
    use SubmitError::{Displaced, NotAValidator, NotOrdered, Skipped, Stopped};
    match order(node, Operation::Get(key.clone()).encode()?).await {
        // A read has no effect, so it does not matter whether it was ordered.
        Err(ApiError::Submit(NotAValidator | NotOrdered | Skipped | Displaced | Stopped)) => {
            Ok(api.reader_after_barrier(node).await?.get(key).await?)
        }
        outcome => outcome,
    }
}

pub(super) async fn put(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
    put: Request,
) -> Result<Response, ApiError> {
    // Ignoring it would store the part in place of the whole.
    if put.headers().contains_key(header::CONTENT_RANGE) {
        return Err(bad("a PUT replaces the whole value, and takes no Content-Range"));
    }
    let (write, lists) = write(&put)?;
    api.full_disks.require_room(&node)?;
    let (value, _share) = api.bodies.read(put.into_body()).await?;
    let operation = lists.encode(Operation::Put(write, &value))?;
    let limit = node.committee().spec().limits.max_transaction_bytes;
    let length = operation.iter().map(|one| one.bytes.len() as u64).sum::<u64>();
    if length > limit {
        let most = limit.saturating_sub(length - value.len() as u64);
        return Err(ApiError::ValueTooLarge { most, limit });
    }
    drop(value);
    run(&api, &node, operation).await
}

pub(super) async fn delete(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
    delete: Request,
) -> Result<Response, ApiError> {
    let (write, lists) = write(&delete)?;
    run(&api, &node, lists.encode(Operation::Delete(write))?).await
}

fn write(request: &Request) -> Result<(Write, EtagLists), ApiError> {
    let (key, request_id) = (request::key(request.uri())?, request::request_id(request.headers())?);
    let (condition, lists) = Preconditions::read(request.headers())?.for_write()?;
    Ok((Write { key, condition, request_id }, lists))
}

async fn run(api: &Api, node: &Node, operation: Transactions) -> Result<Response, ApiError> {
    answer(api, api.in_time(order(node, operation)).await?).await
}

async fn order(node: &Node, operation: Transactions) -> Result<Reply, ApiError> {
    node.submit(operation).await?.replies.get(&0).and_then(Reply::decode).ok_or(ApiError::NoReply)
}

fn etag(digest: Digest) -> [(HeaderName, String); 1] {
    [(header::ETAG, format!("\"{digest}\""))]
}

async fn answer(api: &Api, reply: Reply) -> Result<Response, ApiError> {
    let height = reply.height.0;
    match reply.outcome {
        Outcome::Stored(digest) => Ok((etag(digest), Json(Committed { height })).into_response()),
        Outcome::Deleted => Ok(Json(Committed { height }).into_response()),
        Outcome::Found(digest) => {
            // A value may be a page that someone planted.
            let inert = [
                (header::CONTENT_TYPE, "application/octet-stream"),
                (header::CONTENT_DISPOSITION, "attachment"),
                (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
            ];
            Ok((etag(digest), inert, api.bodies.send(reply.value).await?).into_response())
        }
        Outcome::NotFound => Err(ApiError::NoValue(height)),
        Outcome::ConditionFailed => Err(ApiError::ConditionFailed(height)),
        Outcome::RequestIdReused => Err(ApiError::RequestIdReused),
        Outcome::Busy => Err(ApiError::TooManyValues),
    }
}
