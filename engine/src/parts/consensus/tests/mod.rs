mod block_store;
mod budget;
mod early;
mod evidence;
mod pacemaker;
mod progress;
mod proposals;
mod recovery;
mod signing;
mod tallies;
mod vote_collector;

use std::sync::Arc;

use super::block_store::BlockStore;
use super::proposing::Turn;
use super::{Consensus, Start};
use crate::api::{Offence, TimeoutReason};
use crate::chain::{ChainState, Tree};
use crate::crypto::Along;
use crate::io::{Held, Message};
use crate::parts::common::Io;
use crate::safety::VotingRecord;
use crate::tests::fixture::{Fixture, ME, Outputs, at, new_record};
use crate::types::{Block, BlockContent, Certificates};

/// A block store at the genesis.
fn store(f: &Fixture) -> BlockStore {
    let (highest, tree) = (f.genesis(), Tree::new(f.tree.root().clone()));
    BlockStore::new(f.config.clone(), highest.qc.block, highest, tree)
}

/// The other parts lack nothing for a vote.
fn ready(_: &ChainState, _: &Block) -> Option<TimeoutReason> {
    None
}

/// The whole part, with no other around it.
struct Subject {
    f: Fixture,
    io: Io,
    consensus: Consensus,
}

impl Subject {
    fn new() -> Self {
        Self::start(Fixture::new(ME), new_record(), false)
    }

    /// Starts from the fixture's blocks, as if they had been stored.
    fn start(mut f: Fixture, record: VotingRecord, sign_without_record: bool) -> Self {
        let (io, empty) = (f.io(), Tree::new(f.tree.root().clone()));
        let start = Start {
            linked: Default::default(),
            genesis: f.genesis().qc.block,
            is_open: true,
            highest: f.highest.clone(),
            tree: std::mem::replace(&mut f.tree, empty),
            evidence: Vec::new(),
            committees: Vec::new(),
            sign_without_record,
        };
        let consensus = Consensus::new(f.config.clone(), f.notary(record), start, &io);
        let mut subject = Self { f, io, consensus };
        subject.advance();
        subject.take();
        subject
    }

    fn advance(&mut self) {
        self.consensus.advance(&self.f.links, &mut self.io);
    }

    fn turn(&mut self) -> Option<Turn> {
        self.consensus.turn(&mut self.io)
    }

    fn set_time(&mut self, millis: u64) {
        self.io.clock.begin_step(at(millis));
    }

    fn receive(&mut self, from: usize, message: Message) -> Result<(), Offence> {
        let verdict = self.consensus.on_message(
            self.f.key(from),
            message,
            &mut Along::default(),
            &mut self.io,
        );
        self.advance();
        verdict
    }

    /// The block comes from its leader.
    fn offer(&mut self, block: &Block) -> Result<(), Offence> {
        let proposal = self.f.forge.proposal(BlockContent::clone(block));
        self.receive(self.f.committee().leader(block.view).get(), Message::Proposal(proposal))
    }

    fn offer_all(&mut self, blocks: &[Arc<Block>]) {
        blocks.iter().for_each(|block| self.offer(block).unwrap());
    }

    fn show(&mut self, highest: Certificates) {
        self.receive(0, Message::Certificates { highest, ask: false }).unwrap();
    }

    /// Votes for all that it may, and gives their views.
    fn vote(&mut self) -> Vec<u64> {
        let mut views = Vec::new();
        for block in self.consensus.candidates() {
            if self.consensus.may_vote(&block, ready, &mut self.io) {
                self.consensus.vote(&block, &mut self.io).unwrap();
                views.push(block.view.0);
            }
        }
        views
    }

    fn take(&mut self) -> Outputs {
        self.f.take(&mut self.io)
    }

    /// Hands back what waited for the disk, and gives only what follows from that.
    fn sync(&mut self) -> Outputs {
        for held in self.take().held {
            match self.consensus.lend_notary().0.complete(held).unwrap() {
                Held::Proposal(own) => self.consensus.on_own_proposal(own, &mut self.io),
                Held::Vote(own) => self.consensus.on_own_vote(own, None, &mut self.io),
                Held::NewView(own) => self.consensus.on_own_newview(own, &mut self.io),
                other => panic!("consensus does not hold {other:?}"),
            }
        }
        self.take()
    }

    fn highest(&self) -> &Certificates {
        self.consensus.info(&self.f.lineage, &self.f.links).highest
    }
}
