//! Finding damage in the key-value stores, and seeing each through its rebuild.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use crate::kv::{self, KvReader, KvReaders, SCRUB_STEP_BYTES};
use crate::{Node, NodeError};

/// For all stores together.
const SCRUB_BYTES_A_SECOND: f64 = (4 << 20) as f64;
/// The rest between two passes is this many times as long as a pass...
const SCRUB_REST_FACTOR: u32 = 4;
/// ...and at least this long.
const SCRUB_REST: Duration = Duration::from_secs(5);
/// How long a node runs before it may be restarted, so that a disk which spoils all that it is
/// given causes no spin.
const SHORTEST_RUN: Duration = Duration::from_secs(1);
const REBUILD_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Reads all stores through, slowly and for ever, to find damage before a client needs the bytes.
pub async fn scrub(readers: KvReaders) {
    let pause = Duration::from_secs_f64(SCRUB_STEP_BYTES as f64 / SCRUB_BYTES_A_SECOND);
    loop {
        let started = Instant::now();
        for reader in readers.all() {
            let mut next = Some(0);
            while let Some(offset) = next {
                let reader = reader.clone();
                next = spawn_blocking(move || reader.scrub(offset)).await.ok().flatten();
                sleep(pause).await;
            }
        }
        sleep(SCRUB_REST.max(started.elapsed() * SCRUB_REST_FACTOR)).await;
    }
}

/// Why a shard's node has stopped.
pub enum Ending {
    /// Its store was damaged, and will open empty.
    Damaged,
    Stopped(Result<(), NodeError>),
}

/// Looks after one key-value store while a node runs it.
pub struct Supervisor {
    reader: KvReader,
    /// The store's directory, if it is being rebuilt.
    rebuilding: Option<PathBuf>,
}

impl Supervisor {
    /// For the store in `dir`, before anyone else has its `reader`.
    pub fn new(reader: KvReader, dir: &Path) -> Self {
        let rebuilding = kv::is_rebuilding(dir).then(|| dir.into());
        reader.set_rebuilding(rebuilding.is_some());
        Self { reader, rebuilding }
    }

    /// Waits until `node` has stopped, and stops it if its store is found damaged.
    pub async fn run(self, node: Node) -> Ending {
        let earliest_restart = Instant::now() + SHORTEST_RUN;
        let rebuild = async {
            // It fails only because the node has stopped.
            let _ = self.finish_rebuild(&node).await;
            pending().await
        };
        let outcome = tokio::select! {
            outcome = node.stopped() => outcome,
            () = self.reader.damaged() => node.shutdown().await,
            never = rebuild => never,
        };
        if !self.reader.is_damaged() {
            return Ending::Stopped(outcome);
        }
        sleep_until(earliest_restart).await;
        Ending::Damaged
    }

    /// The rebuild is over once the store has all that was committed when it began, and trails the
    /// chain by no more than any application may.
    async fn finish_rebuild(&self, node: &Node) -> Result<(), NodeError> {
        let Some(dir) = self.rebuilding.clone() else { return Ok(()) };
        let mut status = node.status().await?;
        let (goal, spec) = (status.height, node.committee().spec().clone());
        while status.applied < goal
            || status.applied.0.saturating_add(spec.limits.max_execution_lag) < status.height.0
        {
            sleep(REBUILD_POLL_INTERVAL).await;
            status = node.status().await?;
        }
        let (shard, height) = (spec.shard.0, status.applied.0);
        if let Ok(Err(error)) = spawn_blocking(move || kv::end_rebuild(&dir)).await {
            warn!(event = "store_close_failed", shard, "cannot remove the damaged store: {error}");
        }
        self.reader.set_rebuilding(false);
        info!(event = "state_rebuilt", shard, height, "the key-value store has been rebuilt");
        Ok(())
    }
}
