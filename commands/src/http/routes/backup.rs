//! `/v1/backup`: the state as a file. It asks no peer, so that it works without a quorum.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use rota_engine::{BoxError, Node, NodeError};
use tokio::sync::mpsc;

use crate::config::Backup;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::shard::ShardNode;
use crate::http::support::stalls;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const QUEUED_WRITES: usize = 8;

pub(super) async fn get(
    State(api): State<Arc<Api>>,
    ShardNode(node): ShardNode,
) -> Result<Response, ApiError> {
    let committee = node.committee();
    let (shard, reader) = (committee.spec().shard.0, api.readers.get(committee.spec().shard)?);
    if !reader.is_sound() {
        return Err(ApiError::Rebuilding);
    }
    let turn = api.backups.clone().try_acquire_owned().map_err(|_| ApiError::TooManyBackups)?;
    api.in_time(replayed(&node)).await?;
    let (height, export) = api.in_time(reader.export()).await?;

    let (sender, mut receiver) = mpsc::channel(QUEUED_WRITES);
    tokio::task::spawn_blocking(move || {
        let outcome = Backup::write(&mut Pipe(&sender), &committee, height, export);
        drop(turn);
        if let Some(error) = outcome.err().filter(|_| !sender.is_closed()) {
            tracing::warn!(event = "backup_failed", shard, "cannot export the state: {error}");
            // It breaks the connection, so that no client takes the part for the whole.
            sender.blocking_send(Err(error)).ok();
        }
    });
    let body = futures_util::stream::poll_fn(move |context| {
        stalls::restart_clock();
        receiver.poll_recv(context)
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
    ];
    Ok((headers, Body::from_stream(body)).into_response())
}

/// Waits until `node` has applied all that it has committed now. After a crash, that includes
/// writes which it has acknowledged.
async fn replayed(node: &Node) -> Result<(), NodeError> {
    let goal = node.status().await?.height;
    while node.status().await?.applied < goal {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

struct Pipe<'a>(&'a mpsc::Sender<Result<Bytes, BoxError>>);

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(Bytes::copy_from_slice(bytes)))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
