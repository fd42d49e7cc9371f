//! What an application can know and do about the committee while it applies a block.

use crate::committee::{Committee, CommitteeError, CommitteeSpec};
use crate::types::{BlockFormat, Evidence};

/// Comes with each block.
///
/// ```
/// # use rota_engine::*;
/// # let (key, address) = (SecretKey::from_seed([7; 32]).public_key(), "127.0.0.1:7000".into());
/// # let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
/// # let committee = Committee::new(CommitteeSpec::new("example", vec![only]))?;
/// // Any change to it must come from the chain, as from a transaction.
/// let next = CommitteeSpec { epoch: Epoch(1), ..committee.spec().clone() };
///
/// let mut context = Context::detached(&committee);
/// context.name_next_committee(next.clone())?;
/// assert_eq!(context.name_next_committee(next), Err(NamingError::AlreadyNamed));
/// # Ok::<(), BoxError>(())
/// ```
pub struct Context<'a> {
    committee: &'a Committee,
    is_named: bool,
    pub(crate) format: BlockFormat,
    pub(crate) late_evidence: Option<(Committee, Evidence)>,
    /// What was last named through it.
    pub(crate) named: Option<Committee>,
    /// Stores the next committee, and tells whether it could.
    keep: Option<&'a mut dyn FnMut(CommitteeSpec) -> bool>,
}

/// Why a committee was not named. Every validator gets the same answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NamingError {
    /// It is invalid, or is not of the next epoch of this network and shard.
    #[error(transparent)]
    Invalid(#[from] CommitteeError),
    /// An earlier naming in this epoch stands, and does not wait (E1).
    #[error("the next committee has been named already")]
    AlreadyNamed,
}

impl<'a> Context<'a> {
    /// One that belongs to no node, for testing an application.
    pub fn detached(committee: &'a Committee) -> Self {
        let (is_named, format, late_evidence, named, keep) = Default::default();
        Self { committee, is_named, format, late_evidence, named, keep }
    }

    pub(crate) fn new(
        committee: &'a Committee,
        is_named: bool,
        keep: &'a mut dyn FnMut(CommitteeSpec) -> bool,
    ) -> Self {
        Self { is_named, keep: Some(keep), ..Self::detached(committee) }
    }

    /// The committee that committed the block, as the chain states it. It is the same on every node.
    ///
    /// No block states the names, addresses and timeouts of epoch 0, so those are placeholders. In a
    /// committee that is [named](Self::name_next_committee), a placeholder stands for the present value.
    pub fn committee(&self) -> &Committee {
        self.committee
    }

    /// The block's format: 1 if release 0.1.0 proposed it, and otherwise 2. It never falls along a chain, so
    /// an application that is upgraded with the engine can change its rules from the first block of a format.
    pub fn block_format(&self) -> u32 {
        self.format as u32
    }

    /// Verified proof of double signing that missed the end of its epoch, with that epoch's committee,
    /// to which its index refers. It is the same on every node.
    ///
    /// It may repeat an earlier block's, so count each key once for an epoch. It may be of any earlier
    /// epoch, whose keys may have leaked since.
    pub fn late_evidence(&self) -> Option<(&Committee, &Evidence)> {
        self.late_evidence.as_ref().map(|(committee, evidence)| (committee, evidence))
    }

    /// Whether a committee can be named in this block: none has been in this epoch, or that one waits.
    /// It is the same on every node.
    pub fn may_name(&self) -> bool {
        !self.is_named
    }

    /// Names the committee of the next epoch. It takes over a few blocks later if a quorum of it is
    /// running and has the chain. Otherwise the change waits until that is so, the present committee
    /// goes on, and a later block may name another in its place. One that becomes ready just as it is
    /// replaced may still take over.
    ///
    /// Each node fills in any [placeholders](Self::committee) from its own file. Where those differ, the
    /// chain takes a version that more than a third of the present committee has.
    ///
    /// # Errors
    /// If it is refused. That is an outcome of the block like any other, not a failure.
    ///
    /// # Panics
    /// If the node's store fails, since no answer would then be true. The node stops.
    pub fn name_next_committee(&mut self, spec: CommitteeSpec) -> Result<(), NamingError> {
        if self.is_named {
            return Err(NamingError::AlreadyNamed);
        }
        self.named = Some(self.committee.successor(spec.clone())?);
        self.is_named = true;
        let is_kept = self.keep.as_mut().is_none_or(|keep| keep(spec));
        assert!(is_kept, "the store failed to keep the next committee");
        Ok(())
    }
}
