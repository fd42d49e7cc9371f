//! `/v1/history` and `/v1/links`.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use rota_engine::Height;

use crate::http::monitor::{HISTORY_PAGE, History, Links};
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::request::bad;
use crate::http::support::shard::ShardNode;

pub(super) async fn history(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
    from: Result<Path<u64>, PathRejection>,
) -> Result<Json<History>, ApiError> {
    let Path(from) = from.map_err(|_| bad("a height is a whole number"))?;
    let page = api.in_time(node.history(Height(from), HISTORY_PAGE)).await?;
    Ok(Json(History::new(&page, |epoch| node.committee_of(epoch))?))
}

pub(super) async fn links(State(api): State<Arc<Api>>, ShardNode(node): ShardNode) -> Json<Links> {
    let committee = node.committee();
    let times = committee.spec().validators.iter().filter_map(|peer| {
        Some((peer.name.clone(), api.process.round_trip(peer)?.as_micros() as f64 / 1000.0))
    });
    Json(Links { round_trip_ms: times.collect() })
}
