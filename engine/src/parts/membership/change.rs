//! E6: the present committee hands over only once a quorum of the next has shown that it is ready.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::roster::address_of;
use super::versions::{FormerVersions, MOVES_PER_TIMEOUT};
use crate::api::{Event, Options, PendingChange};
use crate::chain::{ChainState, NextCommittee};
use crate::committee::{Committee, CommitteeSpec, Timing, Validator};
use crate::io::{ChangeReport, Message, Output};
use crate::parts::common::{EpochConfig, Io, Links, highest_reached};
use crate::primitives::{Digest, Members, PublicKey, Weight};
use crate::types::ExecutionResult;

const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// There is one for each epoch.
pub(super) struct Change {
    key: PublicKey,
    config: EpochConfig,
    next: Option<Next>,
    /// The last report of this node and of each peer with a link.
    reports: BTreeMap<PublicKey, ChangeReport>,
    /// Whether this node's is to be sent again.
    is_due: bool,
    /// One view timeout after the epoch's first naming. From then on the change counts as waiting.
    waits_from: Option<Duration>,
    next_log: Duration,
}

struct Next {
    named: Arc<NextCommittee>,
    /// As it was named, or with the timeouts that this node has since agreed to.
    committee: Committee,
    digest: Digest,
    /// Whether this node's word counts for that hash, and not only for the id.
    stands_for_digest: bool,
    /// The new address of each peer that has one and has yet to answer there.
    moved: BTreeMap<PublicKey, String>,
    probing: BTreeSet<PublicKey>,
    /// E8: for each new key that keeps the address of an old one, that old key. Its node can speak for it.
    stand_ins: BTreeMap<PublicKey, PublicKey>,
    is_confirmed: bool,
    former: FormerVersions,
    /// From when it may take other timeouts again.
    moves_from: Duration,
}

impl Next {
    /// The members whose key `counts`, or whose stand-in's does.
    fn those(&self, counts: impl Fn(&PublicKey) -> bool) -> Members {
        let either = |key| counts(key) || self.stand_ins.get(key).is_some_and(&counts);
        self.committee.indexes().filter(|one| either(&self.committee.validator(*one).key)).collect()
    }

    fn ready(&self, reports: &BTreeMap<PublicKey, ChangeReport>) -> Members {
        let id = self.committee.id();
        self.those(|key| reports.get(key).is_some_and(|one| one.id == id && one.is_ready))
    }
}

impl Change {
    pub fn new(key: PublicKey, config: EpochConfig) -> Self {
        let (next, reports, is_due, waits_from, next_log) = Default::default();
        Self { key, config, next, reports, is_due, waits_from, next_log }
    }

    /// Follows what the application has named, and tells whether that has changed.
    pub fn name(&mut self, named: Option<&Arc<NextCommittee>>, options: &Options, io: &Io) -> bool {
        if named == self.next.as_ref().map(|next| &next.named) {
            return false;
        }
        let present = &self.config.committee;
        let new_address = |member: &Validator| {
            let old = present.validator(present.index_of(&member.key)?);
            let [old, new] = [old, member].map(|one| address_of(one, options));
            (old != new && member.key != self.key).then(|| (member.key, new.clone()))
        };
        self.next = named.and_then(|named| {
            let committee = present.successor(named.spec.clone()).ok()?;
            let stand_in = |old: &Validator| {
                let heir = present.heir_in(&committee, &old.key)?;
                // The store goes by the committees' addresses when it judges the record (E8).
                let stays = old.address == heir.address
                    && address_of(old, options) == address_of(heir, options);
                stays.then_some((heir.key, old.key))
            };
            Some(Next {
                stand_ins: present.spec().validators.iter().filter_map(stand_in).collect(),
                committee,
                digest: named.spec.digest(),
                stands_for_digest: !named.is_borrowed,
                moved: named.spec.validators.iter().filter_map(new_address).collect(),
                named: named.clone(),
                probing: BTreeSet::new(),
                is_confirmed: false,
                former: FormerVersions::default(),
                moves_from: Duration::ZERO,
            })
        });
        self.reports.remove(&self.key);
        self.waits_from.get_or_insert(io.now() + self.config.timing.view_timeout);
        true
    }

    /// The next committee's members, but for those who are still dialled at their old addresses.
    pub fn members(&self) -> impl Iterator<Item = &Validator> {
        self.next.iter().flat_map(|next| {
            next.named.spec.validators.iter().filter(|one| !next.moved.contains_key(&one.key))
        })
    }

