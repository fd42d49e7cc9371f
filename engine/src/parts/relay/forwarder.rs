//! The follower's side: its writes, from their arrival to their receipts.

use std::collections::VecDeque;
use std::time::Duration;

use super::parts::{Cursor, Parts};
use super::{WINDOW_BYTES, WINDOW_WRITES, max_write_bytes};
use crate::api::{Receipt, SubmitError};
use crate::io::{Authored, Forwarded, Intake, Message, Output, Progress, RequestId, Ticket, brief};
use crate::parts::common::{ChainInfo, Io, carriers};
use crate::primitives::{Height, PublicKey, Transactions};

/// In link periods: how long a validator may be silent, how long a write may wait to be sent, and how
/// long for its receipt.
const SILENCE: u32 = 4;
const UNSENT: u32 = 8;
const UNANSWERED: u32 = 30;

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
}

struct Write {
    ticket: Ticket,
    transactions: Transactions,
    /// When it came, and then when it was first sent.
    since: Duration,
    /// What was committed by then. It can be ordered only above that.
    floor: Height,
    progress: Option<Progress>,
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
    /// It has refused something, so it gets no more, and the next is tried once nothing is left with it.
    has_refused: bool,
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
        self.unsent.push_back(Write { ticket, transactions, since, floor, progress: None });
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
            Forwarded::Closed(session) if ours.id == Some(session) => self.abandon(io),
            _ => {}
        }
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
        let is_late = |write: &Write, io: &mut Io| io.clock.is_due(write.since + period * UNSENT);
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
        let is_good = |one: &Session| !one.has_refused && usable.contains(&one.validator);
        // The validator closes a session that has long been idle.
        let is_stale = |one: &Session| now > one.heard + config.link_period() * UNANSWERED;
        self.session.take_if(|one| one.sent.is_empty() && (!is_good(one) || is_stale(one)));
        if self.session.is_none() && !usable.is_empty() {
            let request = io.fresh_id();
            let turn = self.turn.insert(self.turn.map_or(request, |turn| turn.wrapping_add(1)));
            let session =
                Session::new(usable[(*turn % usable.len() as u64) as usize], request, now);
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
            session.has_refused |= outcome.is_err();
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
    fn new(validator: PublicKey, request: RequestId, now: Duration) -> Self {
        let (id, done, sent, cursor, has_refused) = Default::default();
        Self { validator, request, id, done, sent, cursor, heard: now, polled: now, has_refused }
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

    /// Makes up for lost frames. Gives the validator.
    fn poll(&mut self, period: Duration, io: &mut Io) -> PublicKey {
        if let Some(session) = self.id.filter(|_| io.clock.is_due(self.polled + period / 2)) {
            let before = std::mem::replace(&mut self.polled, io.now());
            let is_lost = |write: &Write| write.progress.is_none() && write.since <= before;
            // Later ones wait at the validator. Not all are sent again, in case the link is just slow.
            let lost = (0..self.sent.len()).filter(|place| is_lost(&self.sent[*place]));
            let mut bytes = 0;
            for place in lost {
                self.send_write(place, io);
                bytes += self.sent[place].transactions.packed().len();
                if bytes > WINDOW_BYTES / 32 {
                    break;
                }
            }
            self.send(Forwarded::Poll { session, done: self.done }, io);
        }
        io.clock.wake_at(self.polled + period / 2);
        self.validator
    }

    fn send_write(&self, place: usize, io: &mut Io) {
        let (session, done) = (self.id.expect("writes wait for the session"), self.done);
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
