//! What a replica starts from.

use std::sync::Arc;

use crate::api::{Options, Policy};
use crate::chain::{Lineage, NextCommittee, Tree};
use crate::committee::Committee;
use crate::crypto::Scheme;
use crate::io::RequestId;
use crate::parts::common::Key;
use crate::parts::mempool::Pool;
use crate::parts::snapshots::SavedSnapshots;
use crate::primitives::{Epoch, Height};
use crate::safety::VotingRecord;
use crate::types::{Certificates, Evidence};

/// Who a replica is.
pub(crate) struct Identity {
    pub signer: Key,
    pub scheme: Scheme,
    pub options: Options,
    /// Whether its application can take and import snapshots.
    pub has_snapshots: bool,
    pub policy: Option<Arc<dyn Policy>>,
    /// Differs from every earlier start's by far, so that no old answer passes for a fresh one.
    pub nonce: RequestId,
}

/// All that a replica had stored and not yet finished with.
pub(crate) struct Saved {
    /// Whether the store is this key's, and no longer that of one whose place it has taken (E8).
    pub is_owned: bool,
    pub lineage: Lineage,
    /// The committee in whose epoch the stored chain is.
    pub committee: Committee,
    pub voting: VotingRecord,
    pub highest: Certificates,
    pub tree: Tree,
    pub pool: Pool,
    pub evidence: Vec<(Epoch, Evidence)>,
    pub next_committee: Option<Arc<NextCommittee>>,
    pub snapshots: SavedSnapshots,
    pub oldest: Height,
}
