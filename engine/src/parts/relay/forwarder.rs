//! The follower's side: its writes, from their arrival to their receipts.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::parts::{Cursor, Parts};
use super::{WINDOW_BYTES, WINDOW_WRITES, max_write_bytes};
use crate::api::{Receipt, SubmitError};
use crate::io::{Authored, Forwarded, Intake, Message, Output, Progress, RequestId, Ticket, brief};
use crate::parts::common::{ChainInfo, Io, carriers};
use crate::primitives::{Height, PublicKey, Transactions};

/// In link periods: how long a validator may be silent or take to order a write, how long a write may
/// wait to be sent, and how long for its receipt.
const SILENCE: u32 = 4;
const UNSENT: u32 = 8;
const UNANSWERED: u32 = 30;
/// One answer to a poll gets no further write sent again once it has cost this much.
const RESENT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Forwarder {
    unsent: VecDeque<Write>,
    session: Option<Session>,
    /// Of all writes.
    bytes: usize,
    parts: Parts,
    watched: Option<PublicKey>,
    /// Picks the next validator.
    turn: Option<u64>,
    /// When the unsent writes last waited for a spent session to end. That is no lack of a validator.
    held_until: Duration,
}

struct Write {
    ticket: Ticket,
    transactions: Transactions,
    /// When it came, and then when it was first sent.
    since: Duration,
    /// What was committed by then. It can be ordered only above that.
    floor: Height,
    progress: Option<Progress>,
    /// The round of the first poll that was sent behind its latest copy.
    round: u64,
}

/// One validator takes all writes, so that they keep their order.
struct Session {
    validator: PublicKey,
    request: RequestId,
    id: Option<RequestId>,
    /// The number of the first that is `sent`.
    done: u64,
    sent: VecDeque<Write>,
    cursor: Cursor,
    heard: Duration,
    polled: Duration,
    /// Those of the polls that await their answers. The next poll's is the end.
    rounds: Range<u64>,
    /// How long it may take to order a write.
    patience: Duration,
    /// It has refused something or was slow, so it gets no more, and the next is tried once nothing is
    /// left with it.
    is_spent: bool,
}

impl Forwarder {
    pub fn submit(
        &mut self,
        ticket: Ticket,
        transactions: Transactions,
        chain: ChainInfo<'_>,
        io: &Io,
    ) -> Result<(), SubmitError> {
        let committee = &chain.config.committee;
        let longest = transactions.longest().ok_or(SubmitError::Empty)?;
        let limit = committee.spec().limits.max_transaction_bytes as usize;
        if longest > limit {
            return Err(SubmitError::TransactionTooLarge { bytes: longest, limit });
        }
        let (bytes, limit) = (transactions.packed().len(), max_write_bytes(committee));
        if bytes > limit {
            return Err(SubmitError::SubmissionTooLarge { bytes, limit });
        }
        let count = self.unsent.len() + self.session.as_ref().map_or(0, |one| one.sent.len());
        if count as u64 >= WINDOW_WRITES || (count > 0 && self.bytes + bytes > WINDOW_BYTES) {
            return Err(SubmitError::QueueFull);
        }
        self.bytes += bytes;
        let (since, floor) = (io.now(), chain.tree.root().block.height);
        self.unsent.push_back(Write {
            ticket,
            transactions,
            since,
            floor,
            progress: None,
            round: 0,
        });
        Ok(())
    }

    pub fn on_message(&mut self, from: PublicKey, message: Forwarded, io: &mut Io) {
        let Some(ours) = self.session.as_mut().filter(|one| one.validator == from) else { return };
        match message {
            Forwarded::Opened { request, session }
                if request == ours.request && ours.id.is_none() =>
            {
                (ours.id, ours.heard) = (Some(session), io.now());
            }
            Forwarded::Answers { session, answers } if ours.id == Some(session) => {
                ours.heard = io.now();
                answers.into_iter().for_each(|(number, progress)| ours.note(number, progress, io));
            }
            Forwarded::Polled { session, round, missing }
                if ours.id == Some(session) && ours.rounds.contains(&round) =>
            {
                (ours.heard, ours.rounds.start) = (io.now(), round + 1);
                ours.send_lost(round, missing, io);
            }
            Forwarded::Closed(session) if ours.id == Some(session) => self.abandon(io),
            _ => {}
        }
    }

