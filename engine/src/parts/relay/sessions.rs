//! The validator's side: each follower's writes, taken once and in order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{WINDOW_BYTES, WINDOW_WRITES};
use crate::api::SubmitError;
use crate::io::{
    Check, Forwarded, Intake, Message, Progress, RequestId, Screened, Span, Ticket, brief,
};
use crate::parts::common::Io;
use crate::primitives::{PublicKey, Transactions};

/// What all followers' writes may take while they wait for the gate or for earlier ones.
const WAITING_BYTES: usize = 4 * WINDOW_BYTES;
/// Those that wait for earlier ones may do so for good, so they leave a window to the others.
const EARLY_BYTES: usize = WAITING_BYTES - WINDOW_BYTES;
/// A session from which nothing has come for this many link periods is closed.
const IDLE: u32 = 60;
/// A message takes no further answer once it has this many bytes.
const ANSWER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Sessions {
    all: BTreeMap<PublicKey, Session>,
    /// The writes that the gate has, each with its size.
    checking: Vec<(Name, usize)>,
    /// Those that the mempool has.
    queued: BTreeMap<Ticket, Name>,
    /// Whether the next step has something to do.
    has_news: bool,
    /// No session expires before this.
    first_expiry: Duration,
}

/// A follower, its session and the number of a write.
type Name = (PublicKey, RequestId, u64);

#[derive(Default)]
struct Session {
    request: RequestId,
    id: RequestId,
    expires: Duration,
    polled: Option<Duration>,
    /// The first write that the follower still asks about, and the first that the gate has not had.
    done: u64,
    next: u64,
    /// The first that has not come.
    missing: u64,
    /// `None` for one that found no room.
    arrived: BTreeMap<u64, Option<Transactions>>,
    /// Of those, and of those that the gate has.
    bytes: usize,
    answers: BTreeMap<u64, Progress>,
    /// The answers to send.
    untold: BTreeSet<u64>,
}

impl Sessions {
    pub fn on_message(
        &mut self,
        from: PublicKey,
        message: Forwarded,
        period: Duration,
        io: &mut Io,
    ) {
        let (id, done) = match message {
            Forwarded::Open(request) => return self.open(from, request, period, io),
            Forwarded::Write { session, done, .. } | Forwarded::Poll { session, done, .. } => {
                (session, done)
            }
            _ => return,
        };
        let waiting: usize = self.all.values().map(|session| session.bytes).sum();
        let Some(session) = self.all.get_mut(&from).filter(|session| session.id == id) else {
            return io.outbox.send_to(vec![from], Message::Forwarded(Forwarded::Closed(id)));
        };
        (self.has_news, session.expires) = (true, io.now() + period * IDLE);
        session.done = session.done.max(done.min(session.next));
        session.answers.extract_if(..session.done, |_, _| true).for_each(drop);
        match message {
            Forwarded::Write { number, transactions, .. } => {
                session.take(number, transactions, waiting)
            }
            Forwarded::Poll { round, .. }
                if session.polled.is_none_or(|at| io.now() >= at + period / 8) =>
            {
                session.polled = Some(io.now());
                session.untold.extend(session.answers.keys());
                let polled = Forwarded::Polled { session: id, round, missing: session.missing };
                io.outbox.send_to(vec![from], Message::Forwarded(polled));
            }
            _ => {}
        }
    }

    fn open(&mut self, from: PublicKey, request: RequestId, period: Duration, io: &mut Io) {
        let expires = io.now() + period * IDLE;
        self.first_expiry = self.first_expiry.min(expires);
        if self.all.get(&from).is_none_or(|session| session.request != request) {
            self.all.insert(
                from,
                Session { request, id: io.fresh_id(), expires, ..Session::default() },
            );
        }
        let opened = Forwarded::Opened { request, session: self.all[&from].id };
        io.outbox.send_to(vec![from], Message::Forwarded(opened));
    }

    /// Gives the writes that the gate has passed to `queue`.
    pub fn on_checked(
        &mut self,
        checked: Vec<Result<Screened, SubmitError>>,
        mut queue: impl FnMut(Ticket, Transactions, &Io) -> Result<(), SubmitError>,
        io: &mut Io,
    ) {
        self.has_news = true;
        for ((name, bytes), screened) in std::mem::take(&mut self.checking).into_iter().zip(checked)
        {
            let Some(session) = self.session(name) else { continue };
            session.bytes -= bytes;
            let ticket = io.fresh_id();
            let outcome = screened.and_then(|screened| match screened {
                Screened::Plain(transactions) => queue(ticket, transactions, io),
                Screened::Each(_) => unreachable!("a policy takes the place of sessions"),
            });
            session.tell(name.2, outcome.clone().map_or_else(refusal, |()| Progress::Accepted));
            self.queued.extend(outcome.ok().map(|()| (ticket, name)));
        }
    }

