//! The valid blocks that descend from the last committed one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::proof::CommitProof;
use super::standings::Dummy;
use super::state::ChainState;
use super::validity::InvalidBlock;
use crate::committee::Committee;
use crate::primitives::Height;
use crate::safety::commits_parent;
use crate::types::{BatchRef, Block, BlockRef, Qc};

/// How many decided blocks may wait for their batches before the tree takes no more.
const MAX_DECIDED: usize = 1024;
/// A replica that keeps in step may lack the blocks of so many views.
const NEAR_VIEWS: u64 = 4;

pub(crate) struct Node {
    pub block: Arc<Block>,
    pub state: Arc<ChainState>,
    pub dummies: Vec<Dummy>,
    pub qc: Option<Arc<Qc>>,
    /// When it came as a proposal. Its batches may then be on their way too.
    pub proposed_at: Option<Duration>,
}

/// A block is *decided* once S4 proves it committed. It becomes the root, and is committed on this
/// replica, once its batches are here too.
pub(crate) struct Tree {
    root: Arc<ChainState>,
    nodes: BTreeMap<BlockRef, Node>,
    /// The decided blocks above the root, lowest first.
    decided: VecDeque<BlockRef>,
    /// Two decided blocks of which neither descends from the other.
    fork: Option<Height>,
    /// The epoch's last block, once a proof has shown it committed.
    end: Option<BlockRef>,
}

impl Tree {
    pub fn new(root: Arc<ChainState>) -> Self {
        Self { root, nodes: BTreeMap::new(), decided: VecDeque::new(), fork: None, end: None }
    }

    pub fn root(&self) -> &Arc<ChainState> {
        &self.root
    }

