//! Sharing the process's file descriptors, so that clients never take those that the shards need.

use tracing::warn;

use crate::cli::support::failure::{Attempt, Result, SubcommandError};
use crate::http::Limits;

/// For the standard streams, the runtime, the ports, config files and lookups of names.
const FOR_THE_PROCESS: u64 = 48;
/// The most that a shard has open: two locks, the journal, four key lists, sled, the runs of the
/// key-value store, and what its threads read and rename.
const FOR_A_SHARD: u64 = 36;
/// Clients get this many in any case, so that an operator can still ask the node.
const FEWEST_FOR_CLIENTS: u64 = 12;

#[derive(Debug, thiserror::Error)]
#[error(
    "the limit of {0} open files leaves no room for another shard beside the HTTP connections: \
     restart the node, if possible with a higher limit (ulimit -n, or LimitNOFILE)"
)]
pub struct NoRoom(u64);

impl SubcommandError for NoRoom {}

#[derive(Clone, Copy)]
pub struct Descriptors {
    limit: u64,
    for_clients: u64,
}

impl Descriptors {
    /// Raises the limit as far as the system allows, and gives clients what `shards` leave of it.
    pub fn claim(shards: usize) -> Result<Self> {
        let limit = rlimit::increase_nofile_limit(u64::MAX).to("raise the limit on open files")?;
        let (usual, needed) = (Limits::default(), needed_by(shards));
        let wanted = (usual.connections + usual.refusals) as u64;
        let for_clients = limit.saturating_sub(needed).clamp(FEWEST_FOR_CLIENTS, wanted);
        let descriptors = Self { limit, for_clients };
        if for_clients < wanted {
            warn!(
                event = "config_warning",
                "the limit of {limit} open files leaves room for only {} HTTP connections beside \
                 {shards} shards: raise it to {} (ulimit -n, or LimitNOFILE)",
                descriptors.http_limits().connections,
                needed + wanted
            );
        }
        Ok(descriptors)
    }

    pub fn http_limits(self) -> Limits {
        let (usual, total) = (Limits::default(), self.for_clients as usize);
        let refusals = usual.refusals.min(total / 4);
        Limits { connections: total - refusals, refusals, ..usual }
    }

    /// Whether the process can serve `shards` with all its HTTP connections open.
    pub fn require_room_for(self, shards: usize) -> Result {
        let fits = needed_by(shards) + self.for_clients <= self.limit;
        if fits { Ok(()) } else { Err(NoRoom(self.limit).into()) }
    }
}

fn needed_by(shards: usize) -> u64 {
    FOR_THE_PROCESS + FOR_A_SHARD * shards as u64
}
