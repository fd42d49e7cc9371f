//! The execution results that this node and its peers have reached (X2, X3).

use std::collections::BTreeMap;

use crate::api::NodeError;
use crate::chain::ChainState;
use crate::committee::Committee;
use crate::parts::common::{Disagreement, highest_reached};
use crate::primitives::{Digest, Height, Members, ValidatorIndex, Weight};
use crate::types::ExecutionResult;

const RESULTS_PER_VALIDATOR: usize = 256;

pub(super) struct Results {
    committee: Committee,
    me: Option<ValidatorIndex>,
    /// Kept until a block that certifies a later one has been applied, to be compared with it.
    own: BTreeMap<Height, ExecutionResult>,
    /// Everyone's, this node's too, above `floor`.
    reported: Vec<BTreeMap<Height, Digest>>,
    /// The height of the last committed block's result. No block can name a lower one.
    floor: Height,
    disagreement: Option<Disagreement>,
}

impl Results {
    pub fn new(committee: Committee, me: Option<ValidatorIndex>, floor: Height) -> Self {
        let reported = vec![BTreeMap::new(); committee.size()];
        Self { committee, me, own: BTreeMap::new(), reported, floor, disagreement: None }
    }

    /// The peers of a new epoch have reported nothing yet. A doubt stays, and names those who do.
    pub fn for_epoch(
        &self,
        committee: Committee,
        me: Option<ValidatorIndex>,
        floor: Height,
    ) -> Self {
        let mut results = Self::new(committee, me, floor);
        self.own.values().for_each(|result| _ = results.reach(*result));
        let stays = |one| results.committee.index_of(&self.committee.validator(one).key);
        let disagreement = self.disagreement.map(|Disagreement { height, differing }| {
            Disagreement { height, differing: differing.iter().filter_map(stays).collect() }
        });
        Self { disagreement, ..results }
    }

    /// Notes one's own result, and gives what to report of it, if it can still be of use.
    pub fn reach(&mut self, result: ExecutionResult) -> Option<(Height, Digest)> {
        let result = result.without_committee();
        insert_bounded(&mut self.own, result.height, result);
        let digest = (result.height > self.floor).then(|| result.digest())?;
        self.note_report(self.me?, result.height, digest);
        Some((result.height, digest))
    }

    pub fn note_report(&mut self, reporter: ValidatorIndex, height: Height, digest: Digest) {
        if height > self.floor {
            insert_bounded(&mut self.reported[reporter.get()], height, digest);
            self.look_for_disagreement(reporter, height, digest);
        }
    }

    /// The height that a quorum has executed, whatever it gave.
    pub fn executed_by_quorum(&self) -> Height {
        let heights = self.committee.indexes().zip(&self.reported);
        let heights = heights.filter_map(|(one, all)| Some((one, *all.last_key_value()?.0)));
        highest_reached(&self.committee, heights, |weight| weight >= self.committee.quorum())
            .unwrap_or(self.floor)
    }

    pub fn disagreement(&self) -> Option<Disagreement> {
        self.disagreement
    }

    /// X5: a node doubts its result once a third of the weight, and so someone honest, has reported
    /// another.
    fn look_for_disagreement(&mut self, reporter: ValidatorIndex, height: Height, digest: Digest) {
        let own = self.me.and_then(|me| self.reported[me.get()].get(&height));
        let Some(own) = own.filter(|own| **own != digest || Some(reporter) == self.me) else {
            return;
        };
        let differs = |peer: &ValidatorIndex| {
            self.reported[peer.get()].get(&height).is_some_and(|theirs| theirs != own)
        };
        let differing: Members = self.committee.indexes().filter(differs).collect();
        if !self.committee.is_under_third(self.committee.weight_of(differing))
            && self.disagreement.is_none_or(|known| height <= known.height)
        {
            self.disagreement = Some(Disagreement { height, differing });
        }
    }

    pub fn forget_reports_of(&mut self, peer: ValidatorIndex) {
        self.reported[peer.get()].clear();
    }

    pub fn own_reports(&self) -> impl DoubleEndedIterator<Item = (Height, Digest)> {
        let own = self.me.into_iter().flat_map(|me| &self.reported[me.get()]);
        own.map(|(height, digest)| (*height, *digest))
    }

    /// X2: a child of `parent` carries the newest result that a quorum has reported. But it does not
    /// pass over the result of a `snapshot`, so that a quorum certifies that very state (K3).
    pub fn choose(&self, parent: &ChainState, snapshot: Option<Height>) -> ExecutionResult {
        let snapshot = self.own_reports().filter(|(height, _)| Some(*height) == snapshot);
        snapshot
            .chain(self.own_reports().rev())
            .filter(|(height, _)| parent.result.height < *height && *height <= parent.anchor.height)
            .filter(|(height, digest)| self.backing(*height, digest) >= self.committee.quorum())
            .find_map(|(height, _)| self.own.get(&height).copied())
            .unwrap_or(parent.result)
    }

    /// X3: a voter accepts the parent's result, one that it reached, or one that over a third reported.
    pub fn accepts(&self, parent: &ChainState, result: &ExecutionResult) -> bool {
        let reached = result.without_committee();
        *result == parent.result
            || self.own.get(&result.height) == Some(&reached)
            || self.committee.exceeds_third(self.backing(result.height, &reached.digest()))
    }

    /// X3: a node whose own result contradicts a certified one stops. X5: its doubt ends only
    /// when the two are equal, at that height or above.
    pub fn compare(&mut self, certified: &ExecutionResult) -> Result<(), NodeError> {
        match self.own.get(&certified.height) {
            Some(own) if *own != certified.without_committee() => Err(NodeError::Diverged {
                height: own.height,
                own: own.root,
                certified: certified.root,
            }),
            Some(_) => {
                self.disagreement.take_if(|known| known.height <= certified.height);
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// Drops one's own results below one that has been compared.
    pub fn forget_own_below(&mut self, height: Height) {
        drop_below(&mut self.own, height);
    }

    pub fn raise_floor(&mut self, floor: Height) {
        if floor > self.floor {
            self.floor = floor;
            self.reported.iter_mut().for_each(|reported| drop_below(reported, floor.next()));
        }
    }

    #[cfg(any(test, feature = "sim"))]
    pub fn size(&self) -> usize {
        self.own.len() + self.reported.iter().map(BTreeMap::len).sum::<usize>()
    }

    fn backing(&self, height: Height, digest: &Digest) -> Weight {
        let reporters = self.committee.indexes().zip(&self.reported);
        reporters
            .filter(|(_, reported)| reported.get(&height) == Some(digest))
            .map(|(reporter, _)| self.committee.weight(reporter))
            .sum()
    }
}

/// Makes room in the middle. The oldest results are what a slow peer reaches next, and the newest
/// are where everyone meets once they have caught up, so a quorum always finds one in common.
fn insert_bounded<T>(results: &mut BTreeMap<Height, T>, height: Height, result: T) {
    results.insert(height, result);
    if results.len() > RESULTS_PER_VALIDATOR
        && let Some(middle) = results.keys().nth(RESULTS_PER_VALIDATOR / 2).copied()
    {
        results.remove(&middle);
    }
}

fn drop_below<T>(results: &mut BTreeMap<Height, T>, height: Height) {
    while let Some(old) = results.first_entry().filter(|result| *result.key() < height) {
        old.remove();
    }
}
