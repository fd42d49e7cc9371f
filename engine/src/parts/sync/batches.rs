//! Fetching the batches that blocks name, from several peers at once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::inflow::{Deadline, Inflow};
use super::portion::Portion;
use super::sources::{Sources, candidates};
use super::throttle::Throttle;
use crate::chain::Node;
use crate::io::{ANSWER_BYTES, MAX_LISTED_BATCHES, Message, RequestId};
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::{Height, PublicKey};
use crate::types::BatchRef;

/// How far past the last commit batches are fetched, if the allowance of memory has room for so many.
const WINDOW_BATCHES: usize = 2048;
/// A peer reads one answer while the last travels, so it is asked for several: its part of this
/// many bytes, in no more than `REQUESTS_PER_PEER` requests.
const PIPELINE_BYTES: usize = 9 * ANSWER_BYTES;
const REQUESTS_PER_PEER: usize = 3;
/// A vote has a deadline and only the proposer to ask, which so gets nearly as many as it takes.
const REQUESTS_TO_PROPOSER: usize = 7;
/// More would come too late for the vote, and a request cannot be taken back if the block is abandoned.
const PORTIONS_FROM_PROPOSER: usize = 5;
/// So that all of a careful leader's block (X2) is asked for at once.
const LEAST_PORTION_FROM_PROPOSER: usize = 64 << 10;
/// A proposal can overtake its batches, so they get this part of a view timeout to arrive.
const GRACE_DIVISOR: u32 = 16;
/// A stream that has not moved for this part of a period is taken to have nothing more.
const STILL_DIVISOR: u32 = 3;
/// One that moves is waited for, but not beyond this many periods and the batch's time at this rate,
/// or at that of another peer's answers if it is higher.
const STREAM_PERIODS: u32 = 2;
const SLOW_BYTES_PER_SECOND: f64 = 256e3;
/// Nor while this many decided blocks wait, or an author that trickles could fill the tree.
const MOST_WAITING_BLOCKS: u64 = 256;
/// A window with this many batches is not gone through at every step: each earns this pause.
const MANY_BATCHES: usize = 128;
const PAUSE_PER_BATCH: Duration = Duration::from_micros(10);

#[derive(Default)]
pub(super) struct BatchFetcher {
    requests: BTreeMap<RequestId, Request>,
    portions: BTreeMap<PublicKey, Portion>,
    /// The batches that blocks name and the mempool lacks, as many as memory allows.
    wanted: BTreeSet<BatchRef>,
    /// The last decided block that the throttle has let through.
    admitted: Height,
    /// Until when it rests from a large window, unless an answer comes or the chain gets a new root.
    rests_until: Duration,
    root: Height,
}

struct Request {
    batches: Vec<BatchRef>,
    bytes: usize,
    deadline: Deadline,
}

impl BatchFetcher {
    pub fn wants(&self, batch: &BatchRef) -> bool {
        self.wanted.contains(batch)
    }

    /// How many requests `peer` has yet to answer, and for how many bytes.
    pub fn open_to(&self, peer: &PublicKey) -> (usize, usize) {
        let open = self.requests.values().filter(|request| request.deadline.peer == *peer);
        open.fold((0, 0), |(count, bytes), request| (count + 1, bytes + request.bytes))
    }

    fn portion_from_proposer(&self, peer: &PublicKey) -> usize {
        self.portions.get(peer).map_or(0, Portion::bytes).max(LEAST_PORTION_FROM_PROPOSER)
    }

    /// No answer will come from `peer`.
    pub fn forget(&mut self, peer: &PublicKey) {
        self.requests.retain(|_, request| request.deadline.peer != *peer);
        self.portions.remove(peer);
    }