    /// The mempool is done with a write.
    pub fn on_placed(&mut self, ticket: Ticket, outcome: Result<Vec<Span>, SubmitError>) {
        self.has_news = true;
        if let Some(name) = self.queued.remove(&ticket)
            && let Some(session) = self.session(name)
        {
            session.tell(name.2, outcome.map_or_else(refusal, Progress::Ordered));
        }
    }

    pub fn step(&mut self, io: &mut Io) {
        self.expire(io);
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        let (is_gate_free, mut due) = (self.checking.is_empty(), Vec::new());
        for (follower, session) in &mut self.all {
            while is_gate_free && let Some(write) = session.arrived.remove(&session.next) {
                let name = (*follower, session.id, session.next);
                session.next += 1;
                let Some(write) = write else {
                    session.tell(name.2, Progress::QueueFull);
                    continue;
                };
                self.checking.push((name, write.packed().len()));
                due.push(write);
            }
            session.send_answers(*follower, io);
        }
        if !due.is_empty() {
            io.outbox.intake(Intake::Check(Check::New(due)));
        }
    }

    fn expire(&mut self, io: &mut Io) {
        if !self.all.is_empty() && io.clock.is_due(self.first_expiry) {
            self.all.retain(|_, session| !io.clock.is_due(session.expires));
            self.first_expiry = self.all.values().map(|one| one.expires).min().unwrap_or_default();
        }
    }

    fn session(&mut self, (follower, id, _): Name) -> Option<&mut Session> {
        self.all.get_mut(&follower).filter(|session| session.id == id)
    }

    /// The most writes that it keeps anything of for one follower, and the bytes of all that wait.
    #[cfg(any(test, feature = "sim"))]
    pub fn sizes(&self) -> (usize, usize) {
        let writes = self.all.values().map(|one| one.arrived.len() + one.answers.len()).max();
        (writes.unwrap_or(0), self.all.values().map(|one| one.bytes).sum())
    }
}

impl Session {
    /// All sessions together have `waiting` bytes.
    fn take(&mut self, number: u64, transactions: Transactions, waiting: usize) {
        if !(self.next..self.done + WINDOW_WRITES).contains(&number)
            || self.arrived.contains_key(&number)
        {
            return;
        }
        let bytes = transactions.packed().len();
        // A follower that holds more than is free is refused, so that a few cannot shut the others out.
        let fits = (self.bytes == 0 || self.bytes + bytes <= WINDOW_BYTES)
            && self.bytes < WAITING_BYTES.saturating_sub(waiting)
            && (number == self.missing || waiting + bytes <= EARLY_BYTES);
        self.bytes += bytes * usize::from(fits);
        self.arrived.insert(number, fits.then_some(transactions));
        while self.arrived.contains_key(&self.missing) {
            self.missing += 1;
        }
    }

    fn tell(&mut self, number: u64, progress: Progress) {
        if number >= self.done {
            self.answers.insert(number, progress);
            self.untold.insert(number);
        }
    }

    fn send_answers(&mut self, follower: PublicKey, io: &mut Io) {
        let untold = std::mem::take(&mut self.untold);
        let mut send = |answers| {
            let message = Forwarded::Answers { session: self.id, answers };
            io.outbox.send_to(vec![follower], Message::Forwarded(message));
        };
        let (mut answers, mut bytes) = (Vec::new(), 0);
        for answer in untold.iter().filter_map(|number| self.answers.get_key_value(number)) {
            if bytes >= ANSWER_BYTES {
                send(std::mem::take(&mut answers));
                bytes = 0;
            }
            bytes += borsh::object_length(&answer).unwrap_or(ANSWER_BYTES);
            answers.push((*answer.0, answer.1.clone()));
        }
        if !answers.is_empty() {
            send(answers);
        }
    }
}

fn refusal(error: SubmitError) -> Progress {
    match error {
        SubmitError::Refused { place, reason } => {
            Progress::Refused { place: place as u32, reason: brief(&reason) }
        }
        // The follower has checked these, unless it is in an epoch with other limits.
        SubmitError::Empty
        | SubmitError::TransactionTooLarge { .. }
        | SubmitError::SubmissionTooLarge { .. } => {
            Progress::Refused { place: 0, reason: error.to_string() }
        }
        SubmitError::QueueFull => Progress::QueueFull,
        SubmitError::NotAValidator => Progress::NotAValidator,
        SubmitError::NotOrdered | SubmitError::Displaced => Progress::NotOrdered,
        SubmitError::Skipped | SubmitError::Stopped => Progress::Unknown,
    }
}
