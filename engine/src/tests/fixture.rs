//! What the unit tests share: a committee with all its keys, blocks and certificates made to order,
//! and a way to see what a part has asked for. Nothing here runs a replica.

use std::sync::Arc;
use std::time::Duration;

use crate::api::{Event, Options, Receipt, Roster, SubmitError};
use crate::chain::{
    ChainState, Commit, Committed, Contents, Endorsement, Lineage, Manifest, ResultProof,
    SnapshotId, Tree, chunk_digest,
};
use crate::committee::{Committee, CommitteeSpec};
use crate::crypto::Scheme;
use crate::io::{Held, Job, Message, Now, Output, Query, Stored, Task, Ticket};
use crate::parts::common::{ChainInfo, EpochConfig, Io, Links, Notary, RoundInfo};
use crate::primitives::{
    Digest, Epoch, Height, Members, PublicKey, Signature, Timestamp, ValidatorIndex, View,
};
use crate::safety::VotingRecord;
use crate::sim::{Forge, Setup, Signatures};
use crate::types::{
    Batch, Block, BlockContent, BlockRef, Certificates, Command, Evidence, EvidenceKind,
    ExecutionResult, Position,
};

/// The node under test, unless a test picks another. Of four, it leads views 4, 8 and so on.
pub const ME: usize = 3;
/// The number of a key outside a committee of four.
pub const FOLLOWER: usize = 4;
pub const FALSE_SIGNATURE: Signature = Signature([7; 64]);
/// The default `view_timeout` and `idle_interval`, in milliseconds.
pub const TIMEOUT: u64 = 1000;
pub const IDLE: u64 = 60_000;

/// One node's surroundings: every member is connected, and the chain is at its genesis.
pub struct Fixture {
    pub forge: Forge,
    pub config: EpochConfig,
    pub lineage: Lineage,
    pub links: Links,
    pub tree: Tree,
    pub highest: Certificates,
    pub is_open: bool,
}

/// All that has been asked of the outbox, by kind.
#[derive(Debug, Default)]
pub struct Outputs {
    /// With the numbers of the receivers' keys.
    pub sent: Vec<(Members, Message)>,
    pub stored: Vec<Stored>,
    /// What waited for a sync.
    pub held: Vec<Held>,
    pub events: Vec<Event>,
    pub jobs: Vec<Job>,
    pub tasks: Vec<Task>,
    pub queries: Vec<Query>,
    pub answers: Vec<(Ticket, Result<Receipt, SubmitError>)>,
    pub signings: Vec<(u64, crate::api::SignRequest)>,
    pub probes: Vec<(PublicKey, String)>,
    /// The last one.
    pub roster: Option<Roster>,
}

impl Fixture {
    /// Node `me` among four validators of equal weight, with the default settings.
    pub fn new(me: usize) -> Self {
        Self::of(spec([1; 4]), me)
    }

    pub fn of(spec: CommitteeSpec, me: usize) -> Self {
        let committee = Committee::new(spec).unwrap();
        let forge = Forge::new(committee.clone(), 1, Signatures::StandIn);
        let key = forge.signers[me].public_key();
        let config =
            EpochConfig::new(committee.clone(), &key, &Options::default(), Scheme::StandIn);
        let mut all: Vec<_> = config.others.iter().map(|one| config.key_of(one)).collect();
        all.sort();
        Self {
            links: Links { all, members: config.others, ..Links::default() },
            tree: Tree::new(Arc::new(ChainState::genesis(&committee))),
            highest: forge.genesis(),
            lineage: Lineage::new(committee),
            is_open: true,
            forge,
            config,
        }
    }

    pub fn committee(&self) -> &Committee {
        &self.config.committee
    }

    pub fn key(&self, number: usize) -> PublicKey {
        self.forge.signers[number].public_key()
    }

    pub fn io(&self) -> Io {
        Io::new(at(0), self.committee().clone(), 0)
    }

    pub fn notary(&self, record: VotingRecord) -> Notary {
        let signer =
            self.forge.signers[self.config.me.map_or(FOLLOWER, ValidatorIndex::get)].clone();
        Notary::new(
            self.committee().clone(),
            crate::parts::common::Key::Here(signer),
            record,
            Position::default(),
        )
    }

