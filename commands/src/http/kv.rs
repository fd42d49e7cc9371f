//! `/v1/kv/{key}`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use rota_engine::{Digest, Node, Transactions};

use super::error::ApiError;
use super::json::Committed;
use super::request;
use super::routes::Api;
use super::shard::Target;
use crate::kv::{Operation, Outcome, Reply};

pub(super) async fn get(
    State(api): State<Arc<Api>>,
    Target(node): Target,
    uri: Uri,
) -> Result<Response, ApiError> {
    run(&api, &node, Operation::Get(request::key(&uri)?).encode()?).await
}

pub(super) async fn put(
    State(api): State<Arc<Api>>,
    Target(node): Target,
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
    Target(node): Target,
    delete: Request,
) -> Result<Response, ApiError> {
    run(&api, &node, Operation::Delete(request::write(delete.uri(), delete.headers())?).encode()?)
        .await
}

async fn run(api: &Api, node: &Node, operation: Transactions) -> Result<Response, ApiError> {
    let receipt = api.in_time(node.submit(operation)).await?;
    let reply = receipt.replies.get(&0).and_then(Reply::decode).ok_or(ApiError::NoReply)?;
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