    /// The validator that has yet to accept or refuse a write.
    pub fn sending_to(&self) -> Option<PublicKey> {
        let is_sending =
            |one: &&Session| one.sent.back().is_some_and(|last| last.progress.is_none());
        self.session.as_ref().filter(is_sending).map(|session| session.validator)
    }

    /// A validator whose link has changed may have restarted, and would know no session.
    pub fn on_link(&mut self, peer: &PublicKey) {
        self.session.take_if(|session| session.validator == *peer && session.sent.is_empty());
    }

    pub fn on_executed(&mut self, height: Height, parts: Vec<Authored>) {
        let wanted = parts.into_iter().filter(|part| Some(part.author) == self.watched);
        wanted.for_each(|part| self.parts.add(height, part));
    }

    /// Receipts are given up to the height that is `answerable`.
    pub fn step(&mut self, answerable: Height, chain: ChainInfo<'_>, io: &mut Io) {
        if self.bytes == 0 && self.watched.is_none() {
            return;
        }
        let period = chain.config.link_period();
        self.settle(answerable, io);
        if self.session.as_ref().is_some_and(|session| session.has_failed(period, io)) {
            self.abandon(io);
        }
        if self.session.as_ref().is_some_and(|one| one.is_spent && !one.sent.is_empty()) {
            self.held_until = io.now();
        }
        let held_until = self.held_until;
        let is_late = |write: &Write, io: &mut Io| {
            io.clock.is_due(write.since.max(held_until) + period * UNSENT)
        };
        while let Some(write) = self.unsent.pop_front_if(|write| is_late(write, io)) {
            self.answer(write, Err(SubmitError::NotAValidator), io);
        }
        self.send(chain, io);

        let session = self.session.as_mut().filter(|session| !session.sent.is_empty());
        let floor = session.as_ref().map_or(Height(u64::MAX), |session| session.sent[0].floor);
        self.parts.forget_through(floor);
        let watched = session.map(|session| session.poll(period, io));
        if std::mem::replace(&mut self.watched, watched) != watched {
            io.outbox.intake(Intake::Watch(watched.into_iter().collect()));
        }
    }

    fn send(&mut self, chain: ChainInfo<'_>, io: &mut Io) {
        if self.unsent.is_empty() {
            return;
        }
        let (config, now) = (chain.config, io.now());
        let usable: Vec<_> = carriers(chain).iter().map(|member| config.key_of(member)).collect();
        let is_good = |one: &Session| !one.is_spent && usable.contains(&one.validator);
        // The validator closes a session that has long been idle.
        let is_stale = |one: &Session| now > one.heard + config.link_period() * UNANSWERED;
        self.session.take_if(|one| one.sent.is_empty() && (!is_good(one) || is_stale(one)));
        if self.session.is_none() && !usable.is_empty() {
            let request = io.fresh_id();
            let turn = self.turn.insert(self.turn.map_or(request, |turn| turn.wrapping_add(1)));
            let validator = usable[(*turn % usable.len() as u64) as usize];
            let session = Session::new(validator, request, config.link_period() * SILENCE, now);
            session.send(Forwarded::Open(request), io);
            io.wake_in(config.link_period());
            self.session = Some(session);
        }
        let Some(session) = self.session.as_mut().filter(|one| is_good(one)) else { return };
        if session.id.is_some() && session.sent.is_empty() {
            (session.heard, session.polled) = (now, now);
        }
        while session.id.is_some()
            && let Some(write) = self.unsent.pop_front()
        {
            session.sent.push_back(Write { since: now, ..write });
            session.send_write(session.sent.len() - 1, io);
        }
    }

    /// Answers the oldest writes for as long as their outcomes are known.
    fn settle(&mut self, answerable: Height, io: &mut Io) {
        while let Some(session) = &mut self.session
            && let Some(Write { transactions, floor, progress: Some(progress), .. }) =
                session.sent.front()
        {
            let outcome = match progress {
                Progress::Accepted => return,
                Progress::Ordered(spans) if spans.iter().any(|one| one.height > answerable) => {
                    return;
                }
                Progress::Ordered(spans) => Some((&session.validator, &spans[..]))
                    .filter(|_| spans.iter().all(|span| span.height > *floor))
                    .and_then(|claim| self.parts.receipt(claim, transactions, &mut session.cursor))
                    .ok_or(SubmitError::Skipped),
                Progress::Refused { place, reason } => Err(SubmitError::Refused {
                    place: (*place as usize).min(transactions.len() - 1),
                    reason: reason.clone(),
                }),
                Progress::QueueFull => Err(SubmitError::QueueFull),
                Progress::NotAValidator => Err(SubmitError::NotAValidator),
                Progress::NotOrdered => Err(SubmitError::NotOrdered),
                Progress::Unknown => Err(SubmitError::Skipped),
            };
            session.is_spent |= outcome.is_err();
            session.done += 1;
            let write = session.sent.pop_front().expect("it was just looked at");
            self.answer(write, outcome, io);
        }
    }

