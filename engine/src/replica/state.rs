//! The parts that a replica holds: how they are made, and what a driver may read of them.

use std::sync::Arc;
use std::time::Duration;

use super::intake::Front;
use super::start::{Identity, Saved};
use crate::api::{Event, NodeError, Peer, PendingChange, Status};
use crate::chain::{Lineage, Tree};
use crate::committee::Committee;
use crate::io::{Now, Prover};
use crate::parts::common::{Allowance, ChainInfo, Io, Notary};
use crate::parts::consensus::{Consensus, Start};
use crate::parts::execution::Execution;
use crate::parts::health::{Health, Observed};
use crate::parts::membership::Membership;
use crate::parts::mempool::Mempool;
use crate::parts::repair::Repair;
use crate::parts::reports::Reports;
use crate::parts::snapshots::SnapshotStore;
use crate::parts::sync::Syncer;
use crate::primitives::{Epoch, View};
use crate::types::{Certificates, Evidence, ExecutionResult};

pub(crate) struct Replica {
    pub(super) io: Io,
    pub(super) membership: Membership,
    pub(super) consensus: Consensus,
    pub(super) front: Front,
    pub(super) mempool: Mempool,
    pub(super) reports: Reports,
    pub(super) execution: Execution,
    pub(super) sync: Syncer,
    pub(super) snapshots: SnapshotStore,
    pub(super) repair: Repair,
    pub(super) health: Health,
    pub(super) life: Life,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Running,
    /// It signs nothing more, and waits for its disk.
    Leaving,
    Stopped,
}

impl Replica {
    /// Starts from what was `saved`, with an application that has reached `applied`.
    pub fn new(
        identity: Identity,
        saved: Saved,
        applied: ExecutionResult,
        now: Now,
    ) -> Result<Self, NodeError> {
        let Identity { signer, scheme, options, has_snapshots, policy, nonce } = identity;
        if options.retain.is_some() && !has_snapshots {
            return Err(NodeError::RetainWithoutSnapshots);
        }
        let (key, root, committee) =
            (signer.public_key(), saved.tree.root().clone(), saved.committee);
        let mut io = Io::new(now, committee.clone(), nonce);
        let sync = Syncer::new(has_snapshots.then_some(options.snapshot_distance));
        let snapshots =
            SnapshotStore::new(options.retain, saved.snapshots, saved.oldest, now.elapsed);
        let membership = Membership::new(
            (key, saved.is_owned),
            options,
            scheme,
            saved.lineage,
            (committee.clone(), &root),
            &mut io,
        );
        let front = Front::new(policy.clone(), &committee, applied.height);
        let mempool = Mempool::new(membership.config().clone(), saved.pool, policy);
        let notary = Notary::new(committee, signer, saved.voting, mempool.own_end());
        let mut consensus =
            new_consensus(&membership, notary, (saved.highest, saved.tree), saved.evidence, &io);
        consensus.restore(&mut io)?;
        io.outbox.event(Event::Started { height: root.block.height });
        let execution = Execution::new(membership.config(), root, applied, saved.next_committee);
        let (reports, health) = (Reports::new(nonce), Health::new(now.elapsed));
        let repair = Repair::new(now.elapsed);
        Ok(Self {
            io,
            membership,
            consensus,
            front,
            mempool,
            reports,
            execution,
            sync,
            snapshots,
            repair,
            health,
            life: Life::Running,
        })
    }

    /// The state as of the last step, `now` on the monotonic clock.
    pub fn status(&self, now: Duration) -> Status {
        let Self { membership, consensus, execution, mempool, sync, snapshots, .. } = self;
        let seen = observe(membership, consensus, (execution, mempool), sync, snapshots, now);
        self.health.status(seen, |peer| membership.offences(peer), now)
    }

    /// The size of the batches that it holds in memory.
    pub fn held_bytes(&self) -> usize {
        self.mempool.held_bytes() + self.io.outbox.backlog() + self.execution.held_bytes()
    }

    /// Keeps its batches to about this size from now on.
    pub fn allow(&mut self, bytes: usize) {
        self.io.allowance = Allowance::of(bytes);
    }

    /// Whether it has been told to stop, and has nothing more to send.
    pub fn has_stopped(&self) -> bool {
        self.life == Life::Stopped
    }

    /// Those that the operator lists.
    pub fn peers(&self) -> &[Peer] {
        &self.membership.options().peers
    }

    pub fn pending_change(&self) -> Option<PendingChange> {
        self.membership.pending_change()
    }

    /// What it takes, besides a store that has every write so far, to prove its commits.
    pub fn prover(&self) -> Prover {
        let tree = chain(&self.consensus, &self.membership).tree;
        let root = tree.root().block;
        Prover {
            lineage: self.lineage().clone(),
            height: root.height,
            tail: tree.proof_above(&root),
        }
    }

    pub fn lineage(&self) -> &Arc<Lineage> {
        self.membership.lineage()
    }

    pub fn committee(&self) -> &Committee {
        &self.membership.config().committee
    }

    pub fn view(&self) -> View {
        chain(&self.consensus, &self.membership).round.view
    }
}

pub(super) fn chain<'a>(consensus: &'a Consensus, membership: &'a Membership) -> ChainInfo<'a> {
    consensus.info(membership.lineage(), membership.links())
}

pub(super) fn new_consensus(
    membership: &Membership,
    notary: Notary,
    (highest, tree): (Certificates, Tree),
    evidence: Vec<(Epoch, Evidence)>,
    io: &Io,
) -> Consensus {
    let config = membership.config().clone();
    let start = Start {
        genesis: membership.lineage().genesis(&config.committee),
        is_open: membership.is_open(),
        sign_without_record: membership.options().sign_without_record,
        linked: membership.links().members,
        highest,
        tree,
        evidence,
        committees: membership.lineage().all().to_vec(),
    };
    let mut consensus = Consensus::new(config, notary, start, io);
    membership.end().into_iter().for_each(|proof| consensus.close(proof));
    consensus
}

pub(super) fn observe<'a>(
    membership: &'a Membership,
    consensus: &'a Consensus,
    (execution, mempool): (&'a Execution, &Mempool),
    sync: &Syncer,
    snapshots: &SnapshotStore,
    now: Duration,
) -> Observed<'a> {
    Observed {
        chain: chain(consensus, membership),
        is_retired: membership.is_retired(),
        disagreement: execution.disagreement(),
        has_twin: consensus.has_twin(),
        is_signer_down: consensus.is_signer_down(),
        durable: execution.durable(),
        applied: execution.applied(),
        oldest: snapshots.oldest(),
        is_catching_up: sync.is_catching_up(),
        is_far_behind: sync.is_far_behind(),
        backed_up: mempool.backed_up(now),
        is_at_rest: consensus.is_at_rest(now),
        waiting_to_sign: consensus.waiting_to_sign(),
    }
}
