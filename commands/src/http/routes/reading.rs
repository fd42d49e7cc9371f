//! The transactions of committed blocks, and the stream of those blocks.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use bytes::{BufMut, Bytes};
use futures_util::{StreamExt, stream};
use rota_engine::{BlockReader, BlockStream, Height, Node, Shard};
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::proof;
use crate::http::json;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::request::{self, bad};
use crate::http::support::stalls;

/// Streams never give up their connections, so they may have only this many, and half at most.
const MAX_STREAMS: usize = 128;
/// That of a count or a length, in borsh.
const NUMBER_BYTES: u64 = 4;

pub(super) fn routes(connections: usize) -> Router<Arc<Api>> {
    let most = MAX_STREAMS.min(connections / 2);
    let streams = Extension((Arc::new(Semaphore::new(most)), most));
    Router::new()
        .route("/v1/blocks/stream", get(blocks).layer(streams))
        .route("/v1/blocks/{height}/transactions", get(transactions))
        .route("/v1/proofs/{height}/transactions/{place}", get(proof::transaction))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listing {
    shard: Option<u32>,
    #[serde(default)]
    kinds: bool,
}

/// Sends a block in parts, so that its size does not matter. If a later part fails, the connection
/// ends short of the announced length.
async fn transactions(
    State(api): State<Arc<Api>>,
    height: Result<Path<u64>, PathRejection>,
    query: Result<Query<Listing>, QueryRejection>,
) -> Result<Response, ApiError> {
    let height = request::height(height)?;
    let Query(Listing { shard, kinds }) =
        query.map_err(|_| bad("this path takes no query but ?kinds=true&shard=N"))?;
    let node = api.nodes.get(shard.map(Shard))?;
    let mut block =
        api.in_time(node.read_block(height)).await?.ok_or(ApiError::NoBlock(height.0))?;
    let count = block.summary().transactions;
    let length = NUMBER_BYTES + count * (NUMBER_BYTES + u64::from(kinds)) + block.bytes();
    // Before the status, so that a failure to read a block of one part is an ordinary error.
    let first = next_part(&api, &mut block, kinds).await?;
    let front = [Bytes::copy_from_slice(&(count as u32).to_le_bytes())].into_iter().chain(first);
    let rest = stream::try_unfold((api, block), move |(api, mut block)| async move {
        let part = next_part(&api, &mut block, kinds).await?;
        Ok::<_, ApiError>(part.map(|part| (part, (api, block))))
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(stream::iter(front.map(Ok)).chain(rest))).into_response())
}

async fn next_part(
    api: &Api,
    block: &mut BlockReader,
    kinds: bool,
) -> Result<Option<Bytes>, ApiError> {
    let Some(batches) = api.in_time(block.next_batches()).await? else { return Ok(None) };
    let lists = batches.iter().map(|batch| batch.transactions());
    let framing = NUMBER_BYTES as usize + usize::from(kinds);
    let mut part =
        Vec::with_capacity(lists.clone().map(|it| it.bytes() + framing * it.len()).sum());
    for transaction in lists.flat_map(|list| list.iter()) {
        part.extend(kinds.then_some(transaction.kind));
        part.put_u32_le(transaction.bytes.len() as u32);
        part.put_slice(transaction.bytes);
    }
    api.bodies.send(part.into()).await.map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Subscription {
    shard: Option<u32>,
    from: Option<u64>,
}

async fn blocks(
    State(api): State<Arc<Api>>,
    Extension((streams, most)): Extension<(Arc<Semaphore>, usize)>,
    headers: HeaderMap,
    query: Result<Query<Subscription>, QueryRejection>,
) -> Result<Response, ApiError> {
    let Query(Subscription { shard, from }) =
        query.map_err(|_| bad("this path takes no query but ?from=HEIGHT&shard=N"))?;
    let from = from.map(|from| request::height(Ok(Path(from)))).transpose()?;
    // A client that reconnects repeats its first query, so the header counts for more.
    let asked = last_event_id(&headers)?.map(|last| Height(last.saturating_add(1))).or(from);
    let node = api.nodes.get(shard.map(Shard))?;
    let Ok(permit) = streams.try_acquire_owned() else {
        let error = format!("the node serves {most} streams already; try again");
        let (status, retry) = (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")]);
        return Ok((status, retry, Json(json::Failure { error, height: None })).into_response());
    };
    let (from, opening) = match asked {
        // A block that is pruned already gets a status, on which a client stops reconnecting.
        Some(from) => api.in_time(node.block(from)).await.map(|_| (from, None))?,
        None => {
            // An id alone is no event, but lets a client resume even before its first block.
            let last = api.in_time(node.status()).await?.height;
            (last.next(), Some(Event::default().id(last.to_string())))
        }
    };
    let subscriber = Subscriber { blocks: node.blocks(from), node, _permit: permit };
    let events = stream::unfold(Some(subscriber), async |subscriber| {
        let mut subscriber = subscriber?;
        Some(match subscriber.next().await {
            Ok(event) => (event, Some(subscriber)),
            Err(error) => {
                (event("error", &json::Failure { error: error.to_string(), height: None }), None)
            }
        })
    });
    // A client hears from the node well within the time that any other request may take. These writes
    // also show when it has gone.
    let keep_alive = KeepAlive::new().interval(api.answer_time / 2);
    let events = stream::iter(opening).chain(events).map(Ok::<_, Infallible>);
    // The header keeps nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(keep_alive)).into_response())
}

struct Subscriber {
    node: Node,
    blocks: BlockStream,
    _permit: OwnedSemaphorePermit,
}

impl Subscriber {
    async fn next(&mut self) -> Result<Event, ApiError> {
        let block = stalls::on_server_time(self.blocks.next()).await?;
        let block = block.summary();
        let committee =
            self.node.committee_of(block.epoch).ok_or(ApiError::NoBlock(block.height.0))?;
        Ok(event("block", &json::Block::new(block, &committee)).id(block.height.to_string()))
    }
}

fn event(name: &str, data: &impl serde::Serialize) -> Event {
    Event::default().event(name).json_data(data).expect("the API's answers are plain JSON")
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>, ApiError> {
    let mut ids = headers.get_all("last-event-id").iter().filter(|id| !id.is_empty());
    let Some(id) = ids.next() else { return Ok(None) };
    let height = id.to_str().ok().and_then(|id| id.parse().ok()).filter(|_| ids.next().is_none());
    height
        .map(Some)
        .ok_or_else(|| bad("Last-Event-ID must be the height of the last block received"))
}