    pub fn on_report(&mut self, from: PublicKey, report: ChangeReport) {
        assert_ne!(from, self.key, "no node links with itself");
        if let Some((before, next)) = self.reports.insert(from, report).zip(self.next.as_mut()) {
            next.former.note(from, &before, &report);
        }
    }

    /// The peer may have stopped, or may have missed this node's report.
    pub fn on_link(&mut self, peer: &PublicKey) {
        self.reports.remove(peer);
        self.is_due = true;
    }

    /// Tells whether the peer is to be dialled at that address from now on.
    pub fn on_probed(&mut self, peer: &PublicKey, address: &str, has_answered: bool) -> bool {
        let Some(next) = &mut self.next else { return false };
        next.probing.remove(peer);
        let is_there = has_answered && next.moved.get(peer).is_some_and(|new| new == address);
        is_there && next.moved.remove(peer).is_some()
    }

    /// Makes up for lost reports and probes.
    pub fn tick(&mut self) {
        self.is_due = true;
    }

    /// Tells the present committee where this node stands. It `is_level` if it has the chain and its
    /// voting record, and speaks for its heir only if that is the `next_key` that its host holds.
    pub fn step(
        &mut self,
        is_level: bool,
        next_key: Option<PublicKey>,
        links: &Links,
        io: &mut Io,
    ) {
        self.agree_on_timeouts(io);
        let Some(next) = &mut self.next else { return };
        let (committee, id) = (&next.committee, next.committee.id());
        let is_reached = |key: &PublicKey| {
            *key == self.key || (links.all.contains(key) && !next.moved.contains_key(key))
        };
        let is_member = committee.index_of(&self.key).is_some()
            || next_key.is_some_and(|key| next.stand_ins.get(&key) == Some(&self.key));
        let is_ready = is_level && is_member && committee.is_quorum(next.those(is_reached));
        // K2: it stands for a borrowed version only once more than a third do.
        let states_it = |one: &ChangeReport| one.digest == Some(next.digest);
        let is_shared =
            self.config.committee.vouches(|key| self.reports.get(key).is_some_and(states_it));
        next.stands_for_digest |= is_shared;
        let digest = next.stands_for_digest.then_some(next.digest);
        let mut own = ChangeReport {
            id,
            digest,
            timing: committee.spec().timing,
            is_ready,
            is_confirmed: false,
        };
        let before = self.reports.insert(self.key, own);
        let ready = next.ready(&self.reports);
        // It is never taken back, so that a leader who relies on it is not blamed.
        next.is_confirmed |= is_level && committee.is_quorum(ready);
        own.is_confirmed = next.is_confirmed;
        self.reports.insert(self.key, own);
        before.inspect(|before| next.former.note(self.key, before, &own));

        let is_due = std::mem::take(&mut self.is_due) || before.is_none();
        if (is_due || before != Some(own)) && (is_member || self.config.me.is_some()) {
            io.outbox.send(links.members, Message::ChangeReport(own));
        }
        for (peer, address) in next.moved.iter().filter(|_| is_due) {
            if next.probing.insert(*peer) {
                io.outbox.push(Output::Probe(*peer, address.clone()));
            }
        }
        let waits_from = self.waits_from.expect("a committee has been named");
        if self.config.me.is_some() && io.clock.is_due(waits_from.max(self.next_log)) {
            self.next_log = io.wake_in(LOG_INTERVAL);
            self.pending().into_iter().for_each(|one| io.outbox.event(Event::ChangeWaiting(one)));
        }
    }

    /// E6: once a quorum has confirmed the change, a member takes the median of each of their
    /// timeouts. That lies between those of two honest members, since borrowed ones do not count.
    fn agree_on_timeouts(&mut self, io: &mut Io) {
        let present = &self.config.committee;
        let Some(next) = self.next.as_ref().filter(|next| next.stands_for_digest) else { return };
        let confirms = |one: &ChangeReport| {
            one.id == next.committee.id() && one.is_confirmed && one.digest.is_some()
        };
        let confirmed = backers(&self.reports, present, confirms);
        let report = |member| &self.reports[&present.validator(member).key];
        let weight = present.weight_of(confirmed);
        if weight < present.quorum() {
            return;
        }
        let median = |field: fn(Timing) -> Duration| {
            let values = confirmed.iter().map(|member| (member, field(report(member).timing)));
            highest_reached(present, values, |some| some.0 > weight.0 / 2)
                .expect("there is a quorum")
        };
        let timing = Timing {
            view_timeout: median(|one| one.view_timeout),
            max_view_timeout: median(|one| one.max_view_timeout),
            idle_interval: median(|one| one.idle_interval),
            max_clock_drift: median(|one| one.max_clock_drift),
            snapshot_interval: median(|one| one.snapshot_interval),
        };
        if let Some(next) = self.next.as_mut().filter(|next| next.committee.spec().timing != timing)
            && io.clock.is_due(next.moves_from)
            && let Ok(committee) =
                present.successor(CommitteeSpec { timing, ..next.named.spec.clone() })
        {
            (next.digest, next.committee) = (committee.spec().digest(), committee);
            next.moves_from = io.now() + self.config.timing.view_timeout / MOVES_PER_TIMEOUT;
        }
    }

