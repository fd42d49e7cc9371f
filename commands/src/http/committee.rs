//! `/v1/committee`: the committee in effect, and its members' approvals of the next.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use hex::FromHex;
use rota_engine::{Committee, Epoch};
use serde::{Deserialize, Serialize};

use super::error::ApiError;
use super::request::bad;
use super::routes::Api;
use super::shard::Target;
use crate::kv::{Approval, Approvals, Verdict};

/// The answer to `GET /v1/committee`, and to an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CurrentCommittee {
    /// Its term.
    pub epoch: u64,
    /// Its id, in hex.
    pub id: String,
    /// The weight that must approve the next one.
    pub quorum: u64,
    /// Its members, in order.
    pub validators: Vec<Member>,
    /// The digest of the next committee, in hex, once a quorum has approved it.
    pub decided: Option<String>,
    /// All of it, as a borsh `CommitteeSpec` in hex.
    pub encoded: String,
}

/// One member of a [`CurrentCommittee`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its public key, in hex.
    pub key: String,
    /// Where its peers reach it.
    pub address: String,
    /// Its voting power.
    pub weight: u64,
    /// The digest of the committee that it approves, in hex.
    pub approves: Option<String>,
    /// The sequence number of that approval.
    pub sequence: Option<u64>,
}

impl CurrentCommittee {
    fn new(committee: &Committee, approvals: &Approvals) -> Self {
        let validators = committee.spec().validators.iter().map(|member| {
            let choice = approvals.choices.get(&member.key);
            Member {
                name: member.name.clone(),
                key: member.key.to_string(),
                address: member.address.clone(),
                weight: member.weight.0,
                approves: choice.map(|choice| choice.next.to_string()),
                sequence: choice.map(|choice| choice.sequence),
            }
        });
        Self {
            epoch: committee.epoch().0,
            id: committee.id().to_string(),
            quorum: committee.quorum().0,
            validators: validators.collect(),
            decided: approvals.decided.map(|digest| digest.to_string()),
            encoded: hex::encode(borsh::to_vec(committee.spec()).expect("a committee is short")),
        }
    }

    /// The committee in `encoded`, if that is a valid one.
    pub fn decode(&self) -> Option<Committee> {
        Committee::new(borsh::from_slice(&Vec::from_hex(&self.encoded).ok()?).ok()?).ok()
    }
}

/// It asks no peer, so that it works while the chain stands still.
pub(super) async fn show(
    State(api): State<Arc<Api>>,
    Target(node): Target,
) -> Result<Json<CurrentCommittee>, ApiError> {
    let committee = node.committee();
    let reader = api.readers.get(committee.spec().shard)?;
    let approvals = api.in_time(reader.approvals(committee.clone())).await?;
    Ok(Json(CurrentCommittee::new(&committee, &approvals)))
}

pub(super) async fn approve(
    State(api): State<Arc<Api>>,
    Target(node): Target,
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
