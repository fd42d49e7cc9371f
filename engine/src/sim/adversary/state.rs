//! Each host's tactics, and all that the faulty have overheard.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::eavesdrop::Overheard;
use super::tactic::Tactic;
use crate::primitives::{Epoch, ValidatorIndex, View};
use crate::types::BlockRef;

/// The faulty see every message, and share what they see.
pub(in crate::sim) struct Adversary {
    pub tactics: Vec<Vec<Tactic>>,
    pub overheard: BTreeMap<Epoch, Overheard>,
    /// When blocks were last dripped to each host.
    pub last_drips: BTreeMap<Option<ValidatorIndex>, Duration>,
    /// The incarnation of the batches that were last given to a bare quorum.
    pub incarnation: u64,
    /// The views whose leaders have named a decoy's batches.
    pub baited: BTreeSet<(Epoch, View)>,
    /// How often each block on a stale parent has been proposed.
    pub stale: BTreeMap<BlockRef, usize>,
}

impl Adversary {
    pub fn new(hosts: usize) -> Self {
        Self {
            tactics: vec![Vec::new(); hosts],
            overheard: BTreeMap::new(),
            last_drips: BTreeMap::new(),
            incarnation: 0,
            baited: BTreeSet::new(),
            stale: BTreeMap::new(),
        }
    }
}
