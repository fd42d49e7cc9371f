//! The commit rule. Replicas, provers and verifiers of proofs all ask it here.

use crate::types::{BlockContent, Header};

/// A block, or the header that stands for it in a proof.
pub(crate) trait Child {
    /// Whether no timeout lies between it and its parent.
    fn is_direct(&self) -> bool;
}

/// S4: a QC for a direct block commits that block's parent, and with it every ancestor.
pub(crate) fn commits_parent(certified: &impl Child) -> bool {
    certified.is_direct()
}

impl Child for BlockContent {
    fn is_direct(&self) -> bool {
        BlockContent::is_direct(self)
    }
}

impl Child for Header {
    fn is_direct(&self) -> bool {
        self.direct
    }
}
