//! Fetching the blocks of an epoch whose keys this node has no reason to trust.
//!
//! A QC by old keys proves nothing, but a trusted committee has vouched for the epoch's last block,
//! and each block hashes its parent. So the node walks back from that block, keeping one id for
//! each run, and then takes the runs in order, each only if it ends in the id that it kept.

use std::sync::Arc;

use crate::chain::Tree;
use crate::io::{ANSWER_BYTES, MAX_ANSWERED_BLOCKS, Run};
use crate::primitives::Height;
use crate::types::{Block, BlockRef, is_chain};

pub(super) struct Waypoints {
    /// Blocks that are known to be in the chain, highest first. Never empty.
    blocks: Vec<BlockRef>,
    /// How many blocks an answer is expected to hold.
    span: u64,
}

/// What a run is good for.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Vetted {
    /// This much of it is in the chain, and joins on to the tree.
    Run(Run),
    /// It has shown where to ask next.
    Traced,
    Useless,
}

impl Waypoints {
    pub fn new(end: BlockRef) -> Self {
        Self { blocks: vec![end], span: MAX_ANSWERED_BLOCKS as u64 }
    }

    /// The height from which to ask for the next run.
    pub fn next(&mut self, tree: &Tree) -> Height {
        let decided = tree.last_decided().height;
        let is_reached = |block: &BlockRef| block.height <= decided || tree.node(block).is_some();
        while self.blocks.len() > 1 && self.blocks.pop_if(|block| is_reached(block)).is_some() {}
        Height(self.lowest().height.next().0.saturating_sub(self.span)).max(decided.next())
    }

    pub fn vet(&mut self, (mut blocks, qc): Run, tree: &Tree) -> Vetted {
        let lowest = self.lowest();
        // No block has half an answer's size, so one that had to leave a block out is over that.
        let size = |block: &Arc<Block>| borsh::object_length(block).unwrap_or(0);
        let is_full = blocks.iter().map(size).sum::<usize>() > ANSWER_BYTES / 2;
        let Some(last) = blocks.iter().position(|block| block.reference() == lowest) else {
            let span = (blocks.len() as u64 * 3 / 4).max(1);
            if !is_full || span >= self.span {
                return Vetted::Useless;
            }
            self.span = span;
            return Vetted::Traced;
        };
        let qc = blocks.get(last + 1).map_or(qc, |child| child.certificates.qc.clone());
        blocks.truncate(last + 1);
        if !is_chain(&blocks) {
            return Vetted::Useless;
        }
        if !is_full {
            self.span = (self.span * 2).min(MAX_ANSWERED_BLOCKS as u64);
        }
        if let Some(first) = blocks.iter().position(|block| tree.state(&block.parent()).is_some()) {
            return Vetted::Run((blocks.split_off(first), qc));
        }
        if blocks[0].parent().height <= tree.last_decided().height {
            return Vetted::Useless;
        }
        self.blocks.push(blocks[0].parent());
        Vetted::Traced
    }

    fn lowest(&self) -> BlockRef {
        *self.blocks.last().expect("the epoch's last block stays")
    }
}