    /// Asks for what the mempool does not hold of the decided blocks, and then of the `proposed`.
    /// `queued` tells how many bytes of other answers a peer owes.
    pub fn fetch<'a>(
        &mut self,
        proposed: impl Iterator<Item = &'a Node>,
        holds: impl Fn(&BatchRef) -> bool,
        queued: impl Fn(&PublicKey) -> usize,
        sources: &mut Sources,
        chain: ChainInfo<'a>,
        io: &mut Io,
    ) {
        let root = chain.tree.root().block.height;
        if std::mem::replace(&mut self.root, root) == root && !io.clock.is_due(self.rests_until) {
            return;
        }
        let now = io.now();
        self.requests.retain(|_, request| !sources.expires(&mut request.deadline, chain, io));

        let admitted = self.admit(&holds, &mut sources.throttle, chain, io);
        let decided = chain.tree.decided().take_while(|node| node.block.height() <= admitted);
        let proposed = proposed.filter(|_| admitted >= chain.tree.last_decided().height);
        let due = self.missing(decided.chain(proposed), holds, &sources.inflow, chain, io);
        let mut due = &due[..];
        while let Some(&(_, holder)) = due.first() {
            let size = holder.map_or(ANSWER_BYTES, |holder| self.portion_from_proposer(&holder));
            let (batches, bytes) = first_request(due, size);
            let candidates = candidates(chain);
            // Only the proposer is sure to have the batches of a block that is not certified.
            let mut best = match holder.filter(|holder| candidates.contains(holder)) {
                Some(holder) => vec![holder],
                None => {
                    avoid_full_links(sources.best(candidates, now), &batches, sources, chain, now)
                }
            };
            let (most, share) = match holder {
                Some(_) => (REQUESTS_TO_PROPOSER, PORTIONS_FROM_PROPOSER * size),
                None => (REQUESTS_PER_PEER, PIPELINE_BYTES / chain.config.others.len().max(1)),
            };
            best.retain(|peer| {
                let (count, open) = self.open_to(peer);
                count == 0 || (count < most && open + bytes <= share && sources.is_sound(peer, now))
            });
            let Some(peer) = sources.next_in_rotation(&best) else {
                due = &due[batches.len()..];
                continue;
            };
            let portion = self.portions.entry(peer).or_default().bytes();
            let (batches, bytes) =
                if holder.is_some() { (batches, bytes) } else { first_request(due, portion) };
            due = &due[batches.len()..];
            let all = queued(&peer) + self.open_to(&peer).1 + bytes;
            let deadline = sources.inflow.expect(peer, all, chain.round.timeout, io);
            let id = sources.new_request();
            io.outbox
                .send_to(vec![peer], Message::GetBatches { request: id, batches: batches.clone() });
            self.requests.insert(id, Request { batches, bytes, deadline });
        }
    }

    /// Closes a request, once the mempool has taken the `bytes` that were wanted of its answer.
    pub fn on_answer(
        &mut self,
        (peer, id): (PublicKey, RequestId),
        bytes: usize,
        holds: impl Fn(&BatchRef) -> bool,
        sources: &mut Sources,
        chain: ChainInfo<'_>,
        now: Duration,
    ) {
        self.rests_until = now;
        let Some(portion) = self.portions.get_mut(&peer) else { return };
        let Some(request) =
            self.requests.get_mut(&id).filter(|request| request.deadline.peer == peer)
        else {
            return portion.note_overdue(bytes);
        };
        if request.batches.iter().any(|batch| self.wanted.contains(batch) && !holds(batch)) {
            sources.note_failure(peer, chain, now);
            if sources.has_sound_peer(chain, now) {
                // Others may be asked at once. This peer is not, until the deadline.
                request.batches.clear();
            }
        } else {
            sources.inflow.note_answer(&request.deadline, bytes, now);
            if bytes > 0 {
                let period = chain.round.timeout.max(chain.config.link_period());
                portion.note_answer(bytes, now - request.deadline.asked, period);
            }
            self.requests.remove(&id);
            let later = self.requests.range_mut(id..).map(|(_, request)| &mut request.deadline);
            later.filter(|one| one.peer == peer).for_each(|one| sources.inflow.restart(one, now));
        }
    }

    /// Lets decided blocks through the throttle, and gives the height up to which they may be fetched.
    fn admit(
        &mut self,
        holds: impl Fn(&BatchRef) -> bool,
        throttle: &mut Throttle,
        ChainInfo { tree, .. }: ChainInfo<'_>,
        io: &mut Io,
    ) -> Height {
        let (mut before, mut window) = (tree.root().timestamp, 0);
        for Node { block, .. } in tree.decided() {
            let gap =
                block.timestamp.0.saturating_sub(std::mem::replace(&mut before, block.timestamp).0);
            if block.height() > self.admitted {
                if window >= io.allowance.stage() || !throttle.is_open(io) {
                    break;
                }
                let lacking = block.payload.iter().filter(|batch| !holds(batch));
                let bytes = lacking.map(BatchRef::footprint).sum();
                throttle.take_block(bytes, Duration::from_millis(gap), io.now());
                self.admitted = block.height();
            }
            window += block.payload_footprint();
        }
        self.admitted.max(tree.root().block.height)
    }

    /// Notes which batches are wanted, and gives those to ask for now, each with its proposer if that
    /// is whom to ask.
    fn missing<'a>(
        &mut self,
        blocks: impl Iterator<Item = &'a Node>,
        holds: impl Fn(&BatchRef) -> bool,
        inflow: &Inflow,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) -> Vec<(BatchRef, Option<PublicKey>)> {
        let config = chain.config;
        let asked: BTreeSet<_> = self.requests.values().flat_map(|one| &one.batches).collect();
        self.wanted.clear();
        let (mut due, mut bytes, mut count) = (Vec::new(), 0, 0);
        for node in blocks {
            if bytes >= io.allowance.stage() || count >= WINDOW_BATCHES {
                break;
            }
            bytes += node.block.payload_footprint();
            count += node.block.payload.len();
            let holder =
                node.qc.is_none().then(|| config.key_of(config.committee.leader(node.block.view)));
            for batch in node.block.payload.iter().filter(|batch| !holds(batch)) {
                if self.wanted.insert(*batch)
                    && !asked.contains(batch)
                    && ask_at(node, batch, &holds, inflow, chain)
                        .is_none_or(|at| io.clock.is_due(at))
                {
                    due.push((*batch, holder));
                }
            }
        }
        if count >= MANY_BATCHES {
            self.rests_until = io.now() + PAUSE_PER_BATCH * count as u32;
        }
        due
    }
}