    /// What was sent may have been ordered, or may still be, so it goes to no other validator.
    fn abandon(&mut self, io: &mut Io) {
        for write in self.session.take().into_iter().flat_map(|session| session.sent) {
            self.answer(write, Err(SubmitError::Skipped), io);
        }
    }

    fn answer(&mut self, write: Write, outcome: Result<Receipt, SubmitError>, io: &mut Io) {
        self.bytes -= write.transactions.packed().len();
        io.outbox.push(Output::Answer(write.ticket, outcome));
    }
}

impl Session {
    fn new(validator: PublicKey, request: RequestId, patience: Duration, now: Duration) -> Self {
        let (id, done, sent, cursor, rounds, is_spent) = Default::default();
        Self {
            validator,
            request,
            id,
            done,
            sent,
            cursor,
            heard: now,
            polled: now,
            rounds,
            patience,
            is_spent,
        }
    }

    fn note(&mut self, number: u64, mut progress: Progress, io: &mut Io) {
        let place = number.checked_sub(self.done).and_then(|place| usize::try_from(place).ok());
        let Some(write) = place.and_then(|place| self.sent.get_mut(place)) else { return };
        match &mut progress {
            _ if write.progress.as_ref().is_some_and(|one| *one != Progress::Accepted) => return,
            Progress::Ordered(spans) if spans.len() > write.transactions.len() => return,
            Progress::Accepted | Progress::Ordered(_) if write.progress.is_none() => {
                io.outbox.intake(Intake::Accepted(write.ticket));
            }
            Progress::Refused { reason, .. } => *reason = brief(reason),
            _ => {}
        }
        self.is_spent |=
            matches!(progress, Progress::Ordered(_)) && io.now() > write.since + self.patience;
        write.progress = Some(progress);
    }

    fn has_failed(&self, period: Duration, io: &mut Io) -> bool {
        let Some(oldest) = self.sent.front() else {
            return self.id.is_none() && io.clock.is_due(self.heard + period);
        };
        // Once it has said where a write is, only this node's own chain is waited for.
        let is_owed = matches!(oldest.progress, None | Some(Progress::Accepted));
        (is_owed && io.clock.is_due(self.heard + period * SILENCE))
            || io.clock.is_due(oldest.since + period * UNANSWERED)
    }

    /// Asks what has arrived. Gives the validator.
    fn poll(&mut self, period: Duration, io: &mut Io) -> PublicKey {
        if let Some(session) = self.id.filter(|_| io.clock.is_due(self.polled + period / 2)) {
            self.send(Forwarded::Poll { session, done: self.done, round: self.rounds.end }, io);
            self.polled = io.now();
            self.rounds.end += 1;
        }
        io.clock.wake_at(self.polled + period / 2);
        self.validator
    }

    /// A poll travels behind the writes, so the one that is `missing` is lost and not just slow. Later ones
    /// may be waiting at the validator, so only some are sent again.
    fn send_lost(&mut self, round: u64, missing: u64, io: &mut Io) {
        let first = usize::try_from(missing.saturating_sub(self.done)).unwrap_or(usize::MAX);
        let mut bytes = 0;
        for place in first..self.sent.len() {
            let write = &self.sent[place];
            if write.round > round || bytes > RESENT_BYTES {
                break;
            }
            if write.progress.is_none() {
                bytes += write.transactions.packed().len();
                self.send_write(place, io);
            }
        }
    }

    fn send_write(&mut self, place: usize, io: &mut Io) {
        let (session, done) = (self.id.expect("writes wait for the session"), self.done);
        self.sent[place].round = self.rounds.end;
        let transactions = self.sent[place].transactions.clone();
        self.send(
            Forwarded::Write { session, done, number: done + place as u64, transactions },
            io,
        );
    }

    fn send(&self, message: Forwarded, io: &mut Io) {
        io.outbox.send_to(vec![self.validator], Message::Forwarded(message));
    }
}
