//! Fetching runs of certified blocks, lowest first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::inflow::Deadline;
use super::sources::{Sources, candidates};
use super::waypoints::{Vetted, Waypoints};
use crate::io::{ANSWER_BYTES, MAX_ANSWERED_BLOCKS, Message, RequestId, Run};
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::{Height, PublicKey};
use crate::types::Qc;

/// With no more blocks than this to go, the present view may depend on the answer.
const URGENT_BLOCKS: u64 = 2;
/// About the most that a block takes in an answer, besides its signatures.
const BLOCK_BYTES: usize = 8 << 10;
const BYTES_PER_SIGNER: usize = 128;

#[derive(Default)]
pub(super) struct BlockFetcher {
    request: Option<Request>,
    /// The height from which to ask next, if the last answer showed it.
    cursor: Option<Height>,
    /// Who has just shown another branch, and is asked for its start.
    other_branch: Option<PublicKey>,
    /// Since when a block has been missing.
    missing_since: Option<Duration>,
    /// In an epoch whose keys are not trusted.
    waypoints: Option<Waypoints>,
}

struct Request {
    id: RequestId,
    from: Height,
    /// How large an answer may be.
    bytes: usize,
    /// Who has yet to answer, and until when.
    asked: BTreeMap<PublicKey, Deadline>,
    /// Until when nobody else is asked, if all have failed and no better peer is left.
    earliest_retry: Duration,
}

/// What came of a peer's answer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BlocksAnswer {
    /// The run ends at this height, and is in the tree.
    Joined(Height),
    /// The run ends at `end`, and does not follow any block here. `decided` is how far that was certain.
    Detached { end: Height, decided: Height },
    /// It has shown where to ask next.
    Traced,
    /// It was empty or false.
    Useless,
}

impl BlockFetcher {
    /// Asks for the next run. `missing_parents` are the QCs that proposals build on, and `queued`
    /// tells how many other requests a peer has yet to answer, and for how many bytes.
    pub fn fetch<'a>(
        &mut self,
        missing_parents: impl Iterator<Item = &'a Arc<Qc>>,
        queued: impl Fn(&PublicKey) -> (usize, usize),
        sources: &mut Sources,
        chain: ChainInfo<'a>,
        io: &mut Io,
    ) {
        let Some((tip, height)) = missing_block(missing_parents, chain) else {
            (self.request, self.cursor, self.missing_since) = (None, None, None);
            return;
        };
        if !io.clock.is_due(*self.missing_since.get_or_insert(io.now()) + chain.grace()) {
            return;
        }
        if let Some(request) = &mut self.request {
            request.asked.retain(|_, deadline| !sources.expires(deadline, chain, io));
            if !request.asked.is_empty() || !io.clock.is_due(request.earliest_retry) {
                return;
            }
            self.request = None;
        }

        let traced = self.waypoints(chain).map(|waypoints| waypoints.next(chain.tree));
        let from =
            traced.or(self.cursor).unwrap_or_else(|| chain.tree.top_certified().height.next());
        let from = from.max(chain.tree.last_decided().height.next()).min(height);
        // Or each commit would fetch a whole run, to keep one block of it.
        if (chain.tree.room() as u64) < height.above(from).min(MAX_ANSWERED_BLOCKS as u64) {
            return;
        }
        let peers = whom_to_ask(&tip, from, self.other_branch.take(), sources, chain, io.now());
        let blocks = (height.above(from).min(MAX_ANSWERED_BLOCKS as u64) + 2) as usize;
        let block_bytes = BLOCK_BYTES + BYTES_PER_SIGNER * chain.config.committee.size();
        let (bytes, half) = (ANSWER_BYTES.min(blocks * block_bytes), chain.round.timeout / 2);
        let deadline = |peer: &PublicKey| {
            // The answer comes behind those for batches.
            let (requests, ahead) = queued(peer);
            (*peer, sources.inflow.expect(*peer, ahead + bytes, half * requests.max(1) as u32, io))
        };
        let asked: BTreeMap<_, _> = peers.iter().map(deadline).collect();
        if !asked.is_empty() {
            let (id, earliest_retry) = (sources.new_request(), io.now() + half);
            if let Some(waypoints) = self.waypoints(chain) {
                peers.iter().for_each(|peer| waypoints.note_request(*peer));
            }
            let request = Message::GetBlocks { request: id, tip, from };
            io.outbox.send_to(peers.into_iter().collect(), request);
            self.request = Some(Request { id, from, bytes, asked, earliest_retry });
        }
    }

    /// How many bytes `peer` may yet send in answer.
    pub fn open_to(&self, peer: &PublicKey) -> usize {
        self.request.as_ref().filter(|one| one.asked.contains_key(peer)).map_or(0, |one| one.bytes)
    }

    /// The part of an answer that may go into the tree, or else what came of it.
    pub fn vet(
        &mut self,
        peer: &PublicKey,
        run: Option<Run>,
        chain: ChainInfo<'_>,
    ) -> Result<Run, BlocksAnswer> {
        let Some(waypoints) = self.waypoints(chain) else {
            return run.ok_or(BlocksAnswer::Useless);
        };
        match waypoints.vet(peer, run, chain.tree) {
            Vetted::Run(run) => Ok(run),
            Vetted::Traced => Err(BlocksAnswer::Traced),
            Vetted::Useless => Err(BlocksAnswer::Useless),
        }
    }

    fn waypoints(
        &mut self,
        ChainInfo { config, lineage, .. }: ChainInfo<'_>,
    ) -> Option<&mut Waypoints> {
        let end = || lineage.last_block(config.epoch()).expect("blocks wait for a whole lineage");
        let is_trusted = lineage.is_trusted(config.epoch());
        (!is_trusted).then(|| self.waypoints.get_or_insert_with(|| Waypoints::new(end())))
    }

    pub fn on_answer(
        &mut self,
        (peer, id): (PublicKey, RequestId),
        answer: BlocksAnswer,
        sources: &mut Sources,
        chain: ChainInfo<'_>,
        now: Duration,
    ) {
        let is_answered =
            |request: &mut Request| request.id == id && request.asked.contains_key(&peer);
        let Some(mut request) = self.request.take_if(is_answered) else { return };
        match answer {
            BlocksAnswer::Traced => {}
            BlocksAnswer::Joined(end) if end >= request.from => self.cursor = Some(end.next()),
            // The blocks here above the decided ones are on another branch.
            BlocksAnswer::Detached { end, decided }
                if end >= request.from && request.from > decided.next() =>
            {
                (self.cursor, self.other_branch) = (Some(decided.next()), Some(peer));
            }
            _ => {
                sources.note_failure(peer, chain, now);
                request.asked.remove(&peer);
                if !request.asked.is_empty() || !sources.has_sound_peer(chain, now) {
                    self.request = Some(request);
                }
            }
        }
    }

    /// No answer will come from `peer`.
    pub fn forget(&mut self, peer: &PublicKey) {
        self.waypoints.iter_mut().for_each(|waypoints| waypoints.forget(peer));
        self.request
            .take_if(|request| request.asked.remove(peer).is_some() && request.asked.is_empty());
    }
}