/// The first of the `due` that have one holder and fit in `most` bytes, or else just one, with their size.
fn first_request(due: &[(BatchRef, Option<PublicKey>)], most: usize) -> (Vec<BatchRef>, usize) {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    for (batch, holder) in due.iter().take(MAX_LISTED_BATCHES) {
        if *holder != due[0].1 || (bytes + batch.footprint() > most && !batches.is_empty()) {
            break;
        }
        bytes += batch.footprint();
        batches.push(*batch);
    }
    (batches, bytes)
}

/// An author that streams, and yet has not got its batch here, has a full link to this node. So
/// the other `peers` are asked, if there are any.
fn avoid_full_links(
    peers: Vec<PublicKey>,
    batches: &[BatchRef],
    sources: &Sources,
    chain: ChainInfo<'_>,
    now: Duration,
) -> Vec<PublicKey> {
    let authors: BTreeSet<_> = batches.iter().map(|one| chain.config.key_of(one.author)).collect();
    let lately = now.saturating_sub(chain.config.link_period());
    let is_full =
        |peer: &_| authors.contains(peer) && sources.inflow.has_streamed_since(peer, lately);
    let others: Vec<_> = peers.iter().copied().filter(|peer| !is_full(peer)).collect();
    if others.is_empty() { peers } else { others }
}

/// F3: when to ask for a batch that a new block names, since its author's own copy may be on its
/// way. A vote that may be needed waits for that for half a view timeout, and a commit for longer.
fn ask_at(
    node: &Node,
    batch: &BatchRef,
    holds: impl Fn(&BatchRef) -> bool,
    inflow: &Inflow,
    ChainInfo { config, round, tree, .. }: ChainInfo<'_>,
) -> Option<Duration> {
    let (proposed_at, period) = (node.proposed_at?, config.link_period());
    let waiting = tree.last_decided().height.above(tree.root().block.height);
    // Whether its author has to stream nothing ahead of it that this vote can do without.
    let is_next = || {
        let between = tree.last_decided().height.next()..node.block.height();
        let earlier = tree.nodes().filter(|one| between.contains(&one.block.height()));
        earlier
            .flat_map(|one| &one.block.payload)
            .all(|one| one.author != batch.author || holds(one))
    };
    let is_proposers = config.committee.leader(node.block.view) == batch.author;
    let patience = match node.qc {
        // Only the proposer can be asked, and a second copy would come no sooner than its first.
        None if is_proposers && is_next() => round.timeout * 2,
        None => round.timeout / 2,
        Some(_) if waiting >= MOST_WAITING_BLOCKS => return None,
        Some(_) => {
            let transfer = batch.footprint() as f64 / SLOW_BYTES_PER_SECOND.max(inflow.best_rate());
            period * STREAM_PERIODS + Duration::from_secs_f64(transfer)
        }
    };
    let moved_at = inflow.streaming_towards(&config.key_of(batch.author), batch.position);
    let given_up = moved_at.map(|at| (at + period / STILL_DIVISOR).min(proposed_at + patience));
    given_up.max(Some(proposed_at + round.timeout / GRACE_DIVISOR))
}
