//! The state of the server.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::body::Bodies;
use super::disk_space::FullDisks;
use super::error::ApiError;
use super::operations::Operations;
use super::requests::Requests;
use super::stalls;
use crate::http::monitor;
use crate::kv::{KvReader, KvReaders};
use crate::{Node, NodeError, Nodes, Status};

/// What the handlers share.
pub struct Api {
    pub nodes: Nodes,
    pub readers: KvReaders,
    pub process: monitor::Process,
    pub full_disks: FullDisks,
    /// Without it, nothing is shown of disks.
    pub home: Option<PathBuf>,
    pub requests: Requests,
    pub bodies: Bodies,
    pub operations: Operations,
    /// A turn for each backup that may be under way.
    pub backups: Arc<Semaphore>,
    pub answer_time: Duration,
}

impl Api {
    /// The status that every route reports for `node`. It is not healthy without a sound store.
    pub async fn status(&self, node: &Node) -> Result<Status, NodeError> {
        let mut status = node.status().await?;
        let reader = self.readers.get(status.committee.spec().shard);
        status.healthy &= reader.ok().is_none_or(|reader| reader.is_sound());
        Ok(status)
    }

    /// A reader of the store that `node` runs, from which the next read is linearizable.
    pub async fn reader_after_barrier(&self, node: &Node) -> Result<KvReader, ApiError> {
        // First, since a reader that is set later is of a store that replaces this node's, and may
        // still be empty.
        let reader = self.readers.get(node.committee().spec().shard)?;
        node.barrier().await?;
        Ok(reader)
    }

    /// Waits for the node, but not for ever.
    pub async fn in_time<T, E: Into<ApiError>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, ApiError> {
        let answer = stalls::on_server_time(tokio::time::timeout(self.answer_time, call)).await;
        answer.map_err(|_| ApiError::Timeout(self.answer_time))?.map_err(Into::into)
    }
}
