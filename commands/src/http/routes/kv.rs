//! `/v1/kv/{key}`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use rota_engine::{Digest, Node, SubmitError, Transactions};

use crate::http::json::Committed;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::request;
use crate::http::support::shard::ShardNode;
use crate::kv::{Operation, Outcome, Reply};

pub(super) async fn get(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
    uri: Uri,
) -> Result<Response, ApiError> {
    answer(&api, api.in_time(read(&api, &node, request::key(&uri)?)).await?)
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
    let write = request::write(put.uri(), put.headers())?;
    let (value, _share) = api.bodies.read(put.into_body()).await?;
    let operation = Operation::Put(write, &value).encode()?;
    drop(value);
    run(&api, &node, operation).await
}

pub(super) async fn delete(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
    delete: Request,
) -> Result<Response, ApiError> {
    run(&api, &node, Operation::Delete(request::write(delete.uri(), delete.headers())?).encode()?)
        .await
}

async fn run(api: &Api, node: &Node, operation: Transactions) -> Result<Response, ApiError> {
    answer(api, api.in_time(order(node, operation)).await?)
}

async fn order(node: &Node, operation: Transactions) -> Result<Reply, ApiError> {
    node.submit(operation).await?.replies.get(&0).and_then(Reply::decode).ok_or(ApiError::NoReply)
}

fn answer(api: &Api, reply: Reply) -> Result<Response, ApiError> {
    let height = reply.height.0;
    let etag = |digest: Digest| [(header::ETAG, format!("\"{digest}\""))];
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
            Ok((etag(digest), inert, api.bodies.send(reply.value)?).into_response())
        }
        Outcome::NotFound => Err(ApiError::NoValue(height)),
        Outcome::ConditionFailed => Err(ApiError::ConditionFailed(height)),
        Outcome::RequestIdReused => Err(ApiError::RequestIdReused),
        Outcome::Busy => Err(ApiError::TooManyValues),
    }
}
