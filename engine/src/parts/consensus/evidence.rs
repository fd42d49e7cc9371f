//! Keeping proof of double signing until the chain holds it, in its own epoch or a later one (E7).

use std::collections::BTreeMap;

use crate::api::{Event, Offence};
use crate::chain::{ChainState, Tree};
use crate::crypto::Verifier;
use crate::io::{Message, Outbox, Stored};
use crate::primitives::{Epoch, Members, PublicKey, ValidatorIndex};
use crate::types::{Block, BlockRef, Evidence};

/// How many proofs are shown again at a time.
const SHOWN: usize = 16;

pub(super) struct EvidencePool {
    epoch: Epoch,
    /// The first verified proof against each validator of each epoch. More would prove no more, and
    /// would let it fill the disk. Here and in the store, one names its epoch for as long as it waits.
    all: BTreeMap<(Epoch, ValidatorIndex), Evidence>,
}

impl EvidencePool {
    /// For a chain that is in `epoch`, and has `convicted` these in it.
    pub fn new(epoch: Epoch, convicted: Members, stored: Vec<(Epoch, Evidence)>) -> Self {
        let entry = |(of, mut evidence): (Epoch, Evidence)| {
            if of == epoch {
                evidence.epoch = (!convicted.contains(evidence.offender)).then_some(epoch);
            }
            ((of, evidence.offender), evidence)
        };
        Self { epoch, all: stored.into_iter().map(entry).collect() }
    }

    /// What the next epoch's pool starts from.
    pub fn stored(&self) -> Vec<(Epoch, Evidence)> {
        self.all.iter().map(|((epoch, _), evidence)| (*epoch, evidence.clone())).collect()
    }

    /// Takes a peer's evidence of `epoch`, if the chain has got that far.
    pub fn receive(
        &mut self,
        (epoch, evidence): (Epoch, &Evidence),
        verifier: &mut Verifier,
        outbox: &mut Outbox,
    ) -> Result<(), Offence> {
        let is_known = epoch == self.epoch || verifier.earlier(epoch).is_some();
        if is_known && !self.all.contains_key(&(epoch, evidence.offender)) {
            let evidence = evidence.with_epoch((epoch != self.epoch).then_some(epoch));
            if !verifier.evidence(&evidence) {
                return Err(Offence::Signature);
            }
            self.keep(&evidence, verifier, outbox);
        }
        Ok(())
    }

    /// Stores and logs verified evidence, and tells whether it is the first against its offender.
    pub fn keep(&mut self, evidence: &Evidence, verifier: &Verifier, outbox: &mut Outbox) -> bool {
        let epoch = evidence.epoch.unwrap_or(self.epoch);
        let is_first = !self.all.contains_key(&(epoch, evidence.offender));
        if is_first {
            self.store(epoch, evidence.with_epoch(Some(epoch)), outbox);
            let evidence = Box::new(evidence.with_epoch(None));
            outbox.event(match verifier.earlier(epoch).cloned() {
                Some(committee) => Event::LateEquivocation { committee, evidence },
                None => Event::Equivocation(evidence),
            });
        }
        is_first
    }

    /// What a committed `block` carries waits no longer, nor does any against those whom it leaves
    /// `convicted`.
    pub fn on_commit(
        &mut self,
        block: &Block,
        ChainState { convicted, .. }: &ChainState,
        verifier: &Verifier,
        outbox: &mut Outbox,
    ) {
        block.evidence.iter().for_each(|evidence| _ = self.keep(evidence, verifier, outbox));
        let is_carried = |(epoch, one): &(Epoch, &Evidence)| {
            (*epoch == self.epoch && convicted.contains(one.offender)) || carries(block, one)
        };
        let carried = self.waiting().filter(is_carried);
        let carried: Vec<_> = carried.map(|(epoch, one)| (epoch, one.with_epoch(None))).collect();
        carried.into_iter().for_each(|(epoch, evidence)| self.store(epoch, evidence, outbox));
    }

    /// What a block should carry of this epoch if the chain has `convicted` these already.
    pub fn lacking(&self, convicted: Members) -> Vec<Evidence> {
        let lacking = self
            .waiting()
            .filter(|(epoch, one)| *epoch == self.epoch && !convicted.contains(one.offender));
        lacking.map(|(_, one)| one.with_epoch(None)).collect()
    }

    /// E7: a child of `parent` carries the oldest evidence of an earlier epoch that the chain lacks.
    pub fn late(&self, parent: &BlockRef, tree: &Tree) -> Option<Evidence> {
        let mut late = self.waiting().filter(|(epoch, _)| *epoch < self.epoch).map(|(_, one)| one);
        late.find(|one| !tree.ancestry(parent).any(|node| carries(&node.block, one))).cloned()
    }

    /// Whether the chain lacks any.
    pub fn is_waiting(&self) -> bool {
        self.waiting().next().is_some()
    }

    pub fn is_against(&self, member: ValidatorIndex) -> bool {
        self.all.contains_key(&(self.epoch, member))
    }

    /// Shows what waits to those who can put it into a block.
    pub fn show(&self, members: &[PublicKey], outbox: &mut Outbox) {
        for (epoch, evidence) in self.waiting().take(SHOWN) {
            let message = Message::Evidence(Box::new(evidence.with_epoch(None)));
            outbox.send_in(epoch, members.to_vec(), message);
        }
    }

    fn waiting(&self) -> impl Iterator<Item = (Epoch, &Evidence)> {
        self.all.values().filter_map(|evidence| Some((evidence.epoch?, evidence)))
    }

    fn store(&mut self, epoch: Epoch, evidence: Evidence, outbox: &mut Outbox) {
        outbox.write_in(epoch, Stored::Evidence(Box::new(evidence.clone())));
        self.all.insert((epoch, evidence.offender), evidence);
    }
}

/// Whether `block` carries late evidence against the same validator of the same epoch.
fn carries(block: &Block, evidence: &Evidence) -> bool {
    let late = block.split_evidence().1;
    late.is_some_and(|late| (late.epoch, late.offender) == (evidence.epoch, evidence.offender))
}
