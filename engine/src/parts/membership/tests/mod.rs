mod change;
mod handover;
mod history;
mod peers;

use std::sync::Arc;

use super::Membership;
use crate::api::Options;
use crate::chain::{ChainState, CommitProof, Lineage};
use crate::committee::{Committee, CommitteeSpec};
use crate::crypto::Scheme;
use crate::parts::common::{Fault, Io};
use crate::primitives::Epoch;
use crate::tests::fixture::{Fixture, Outputs, at, spec};

struct Subject {
    f: Fixture,
    io: Io,
    membership: Membership,
}

/// The committee of `epoch`, with the keys of these numbers.
fn committee(epoch: u64, numbers: &[usize]) -> Committee {
    let all = spec([1; 5]);
    let validators = numbers.iter().map(|number| all.validators[*number].clone()).collect();
    Committee::new(CommitteeSpec { epoch: Epoch(epoch), validators, ..all }).unwrap()
}

impl Subject {
    /// Node `me` with the file of the first committee, which is keys 0 to 3.
    fn new(me: usize) -> Self {
        Self::with(me, committee(0, &[0, 1, 2, 3]), Options::default())
    }

    /// It has a link to everyone on its roster.
    fn with(me: usize, file: Committee, options: Options) -> Self {
        let f = Fixture::new(me);
        let (mut io, root) = (f.io(), ChainState::genesis(&file));
        let (key, lineage) = (f.key(me), Lineage::new(file.clone()));
        let membership =
            Membership::new((key, true), options, Scheme::StandIn, lineage, (file, &root), &mut io);
        let mut subject = Self { f, io, membership };
        (0..5).for_each(|peer| _ = subject.link(peer, true));
        subject.take();
        subject
    }

    fn link(&mut self, peer: usize, is_up: bool) -> bool {
        self.membership.set_link(self.f.key(peer), is_up, &mut self.io)
    }

    fn take(&mut self) -> Outputs {
        self.f.take(&mut self.io)
    }

    /// The numbers of those on the latest roster, each with whether it is dialled.
    fn roster(&mut self) -> Vec<(usize, bool)> {
        let peers = self.take().roster.expect("the roster has changed").peers;
        let number = |key| self.f.forge.number_of(key).get();
        let mut all: Vec<_> =
            peers.iter().map(|peer| (number(&peer.key), peer.address.is_some())).collect();
        all.sort();
        all
    }

    fn tick_at(&mut self, millis: u64) -> bool {
        self.io.clock.begin_step(at(millis));
        self.membership.tick(&mut self.io)
    }

    /// The proof that epoch 0 hands over to `next`, and the state in which that begins.
    fn end(&mut self, next: &Committee) -> (Arc<CommitProof>, ChainState) {
        let [.., end] = self.f.blocks_to(next.spec().clone());
        let child = self.f.block(&self.f.certify(&end));
        let (headers, qc) = (vec![end.header(), child.header()], self.f.certify(&child).qc);
        let genesis = self.f.state(&end).next_genesis(self.f.committee(), next);
        (Arc::new(CommitProof { headers, qc }), genesis)
    }

    fn hear_end(&mut self, from: usize, proof: &Arc<CommitProof>) -> Result<(), Fault> {
        self.membership.on_end(self.f.key(from), Epoch(0), proof.clone(), &mut self.io)
    }

    /// Learns of the end of epoch 0 and enters that of `next`.
    fn hand_over(&mut self, next: &Committee) -> ChainState {
        let (proof, genesis) = self.end(next);
        self.hear_end(0, &proof).unwrap();
        self.membership.begin_epoch(next.clone(), &genesis, &mut self.io);
        genesis
    }
}
