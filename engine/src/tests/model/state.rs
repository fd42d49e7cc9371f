//! What has been signed so far, with a byte for each view.

use crate::primitives::{Epoch, View};
use crate::safety::VotingRecord;

pub const HONEST: usize = 3;
/// Room for the genesis and the views of the deepest search.
const VIEWS: usize = 8;

/// The fields of a [`VotingRecord`] that S2 and S3 read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Record([u8; 3]);

impl Record {
    /// The record after `rule`, if that allows the signature.
    pub fn after(self, rule: impl FnOnce(&mut VotingRecord) -> bool) -> Option<Self> {
        let [last_voted, last_newview, locked] = self.0.map(|view| View(view.into()));
        let mut full =
            VotingRecord { last_voted, last_newview, locked, ..VotingRecord::new(Epoch(0)) };
        rule(&mut full)
            .then(|| Self([full.last_voted, full.last_newview, full.locked].map(|v| v.0 as u8)))
    }
}

/// A block that has a QC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Certified {
    pub parent: u8,
    pub anchor: u8,
    pub is_direct: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    pub records: [Record; HONEST],
    pub blocks: [Option<Certified>; VIEWS],
    /// For each view that has a TC, the lowest QC that one names.
    pub tcs: [Option<u8>; VIEWS],
    pub certified_twice: bool,
}

impl State {
    pub fn genesis() -> Self {
        let mut state = Self::default();
        state.blocks[0] = Some(Certified { is_direct: true, ..Certified::default() });
        state
    }

    /// The certified blocks and their views, from the genesis on.
    pub fn certified(&self) -> impl Iterator<Item = (u8, Certified)> {
        (0..).zip(self.blocks).filter_map(|(view, block)| Some((view, block?)))
    }

    pub fn block(&self, view: u8) -> Certified {
        self.blocks[usize::from(view)].expect("parents and anchors are certified")
    }

    /// The highest block that some QC proves committed.
    pub fn tip(&self) -> u8 {
        self.certified().map(|(_, block)| block.anchor).max().unwrap_or_default()
    }

    /// The views of the tip and its ancestors, without the genesis.
    pub fn committed(&self) -> impl Iterator<Item = u8> {
        std::iter::successors(Some(self.tip()), |view| Some(self.block(*view).parent))
            .take_while(|view| *view > 0)
    }

    pub fn is_forked(&self) -> bool {
        let is_on_chain = |anchor| anchor == 0 || self.committed().any(|view| view == anchor);
        !self.certified().all(|(_, block)| is_on_chain(block.anchor))
    }
}