    pub fn chain(&self) -> ChainInfo<'_> {
        let Self { config, lineage, links, tree, highest, is_open, .. } = self;
        let round = RoundInfo {
            entry: highest.entry(),
            view: highest.entry().next(),
            timeout: config.timing.view_timeout,
            has_parent: tree.state(&highest.qc.block).is_some(),
            proposal_due: Duration::ZERO,
        };
        let is_signing = *is_open && config.me.is_some();
        ChainInfo {
            near: None,
            config,
            lineage,
            links,
            tree,
            highest,
            round,
            is_open: *is_open,
            is_signing,
            last_voted: View(0),
        }
    }

    /// Empties the outbox, as if every write had been synced.
    pub fn take(&self, io: &mut Io) -> Outputs {
        let mut all = Outputs::default();
        for output in io.outbox.drain() {
            match output {
                Output::Send(to, _, message) => all
                    .sent
                    .push((to.iter().map(|key| self.forge.number_of(key)).collect(), message)),
                Output::Sign(id, request) => all.signings.push((id, request)),
                Output::Write(items, sync) => {
                    all.stored.extend(items.into_iter().map(|(_, item)| item));
                    all.held.extend(std::iter::from_fn(|| io.outbox.release(sync?)));
                }
                Output::Serve(_, _, query) => all.queries.push(query),
                Output::Execute(job) => all.jobs.push(job),
                Output::Task(task) => all.tasks.push(task),
                Output::Answer(ticket, answer) => all.answers.push((ticket, answer)),
                Output::Event(event) => all.events.push(event),
                Output::Probe(peer, address) => all.probes.push((peer, address)),
                Output::Roster(roster) => all.roster = Some(roster),
            }
        }
        all
    }

    pub fn genesis(&self) -> Certificates {
        self.forge.genesis()
    }

    /// A QC for `block`. Like a TC, it is signed by all but the node under test.
    pub fn certify(&self, block: &Block) -> Certificates {
        Certificates { qc: self.forge.qc(block.reference(), self.config.others), tc: None }
    }

    /// The QC of `on`, with a TC for `view` that names it.
    pub fn time_out(&self, on: &Certificates, view: u64) -> Certificates {
        let tc = self.forge.tc(View(view), on.qc.view(), self.config.others);
        Certificates { qc: on.qc.clone(), tc: Some(tc) }
    }

    /// The empty block that an honest leader proposes on these certificates.
    pub fn block(&mut self, on: &Certificates) -> Arc<Block> {
        self.block_with(on, |_| {})
    }

    pub fn block_with(
        &mut self,
        on: &Certificates,
        edit: impl FnOnce(&mut BlockContent),
    ) -> Arc<Block> {
        let mut content = self.forge.child(on).expect("the parent is valid");
        edit(&mut content);
        self.forge.proposal(content).block
    }

    /// A valid block that differs from `block` in its timestamp alone.
    pub fn rival(&mut self, block: &Block) -> Arc<Block> {
        self.block_with(&block.certificates, |rival| rival.timestamp.0 += 1)
    }

    /// The first blocks of a chain in which no view times out.
    pub fn blocks<const N: usize>(&mut self) -> [Arc<Block>; N] {
        self.blocks_without(&[])
    }

    /// The first blocks of a chain in which every turn of the `dead` times out.
    pub fn blocks_without<const N: usize>(&mut self, dead: &[usize]) -> [Arc<Block>; N] {
        let mut on = self.genesis();
        std::array::from_fn(|_| {
            let mut block = self.block(&on);
            while dead.contains(&self.committee().leader(block.view).get()) {
                block = self.block(&self.time_out(&on, block.view.0));
            }
            on = self.certify(&block);
            block
        })
    }

    /// A whole epoch: executing its first block names a committee of five, and its third hands over.
    pub fn blocks_to_end(&mut self) -> [Arc<Block>; 3] {
        self.blocks_to(CommitteeSpec { epoch: Epoch(1), ..spec([1; 5]) })
    }

    /// The same for any `next` committee.
    pub fn blocks_to(&mut self, next: CommitteeSpec) -> [Arc<Block>; 3] {
        let [a, b] = self.blocks();
        let end = self.block_with(&self.certify(&b), |end| {
            end.result = ExecutionResult { next_committee: Some(next.digest()), ..result(1) };
            end.commands.push(Command::EndEpoch(Box::new(next)));
        });
        [a, b, end]
    }

    /// The state after a valid block.
    pub fn state(&self, block: &Block) -> &ChainState {
        self.forge.state(&block.reference()).expect("the block is valid")
    }

    /// Puts `blocks` into the tree, with a QC for the last.
    pub fn extend(&mut self, blocks: &[Arc<Block>]) {
        for block in blocks {
            self.tree.insert(&self.config.committee, block.clone(), None).unwrap();
            self.highest = self.certify(block);
        }
        self.tree.certify(&self.highest.qc);
    }

    /// A block without dummies, as it is once committed.
    pub fn committed(&self, block: &Arc<Block>) -> Committed {
        let (qc, state) = (self.certify(block).qc, Arc::new(self.state(block).clone()));
        let commit = Arc::new(Commit { epoch: Epoch(0), qc, state, dummies: Vec::new() });
        Committed { commit, block: block.clone() }
    }

    /// A snapshot of these `chunks` after `block`, whose result its grandchild certifies.
    pub fn manifest(&mut self, block: &Arc<Block>, chunks: &[&[u8]]) -> Arc<Manifest> {
        let commit = self.committed(block).commit;
        let result = ExecutionResult { chain: commit.state.digest(), ..result(block.height().0) };
        let child = self.block(&self.certify(block));
        let carrier = self.block_with(&self.certify(&child), |one| one.result = result);
        let chunks = chunks.iter().map(|chunk| chunk_digest(chunk)).collect();
        Arc::new(Manifest {
            contents: Contents { commit, result, next_committee: None, chunks },
            epoch: Epoch(0),
            certificate: ResultProof { header: carrier.header(), qc: self.certify(&carrier).qc },
        })
    }

    /// What these `signers` make of a snapshot.
    pub fn endorse(&self, snapshot: SnapshotId, signers: &[usize]) -> Arc<Endorsement> {
        let message = snapshot.statement().message(self.committee());
        let sign = |signer: &usize| self.forge.signers[*signer].sign(&message).unwrap();
        let (signatures, signers) = (signers.iter().map(sign).collect(), members(signers.to_vec()));
        Arc::new(Endorsement { snapshot, epoch: Epoch(0), signers, signatures })
    }

    pub fn batch(&self, author: usize, sequence: u64) -> Arc<Batch> {
        self.forge.batch(index(author), Position { incarnation: 0, sequence }, b"transaction")
    }

    /// True evidence that `offender` voted twice in `view`.
    pub fn double_vote(&self, offender: usize, view: u64) -> Evidence {
        let offender = index(offender);
        let signed = [1, 2].map(|id| self.forge.vote(offender, unknown_block(view, id)));
        Evidence::new(offender, EvidenceKind::Votes, signed)
    }
}

/// The default settings for validators of these weights.
pub fn spec(weights: impl IntoIterator<Item = u64>) -> CommitteeSpec {
    Setup::weighted(weights).spec
}

pub fn index(number: usize) -> ValidatorIndex {
    ValidatorIndex(number.try_into().unwrap())
}

pub fn members(numbers: impl IntoIterator<Item = usize>) -> Members {
    numbers.into_iter().map(index).collect()
}

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The moment at which both clocks read `millis`.
pub fn at(millis: u64) -> Now {
    Now { elapsed: ms(millis), wall: Timestamp(millis) }
}

/// The record of a validator that has signed nothing.
pub fn new_record() -> VotingRecord {
    VotingRecord::new(Epoch(0))
}

/// What every honest node gets by executing up to `height`.
pub fn result(height: u64) -> ExecutionResult {
    let root = Digest::of("root", &height);
    ExecutionResult { height: Height(height), root, ..ExecutionResult::default() }
}

/// Names a block that nobody has.
pub fn unknown_block(view: u64, id: u8) -> BlockRef {
    BlockRef { height: Height(view), view: View(view), id: Digest([id; 32]) }
}