    pub fn node(&self, block: &BlockRef) -> Option<&Node> {
        self.nodes.get(block)
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = &Node> {
        self.nodes.values()
    }

    /// The state after `block`, if that is the root or above it.
    pub fn state(&self, block: &BlockRef) -> Option<&Arc<ChainState>> {
        if *block == self.root.block {
            Some(&self.root)
        } else {
            self.node(block).map(|node| &node.state)
        }
    }

    /// The state after the highest block, certified or not.
    pub fn top(&self) -> &ChainState {
        self.nodes().next_back().map_or(&self.root, |node| &node.state)
    }

    pub fn top_certified(&self) -> BlockRef {
        let node = self.nodes().rfind(|node| node.qc.is_some());
        node.map_or(self.root.block, |node| node.state.block)
    }

    /// `block` and its ancestors above the root, highest first.
    pub fn ancestry(&self, block: &BlockRef) -> impl Iterator<Item = &Node> {
        std::iter::successors(self.node(block), |node| self.node(&node.block.parent()))
    }

    pub fn decided(&self) -> impl Iterator<Item = &Node> {
        self.decided.iter().map(|block| &self.nodes[block])
    }

    pub fn last_decided(&self) -> BlockRef {
        self.decided.back().copied().unwrap_or(self.root.block)
    }

    pub fn is_full(&self) -> bool {
        self.room() == 0
    }

    /// How many more decided blocks it takes.
    pub fn room(&self) -> usize {
        MAX_DECIDED.saturating_sub(self.decided.len())
    }

    /// The height at which certificates decided two different blocks, if they ever did. That takes
    /// a third of the weight or more to be faulty.
    pub fn fork(&self) -> Option<Height> {
        self.fork
    }

    /// S7: whether a `certified` block is too far from those here to be taken for their descendant.
    pub fn is_adrift(&self, certified: &BlockRef) -> bool {
        let is_far = self.state(certified).is_none()
            && self.end.is_none_or(|end| self.state(&end).is_none())
            && certified.view.0.saturating_sub(self.top_certified().view.0) > NEAR_VIEWS;
        self.fork.is_some() || (is_far && self.last_decided().height > Height(0))
    }

    /// Every block that is certified after an anchor descends from it, and so is higher.
    pub fn compare_certified(&mut self, certified: &BlockRef) {
        if self.state(certified).is_none() {
            let anchor = self.state(&self.top_certified()).expect("it is in the tree").anchor;
            if certified.view > anchor.view && certified.height <= anchor.height {
                self.fork = Some(certified.height);
            }
        }
    }

    /// A run of certified blocks proves a fork if it commits a rival of the last decided block.
    pub fn compare_run(&mut self, blocks: &[Arc<Block>]) {
        let last = self.last_decided();
        let place = blocks.iter().position(|block| block.parent().height == last.height);
        if let Some(above) = place.map(|place| &blocks[place..])
            && above[0].parent() != last
            && above.iter().any(|block| commits_parent(&***block))
        {
            self.fork = Some(last.height);
        }
    }

    pub fn names(&self, batch: &BatchRef) -> bool {
        self.nodes().any(|node| node.block.payload.binary_search(batch).is_ok())
    }

    /// Adds a new block whose parent is here and whose signatures hold.
    pub fn insert(
        &mut self,
        committee: &Committee,
        block: Arc<Block>,
        proposed_at: Option<Duration>,
    ) -> Result<(), InvalidBlock> {
        let parent = self.state(&block.parent()).expect("the caller looked for the parent");
        parent.check_child(committee, &block)?;
        let (state, dummies) = parent.child(committee, &block);
        self.certify(&block.certificates.qc);
        let node = Node { block, state: Arc::new(state), dummies, qc: None, proposed_at };
        self.nodes.insert(node.state.block, node);
        Ok(())
    }

    /// Notes a verified QC, and decides the anchor of its block (S4), if the block is here.
    pub fn certify(&mut self, qc: &Arc<Qc>) {
        let Some(node) = self.nodes.get_mut(&qc.block).filter(|node| node.qc.is_none()) else {
            return;
        };
        node.qc = Some(qc.clone());
        let ChainState { block, anchor, end, .. } = *node.state;
        // E2: commit stops at the end of the epoch.
        let anchor = end.map_or(anchor, |end| end.min(anchor));
        self.decide(if self.end == Some(block) { block } else { anchor });
    }

    /// Takes a proof's word that `end` is committed. It is decided once it is here with its QC.
    pub fn close(&mut self, end: BlockRef) {
        self.end = Some(end);
        if end.height <= self.last_decided().height && end != self.last_decided() {
            self.fork = Some(end.height);
        }
        if self.node(&end).is_some_and(|node| node.qc.is_some()) {
            self.decide(end);
        }
    }

    /// The blocks above `block` that prove it committed, if they are here.
    pub fn proof_above(&self, block: &BlockRef) -> Option<CommitProof> {
        let committing = self
            .nodes()
            .filter(|node| commits_parent(&**node.block) && node.block.height() > block.height);
        committing.filter_map(|node| Some((node, node.qc.clone()?))).find_map(|(node, qc)| {
            let path = self
                .ancestry(&node.state.block)
                .take_while(|one| one.block.height() > block.height);
            let mut headers: Vec<_> = path.map(|one| one.block.header()).collect();
            headers.reverse();
            (headers[0].parent == *block).then_some(CommitProof { headers, qc })
        })
    }

    fn decide(&mut self, anchor: BlockRef) {
        let last = self.last_decided();
        if anchor.height <= last.height {
            return;
        }
        let path = self.ancestry(&anchor).take_while(|node| node.block.height() > last.height);
        let path: Vec<_> = path.map(|node| (node.block.parent(), node.state.block)).collect();
        if path.last().is_some_and(|(parent, _)| *parent == last) {
            self.decided.extend(path.into_iter().rev().map(|(_, block)| block));
        } else {
            self.fork = Some(last.height);
        }
    }

    /// Makes the lowest decided block the root. Gives it, and the blocks that it rules out.
    pub fn advance_root(&mut self) -> Option<(Node, Vec<Node>)> {
        let node = self.nodes.remove(&self.decided.pop_front()?)?;
        let abandoned = self.set_root(node.state.clone());
        Some((node, abandoned))
    }

    /// Moves the root up to a committed block, and gives the blocks that do not descend from it.
    pub fn set_root(&mut self, root: Arc<ChainState>) -> Vec<Node> {
        let height = root.block.height;
        self.root = root;
        let mut abandoned = Vec::new();
        if self.nodes.first_key_value().is_some_and(|(lowest, _)| lowest.height <= height) {
            self.decided.retain(|block| block.height > height);
            // Parents come before their children, so one pass finds every descendant of a rival.
            for (block, node) in std::mem::take(&mut self.nodes) {
                if self.state(&node.block.parent()).is_some() {
                    self.nodes.insert(block, node);
                } else {
                    abandoned.push(node);
                }
            }
            if self.decided.front().is_some_and(|block| !self.nodes.contains_key(block)) {
                self.decided.clear();
                self.fork = Some(height);
            }
        }
        abandoned
    }
}
