//! `/v1/committee`: the committee in effect, and its members' approvals of the next.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use rota_engine::Epoch;

use crate::http::json::CurrentCommittee;
use crate::http::monitor::Change;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::request::bad;
use crate::http::support::shard::ShardNode;
use crate::kv::{Approval, Verdict};

/// It asks no peer, so that it works while the chain stands still.
pub(super) async fn show(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
) -> Result<Json<CurrentCommittee>, ApiError> {
    let committee = node.committee();
    let reader = api.readers.get(committee.spec().shard)?;
    if !reader.is_sound() {
        return Err(ApiError::Rebuilding);
    }
    let approvals = api.in_time(reader.approvals(committee.clone())).await?;
    Ok(Json(CurrentCommittee::new(&committee, &approvals)))
}

pub(super) async fn change(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
) -> Result<Json<Option<Change>>, ApiError> {
    Ok(Json(api.in_time(node.pending_change()).await?.as_ref().map(Change::new)))
}

pub(super) async fn approve(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
    request: Request,
) -> Result<Json<CurrentCommittee>, ApiError> {
    let (body, _share) = api.bodies.read(request.into_body()).await?;
    let malformed = || bad("the body must be an approval, as rota committee approve sends it");
    let approval = Approval::from_bytes(&body).ok_or_else(malformed)?;
    let receipt = api.in_time(node.submit(approval.encode().map_err(|_| malformed())?)).await?;
    let verdict = receipt.replies.get(&0).and_then(|it| borsh::from_slice::<Verdict>(it).ok());
    let approvals = verdict.ok_or(ApiError::NoReply)??;
    // The one that counted it, which may have handed over by now.
    let committee = node.committee_of(Epoch(approval.next.epoch.0.saturating_sub(1)));
    Ok(Json(CurrentCommittee::new(&committee.ok_or(ApiError::NoReply)?, &approvals)))
}
