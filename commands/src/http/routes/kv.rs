//! `/v1/kv/{key}`.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rota_engine::{Digest, Node, Transactions};

use crate::http::json::Committed;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::operations::{self, Operations};
use crate::http::support::preconditions::Preconditions;
use crate::http::support::request::{self, bad};
use crate::http::support::shard;
use crate::kv::{EtagLists, Operation, Outcome, Reply, Write};

/// Room for an answer's own headers and for those that every answer gets.
const HEADERS: usize = 8;

pub(super) async fn entry(api: &Api, request: Request) -> Result<Response, ApiError> {
    let node = shard::named(request.uri()).and_then(|shard| Ok(api.nodes.shared(shard)?));
    match *request.method() {
        Method::GET | Method::HEAD => get(api, node?, request).await,
        Method::PUT => put(api, node?, request).await,
        Method::DELETE => delete(api, node?, request).await,
        _ => Ok(([(header::ALLOW, "GET,HEAD,PUT,DELETE")], ApiError::Method).into_response()),
    }
}

async fn get(api: &Api, node: Arc<Node>, get: Request) -> Result<Response, ApiError> {
    let preconditions = Preconditions::read(get.headers())?;
    let reply = read(api, node, request::key(get.uri())?).await?;
    match reply.outcome {
        Outcome::Found(digest) if !preconditions.allow(digest) => {
            Err(ApiError::ConditionFailed(reply.height.0))
        }
        Outcome::Found(digest) if preconditions.is_known(digest) => {
            Ok(tagged(StatusCode::NOT_MODIFIED, digest))
        }
        _ => answer(api, reply).await,
    }
}

async fn read(api: &Api, node: Arc<Node>, key: Vec<u8>) -> Result<Reply, ApiError> {
    Operation::check_key(&key)?;
    match api.readers.get(node.committee().spec().shard) {
        Ok(reader) => api.operations.get(node, reader, key.into()).await,
        // A follower would forward it, and have the validators do its reading.
        Err(_) if api.in_time(node.status()).await?.index.is_none() => Err(ApiError::NoStore),
        Err(_) => order_alone(api, &node, Operation::Get(key).encode()?).await,
    }
}

async fn put(api: &Api, node: Arc<Node>, put: Request) -> Result<Response, ApiError> {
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
    run(api, node, operation).await
}

async fn delete(api: &Api, node: Arc<Node>, delete: Request) -> Result<Response, ApiError> {
    let (write, lists) = write(&delete)?;
    run(api, node, lists.encode(Operation::Delete(write))?).await
}

fn write(request: &Request) -> Result<(Write, EtagLists), ApiError> {
    let (key, request_id) = (request::key(request.uri())?, request::request_id(request.headers())?);
    let (condition, lists) = Preconditions::read(request.headers())?.for_write()?;
    Ok((Write { key, condition, request_id }, lists))
}

async fn run(api: &Api, node: Arc<Node>, operation: Transactions) -> Result<Response, ApiError> {
    let reply = match Operations::may_share(&node, &operation) {
        true => api.operations.share(node, operation).await?,
        false => order_alone(api, &node, operation).await?,
    };
    answer(api, reply).await
}

async fn order_alone(api: &Api, node: &Node, operation: Transactions) -> Result<Reply, ApiError> {
    api.in_time(operations::order(node, &[operation])).await?.next().ok_or(ApiError::NoReply)?
}

fn tagged(answer: impl IntoResponse, digest: Digest) -> Response {
    let mut tag = [b'"'; 2 * size_of::<Digest>() + 2];
    hex::encode_to_slice(digest.0, &mut tag[1..=2 * size_of::<Digest>()]).expect("it fits");
    let mut response = answer.into_response();
    response.headers_mut().reserve(HEADERS);
    response
        .headers_mut()
        .insert(header::ETAG, HeaderValue::from_bytes(&tag).expect("it is ASCII"));
    response
}

async fn answer(api: &Api, reply: Reply) -> Result<Response, ApiError> {
    let height = reply.height.0;
    match reply.outcome {
        Outcome::Stored(digest) => Ok(tagged(Json(Committed { height }), digest)),
        Outcome::Deleted => Ok(Json(Committed { height }).into_response()),
        Outcome::Found(digest) => {
            // A value may be a page that someone planted.
            let inert = [
                (header::CONTENT_TYPE, "application/octet-stream"),
                (header::CONTENT_DISPOSITION, "attachment"),
                (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
            ];
            let mut response = tagged(Body::from(api.bodies.send(reply.value).await?), digest);
            response
                .headers_mut()
                .extend(inert.map(|(name, value)| (name, HeaderValue::from_static(value))));
            Ok(response)
        }
        Outcome::NotFound => Err(ApiError::NoValue(height)),
        Outcome::ConditionFailed => Err(ApiError::ConditionFailed(height)),
        Outcome::RequestIdReused => Err(ApiError::RequestIdReused),
        Outcome::Busy => Err(ApiError::TooManyValues),
    }
}