    /// What a child of `parent` carries in place of `result`, and whom it hands over to.
    ///
    /// A leader hands over once a quorum has confirmed the change. Until the change counts as waiting
    /// it keeps to its parent's result, so that a committee that is ready cannot be replaced.
    pub fn choose(
        &self,
        parent: &ChainState,
        result: ExecutionResult,
        now: Duration,
    ) -> (ExecutionResult, Option<CommitteeSpec>) {
        let is_open = parent.end.is_none() && result != parent.result;
        let Some(next) =
            self.next.as_ref().filter(|next| is_open && next.named.height <= result.height)
        else {
            return (result, None);
        };
        let (present, id) = (&self.config.committee, next.committee.id());
        // The faulty can tell each member that they share its version. So a quorum must agree on the
        // timeouts, and on the whole version if this leader can ill afford to have it refused.
        let is_careful = self.config.me.is_some_and(|me| parent.after.of(me).is_at_risk());
        let agrees = |one: &ChangeReport| match one.digest {
            Some(digest) if is_careful => digest == next.digest,
            Some(_) => one.timing == next.committee.spec().timing,
            None => !is_careful,
        };
        let confirmed =
            backers(&self.reports, present, |one| one.id == id && one.is_confirmed && agrees(one));
        if present.is_quorum(confirmed) && self.is_vouched(next.digest) {
            let result = ExecutionResult { next_committee: Some(next.digest), ..result };
            (result, Some(next.committee.spec().clone()))
        } else if self.waits_from.is_some_and(|from| now < from) {
            (parent.result, None)
        } else {
            (result, None)
        }
    }

    /// A voter accepts a new result that names a committee only if the block hands over to it, and
    /// the voter itself or over a third have confirmed that very committee.
    pub fn accepts(&self, parent: &ChainState, result: &ExecutionResult) -> bool {
        let is_own = |digest| {
            let next = self.next.as_ref().filter(|next| next.stands_for_digest);
            next.is_some_and(|next| next.is_confirmed && next.digest == digest)
                || self.had_confirmed(&self.key, digest)
        };
        *result == parent.result
            || result.next_committee.is_none()
            || parent.due_end(result).is_some_and(|next| is_own(next) || self.is_vouched(next))
    }

    pub fn pending(&self) -> Option<PendingChange> {
        let next @ Next { committee, moved, .. } = self.next.as_ref()?;
        let ready = next.ready(&self.reports);
        Some(PendingChange {
            committee: committee.clone(),
            unready: committee.indexes().filter(|member| !ready.contains(*member)).collect(),
            lacking: Weight(committee.quorum().0.saturating_sub(committee.weight_of(ready).0)),
            unanswered: moved.keys().filter_map(|key| committee.index_of(key)).collect(),
        })
    }

    fn is_vouched(&self, digest: Digest) -> bool {
        let confirms = |one: &ChangeReport| one.digest == Some(digest) && one.is_confirmed;
        let vouches = |key: &PublicKey| {
            self.reports.get(key).is_some_and(confirms) || self.had_confirmed(key, digest)
        };
        self.config.committee.vouches(vouches)
    }

    fn had_confirmed(&self, member: &PublicKey, digest: Digest) -> bool {
        self.next.as_ref().is_some_and(|next| next.former.has(member, digest))
    }
}

/// The members of `committee` whose report `agrees`.
fn backers(
    reports: &BTreeMap<PublicKey, ChangeReport>,
    committee: &Committee,
    agrees: impl Fn(&ChangeReport) -> bool,
) -> Members {
    let agreeing = reports.iter().filter(|(_, report)| agrees(report));
    agreeing.filter_map(|(key, _)| committee.index_of(key)).collect()
}
