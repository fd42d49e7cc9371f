//! Which validators can be given transactions, and how many.

use super::info::ChainInfo;
use crate::primitives::Members;

/// An amount of transactions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    /// With 4 for each transaction.
    pub bytes: usize,
    pub cost: u64,
}

/// The other members that have a link and are not suspended, or all with a link if that leaves none.
pub(crate) fn carriers(ChainInfo { links, tree, config, .. }: ChainInfo<'_>) -> Members {
    let standings = &tree.root().after;
    let active: Members =
        links.members.iter().filter(|one| !standings.of(*one).suspended).collect();
    if active.is_empty() && config.me.is_none() { links.members } else { active }
}
