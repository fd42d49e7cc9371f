//! Every answer that is not a success.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rota_engine::{NodeError, SubmitError};

use crate::ShardError;
use crate::http::json::Failure;
use crate::kv::{InvalidOperation, KvError, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    BadRequest(String),
    #[error(transparent)]
    Operation(#[from] InvalidOperation),
    #[error("{0} (as in ?shard=N)")]
    Shard(#[from] ShardError),
    #[error("this node needs its token, as `Authorization: Bearer <token>`. It is in {0}")]
    Token(String),
    #[error("requests from web pages are refused")]
    WebPage,
    #[error("a node without a token serves only localhost and loopback addresses")]
    NotLoopback,
    #[error("there is no such path")]
    NoRoute,
    #[error("the key has no value")]
    NoValue(u64),
    #[error("block {0} is not committed yet")]
    NoBlock(u64),
    #[error("no result for height {0} or above is certified yet")]
    NoResult(u64),
    #[error("this path does not take that method")]
    Method,
    #[error("the body did not arrive within {0:?}")]
    SlowBody(Duration),
    #[error("the key does not meet the condition, so nothing was changed")]
    ConditionFailed(u64),
    #[error(
        "If-Match holds no ETag of this store (64 hex digits, and not weak), so nothing was changed"
    )]
    ForeignTag,
    #[error("the body is longer than the limit of {0} bytes")]
    BodyTooLarge(usize),
    #[error(
        "this value may have at most {most} bytes: with its key and conditions, it must fit in the \
         committee's max_transaction_bytes of {limit}"
    )]
    ValueTooLarge { most: u64, limit: u64 },
    #[error("this Idempotency-Key was used for a different request, so nothing was changed")]
    RequestIdReused,
    #[error("the node has too many connections; try again")]
    TooManyConnections,
    #[error("the node holds too many bodies; try again")]
    TooManyBodies,
    #[error("the node is sending too many backups; try again")]
    TooManyBackups,
    #[error("the node is sending too many values; try again")]
    TooManyValues,
    #[error(
        "the node cannot serve clients: it has not committed a block lately, cannot reach a quorum, \
         cannot sign, is far behind or is rebuilding its state"
    )]
    Unhealthy,
    #[error("the node is rebuilding its state; try again, or ask another")]
    Rebuilding,
    #[error("the node's disk is nearly full, so it takes only reads and deletes")]
    DiskFull,
    #[error("this node only follows the chain and has no store to read: ask a validator")]
    NoStore,
    #[error("the node's application gave no key-value reply")]
    NoReply,
    #[error("no answer within {0:?}: the outcome is not known yet")]
    Timeout(Duration),
    #[error("{0}: the outcome of this write is not known")]
    Unknown(SubmitError),
    /// That of a whole group of requests.
    #[error(transparent)]
    Shared(Arc<Self>),
    #[error(transparent)]
    Submit(#[from] SubmitError),
    #[error(transparent)]
    Node(#[from] NodeError),
    #[error(transparent)]
    Store(#[from] KvError),
    #[error(transparent)]
    Approval(#[from] Refusal),
}

impl ApiError {
    fn status(&self) -> StatusCode {
        match self {
            Self::Shared(error) => error.status(),
            Self::BodyTooLarge(_)
            | Self::ValueTooLarge { .. }
            | Self::Operation(InvalidOperation::Value)
            | Self::Submit(
                SubmitError::TransactionTooLarge { .. } | SubmitError::SubmissionTooLarge { .. },
            ) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BadRequest(_)
            | Self::Shard(_)
            | Self::Operation(_)
            | Self::Submit(SubmitError::Empty | SubmitError::Refused { .. }) => {
                StatusCode::BAD_REQUEST
            }
            Self::Token(_) => StatusCode::UNAUTHORIZED,
            Self::WebPage | Self::NotLoopback => StatusCode::FORBIDDEN,
            Self::NoRoute | Self::NoValue(_) | Self::NoBlock(_) | Self::NoResult(_) => {
                StatusCode::NOT_FOUND
            }
            Self::Node(NodeError::Pruned { .. }) => StatusCode::GONE,
            Self::NoStore | Self::Submit(SubmitError::NotAValidator) => {
                StatusCode::MISDIRECTED_REQUEST
            }
            Self::Approval(Refusal::OtherCommittee(_) | Refusal::Superseded | Refusal::Decided) => {
                StatusCode::CONFLICT
            }
            Self::Method => StatusCode::METHOD_NOT_ALLOWED,
            Self::SlowBody(_) => StatusCode::REQUEST_TIMEOUT,
            Self::ConditionFailed(_) | Self::ForeignTag => StatusCode::PRECONDITION_FAILED,
            Self::RequestIdReused
            | Self::Approval(Refusal::NotAMember | Refusal::FalseSignature | Refusal::Invalid(_)) => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Self::TooManyConnections
            | Self::TooManyBodies
            | Self::TooManyBackups
            | Self::Node(NodeError::Busy)
            | Self::Submit(SubmitError::QueueFull) => StatusCode::TOO_MANY_REQUESTS,
            Self::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            Self::NoReply => StatusCode::INTERNAL_SERVER_ERROR,
            // A part of a list may have been ordered.
            Self::Submit(SubmitError::NotOrdered | SubmitError::Displaced)
            | Self::TooManyValues
            | Self::Unhealthy
            | Self::Rebuilding
            | Self::Store(_)
            | Self::Node(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Timeout(_)
            | Self::Unknown(_)
            | Self::Submit(SubmitError::Skipped | SubmitError::Stopped) => {
                StatusCode::GATEWAY_TIMEOUT
            }
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.status();
        let height = match self {
            Self::NoValue(height) | Self::ConditionFailed(height) => Some(height),
            _ => None,
        };
        let mut response =
            (status, Json(Failure { error: self.to_string(), height })).into_response();
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
