//! Fetching the blocks of an epoch whose keys this node has no reason to trust.
//!
//! A QC by old keys proves nothing, but a trusted committee has vouched for the epoch's last block,
//! and each block hashes its parent. So the node walks back from that block, keeping one id for
//! each run, and then takes the runs in order, each only if it ends in the id that it kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::chain::Tree;
use crate::io::{ANSWER_BYTES, MAX_ANSWERED_BLOCKS, Run};
use crate::primitives::{Height, PublicKey};
use crate::types::{Block, BlockRef, is_chain};

pub(super) struct Waypoints {
    /// Blocks that are known to be in the chain, highest first. Never empty.
    blocks: Vec<BlockRef>,
    /// How many blocks an answer is expected to hold.
    span: u64,
    /// How many answers each peer owes, late ones included. A peer could slow the walk with any more.
    owed: BTreeMap<PublicKey, u32>,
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
        Self { blocks: vec![end], span: MAX_ANSWERED_BLOCKS as u64, owed: BTreeMap::new() }
    }

    pub fn note_request(&mut self, peer: PublicKey) {
        let owed = self.owed.entry(peer).or_default();
        *owed = owed.saturating_add(1);
    }

    pub fn forget(&mut self, peer: &PublicKey) {
        self.owed.remove(peer);
    }

    /// The height from which to ask for the next run.
    pub fn next(&mut self, tree: &Tree) -> Height {
        let decided = tree.last_decided().height;
        let is_reached = |block: &BlockRef| block.height <= decided || tree.node(block).is_some();
        while self.blocks.len() > 1 && self.blocks.pop_if(|block| is_reached(block)).is_some() {}
        Height(self.lowest().height.next().0.saturating_sub(self.span)).max(decided.next())
    }

    pub fn vet(&mut self, peer: &PublicKey, run: Option<Run>, tree: &Tree) -> Vetted {
        let Some(owed) = self.owed.get_mut(peer).filter(|owed| **owed > 0) else {
            return Vetted::Useless;
        };
        *owed -= 1;
        let Some((mut blocks, qc)) = run else { return Vetted::Useless };
        let (lowest, fitting) = (self.lowest(), (blocks.len() as u64 * 3 / 4).max(1));
        // No block has half an answer's size, so one that had to leave a block out is over that.
        let size = |block: &Arc<Block>| borsh::object_length(block).unwrap_or(0);
        let is_full = blocks.iter().map(size).sum::<usize>() > ANSWER_BYTES / 2;
        let Some(last) = blocks.iter().position(|block| block.reference() == lowest) else {
            if !is_full || fitting >= self.span {
                return Vetted::Useless;
            }
            // By half at most, which is what the next true answer gives back at least.
            self.span = fitting.max(self.span / 2);
            return Vetted::Traced;
        };
        let qc = blocks.get(last + 1).map_or(qc, |child| child.certificates.qc.clone());
        blocks.truncate(last + 1);
        if !is_chain(&blocks) {
            return Vetted::Useless;
        }
        // Nothing vouches for an answer that has shrunk it, so a true one undoes that.
        let span = if is_full { self.span } else { self.span * 2 };
        self.span = span.max(fitting).min(MAX_ANSWERED_BLOCKS as u64);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixture::{Fixture, ME, members};
    use crate::types::BlockContent;

    #[test]
    fn only_a_peer_that_was_asked_can_shorten_the_runs_and_a_true_answer_undoes_it() {
        let mut f = Fixture::new(ME);
        let (first, batch) = (f.block(&f.genesis()), f.batch(0, 0).reference);
        let child = |parent: &Block, batches| {
            let mut content = BlockContent { payload: vec![batch; batches], ..(**first).clone() };
            content.certificates.qc = f.forge.qc(parent.reference(), members([]));
            Arc::new(Block::new(content))
        };
        let chain = std::iter::successors(Some(first.clone()), |last| Some(child(last, 100)));
        let chain: Vec<_> = chain.take(800).collect();
        let run = |blocks: &[Arc<Block>]| Some((blocks.to_vec(), f.genesis().qc));
        let junk = [child(&first, 20_000)];
        let (mut waypoints, peer) = (Waypoints::new(chain[599].reference()), f.key(0));

        let mut answer = |is_asked: bool, blocks| {
            is_asked.then(|| waypoints.note_request(peer));
            waypoints.vet(&peer, run(blocks), &f.tree);
            waypoints.next(&f.tree).0
        };
        assert_eq!([answer(false, &junk), answer(false, &chain[599..600])], [89, 89]);
        assert_eq!([answer(true, &junk), answer(false, &chain[599..])], [345, 345]);
        assert_eq!((0..8).map(|_| answer(true, &junk)).max(), Some(600));
        // One that is not full, and one that is.
        assert_eq!(answer(true, &chain[599..639]), 570);
        assert_eq!(answer(true, &chain[598..]), 448);
    }
}