/// A QC that leads to a block that is missing and could still join the chain, and the height of
/// that block. It is the epoch's last, or the highest, or the one that a proposal builds on.
fn missing_block<'a>(
    missing_parents: impl Iterator<Item = &'a Arc<Qc>>,
    chain: ChainInfo<'a>,
) -> Option<(Arc<Qc>, Height)> {
    let decided = chain.tree.last_decided();
    if chain.tree.is_full() {
        return None;
    }
    if let Some(proof) = chain.lineage.end_of(chain.config.epoch()) {
        let height = proof.headers[0].height();
        return (decided.height < height).then(|| (proof.qc.clone(), height));
    }
    std::iter::once(&chain.highest.qc)
        .chain(missing_parents)
        .filter(|qc| qc.block.height > decided.height && qc.view() > decided.view)
        .find(|qc| chain.tree.node(&qc.block).is_none())
        .map(|qc| (qc.clone(), qc.block.height))
}

/// One peer for a long way. P2: if a vote may depend on it, enough signers that one is honest.
fn whom_to_ask(
    tip: &Qc,
    from: Height,
    preferred: Option<PublicKey>,
    sources: &mut Sources,
    chain: ChainInfo<'_>,
    now: Duration,
) -> BTreeSet<PublicKey> {
    let (committee, mut asked, mut rest) =
        (&chain.config.committee, BTreeSet::new(), candidates(chain));
    let is_enough = |asked: &BTreeSet<_>| committee.vouches(|key| asked.contains(key));
    if tip.block.height.above(from) < URGENT_BLOCKS && chain.is_signing {
        let has_signed =
            |key: &PublicKey| committee.index_of(key).is_some_and(|one| tip.signers.contains(one));
        while !is_enough(&asked) {
            let signers = sources.best(rest.iter().copied().filter(has_signed).collect(), now);
            let Some(signer) = sources.next_in_rotation(&signers) else { break };
            rest.retain(|peer| *peer != signer);
            asked.insert(signer);
        }
    }
    if !is_enough(&asked) {
        let preferred = preferred.filter(|peer| rest.contains(peer));
        asked.extend(preferred.or_else(|| sources.next_in_rotation(&sources.best(rest, now))));
    }
    asked
}
