//! The state of the server.

use std::time::Duration;

use super::body::Bodies;
use super::error::ApiError;
use crate::http::monitor;
use crate::kv::KvReaders;
use crate::{Node, NodeError, Nodes, Status};

/// What the handlers share.
pub struct Api {
    pub nodes: Nodes,
    pub readers: KvReaders,
    pub process: monitor::Process,
    pub bodies: Bodies,
    pub answer_time: Duration,
}

impl Api {
    /// The status that every route reports for `node`.
    pub async fn status(&self, node: &Node) -> Result<Status, NodeError> {
        node.status().await
    }

    /// Waits for the node, but not for ever.
    pub async fn in_time<T, E: Into<ApiError>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, ApiError> {
        let answer = tokio::time::timeout(self.answer_time, call).await;
        answer.map_err(|_| ApiError::Timeout(self.answer_time))?.map_err(Into::into)
    }
}
