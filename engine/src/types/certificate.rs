//! Votes and NEWVIEWs, and the certificates made of them.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::primitives::{Digest, Height, Members, Signature, View};

/// Names a block. Votes sign all of it, so a certificate also proves a height.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize,
)]
pub struct BlockRef {
    /// The block's height.
    pub height: Height,
    /// The view in which it was proposed.
    pub view: View,
    /// Its hash.
    pub id: Digest,
}

/// A signature for a block: a vote, or a leader's signature of its proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Signed {
    pub block: BlockRef,
    pub signature: Signature,
}

/// A quorum of votes for one block. The genesis has one without signers.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Qc {
    pub block: BlockRef,
    pub signers: Members,
    /// In the order of `signers`.
    pub signatures: Vec<Signature>,
}

impl Qc {
    /// That of a genesis. In an early proposal it holds the place of the parent's.
    pub fn genesis(block: BlockRef) -> Self {
        Self { block, signers: Members::default(), signatures: Vec::new() }
    }

    pub fn view(&self) -> View {
        self.block.view
    }
}

/// A vote to time out: its signer will vote in no view up to `view`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct NewView {
    pub view: View,
    /// The view of the signer's highest QC.
    pub qc_view: View,
    pub signature: Signature,
}

/// A quorum of NEWVIEWs for `view` or later.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Tc {
    pub view: View,
    pub signers: Members,
    /// In the order of `signers`.
    pub newviews: Vec<NewView>,
}

impl Tc {
    /// The view of the highest QC that it names.
    pub fn qc_view(&self) -> View {
        self.newviews.iter().map(|signed| signed.qc_view).max().unwrap_or_default()
    }
}

/// A replica's highest QC, and its highest TC if that is higher still.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Certificates {
    pub qc: Arc<Qc>,
    pub tc: Option<Arc<Tc>>,
}

impl Certificates {
    /// The view that they close.
    pub fn entry(&self) -> View {
        self.tc.as_ref().map_or(self.qc.view(), |tc| tc.view)
    }

    /// Takes `qc` if it is higher than the one here.
    pub fn raise_qc(&mut self, qc: &Arc<Qc>) {
        if qc.view() > self.qc.view() {
            self.qc = qc.clone();
            self.tc.take_if(|tc| tc.view <= qc.view());
        }
    }

    /// Takes `tc` if it closes a later view. The QC here must be as high as any that it names.
    pub fn raise_tc(&mut self, tc: &Arc<Tc>) {
        if tc.view > self.entry() {
            self.tc = Some(tc.clone());
        }
    }

    /// The entry and the view of the QC. A peer with less of either is behind (P5).
    pub fn progress(&self) -> (View, View) {
        (self.entry(), self.qc.view())
    }
}
