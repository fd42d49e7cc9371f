//! The open-loop load, on one thread. It waits in `poll` itself, because an async runtime's timers
//! round up to a millisecond, which would count as latency.

mod payload;
mod request;

use std::io;
use std::net::TcpStream;
use std::ops::Range;

use rustix::event::{Timespec, poll};
use rustix::io::Errno;

use self::request::Request;
use super::committee::Target;
use super::record::{Answer, Outcome, Pace};
use super::response::Response;
use super::watch::{Role, Shared};
use crate::cli::support::failure::{Attempt, Result};

pub use payload::Payload;

/// Above this rate, transactions share requests.
const REQUESTS_A_SECOND: f64 = 1000.0;
/// To all validators: fewer than one of them takes, and than a process may usually open.
const CONNECTIONS: usize = 720;
/// How long past the end overdue transactions are still sent, and answers awaited. A node
/// answers within 10 s.
const GRACE: f64 = 12.0;
/// Well within the 30 s after which a node closes an idle connection.
const KEEP_IDLE: f64 = 10.0;
/// How long a validator gets no load after a connection to it broke.
const REST: f64 = 0.5;
/// The longest wait, and so how soon the end of a run is noticed.
const NAP: f64 = 0.1;

pub struct Generator<'a> {
    targets: &'a [Target],
    payload: &'a Payload,
    pace: Pace,
    shared: &'a Shared,
    links: Vec<Link>,
    /// The validator that was chosen last.
    turn: usize,
    open: Vec<Request<'a>>,
    answers: Vec<Answer>,
}

#[derive(Default)]
struct Link {
    /// Each with the time of its last use, the latest last.
    idle: Vec<(TcpStream, f64)>,
    busy: usize,
    rests_until: Option<f64>,
}

impl<'a> Generator<'a> {
    pub fn new(
        targets: &'a [Target],
        payload: &'a Payload,
        pace: Pace,
        shared: &'a Shared,
    ) -> Self {
        let links = targets.iter().map(|_| Link::default()).collect();
        Self { targets, payload, pace, shared, links, turn: 0, open: vec![], answers: vec![] }
    }

    /// Sends all that is due before `end`, and awaits the answers.
    pub fn run(mut self, end: f64) -> Result<Vec<Answer>> {
        let (total, most) = (self.pace.count_before(end), self.payload.most_in_a_request());
        let least = ((self.pace.rate / REQUESTS_A_SECOND).ceil() as u64).clamp(1, most);
        let mut sent = 0;
        loop {
            let now = self.shared.clock.now();
            let has_more = sent < total;
            let is_done = !has_more && now >= end && self.open.is_empty();
            if is_done || now >= end + GRACE || self.shared.state().is_over {
                return Ok(self.answers);
            }
            let mut wake = now + NAP;
            if has_more {
                let (due, enough) = (self.pace.count_before(now), total.min(sent + least));
                if due < enough {
                    wake = wake.min(self.pace.due(enough - 1));
                } else if let Some(node) = self.choose(now) {
                    let numbers = sent..due.min(total).min(sent + most);
                    sent = numbers.end;
                    self.send(node, numbers, now)?;
                    wake = wake.min(self.pace.due(total.min(sent + least) - 1));
                }
            }
            self.serve_until(wake)?;
        }
    }

    /// The next validator in turn that is up and has a connection to spare.
    fn choose(&mut self, now: f64) -> Option<usize> {
        let (count, state) = (self.links.len(), self.shared.state());
        for (link, role) in self.links.iter_mut().zip(&state.roles) {
            if *role != Role::Serving {
                link.idle.clear();
            }
        }
        self.turn = (1..=count).map(|step| (self.turn + step) % count).find(|&node| {
            let link = &self.links[node];
            state.roles[node] == Role::Serving
                && link.busy < (CONNECTIONS / count).max(1)
                && link.rests_until.is_none_or(|time| time <= now)
        })?;
        Some(self.turn)
    }

    fn send(&mut self, node: usize, numbers: Range<u64>, now: f64) -> Result {
        let (link, target) = (&mut self.links[node], &self.targets[node]);
        link.idle.drain(..link.idle.partition_point(|(_, used)| *used < now - KEEP_IDLE));
        let stream = match link.idle.pop() {
            Some((stream, _)) => stream,
            None => match request::connect(target.address) {
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    link.rests_until = Some(now + REST);
                    return Ok(());
                }
                stream => stream.to(format!("connect to {}", target.address))?,
            },
        };
        link.busy += 1;
        self.open.push(Request::new(node, target, stream, numbers, self.payload));
        self.advance(self.open.len() - 1)
    }

    /// Waits until `wake` or until sockets are ready, and serves those.
    fn serve_until(&mut self, wake: f64) -> Result {
        let mut sockets: Vec<_> = self.open.iter().map(Request::interest).collect();
        let wait = Timespec::try_from(self.shared.clock.until(wake)).unwrap_or_default();
        match poll(&mut sockets, Some(&wait)) {
            Ok(0) | Err(Errno::INTR) => return Ok(()),
            outcome => outcome.map_err(Into::into).to("wait for the validators")?,
        };
        let ready: Vec<_> =
            (0..sockets.len()).filter(|&i| !sockets[i].revents().is_empty()).collect();
        // From the back, since a request that ends gives its place to the last.
        ready.into_iter().rev().try_for_each(|index| self.advance(index))
    }

    fn advance(&mut self, index: usize) -> Result {
        let Some(response) = self.open[index].advance().transpose() else { return Ok(()) };
        let Request { node, numbers, stream, .. } = self.open.swap_remove(index);
        let (link, at) = (&mut self.links[node], self.shared.clock.now());
        link.busy -= 1;
        let outcome = match &response {
            Ok(Response { status: 200, .. }) => Outcome::Committed,
            Ok(Response { status: 429, .. }) => Outcome::PushedBack,
            Ok(Response { status: 408 | 503 | 504, .. }) | Err(_) => Outcome::Unknown,
            Ok(other) => return Err(other.refusal(self.targets[node].address).into()),
        };
        match response {
            Ok(Response { is_reusable: true, .. }) => link.idle.push((stream, at)),
            Ok(_) => {}
            Err(_) => *link = Link { idle: vec![], busy: link.busy, rests_until: Some(at + REST) },
        }
        if outcome == Outcome::Committed {
            self.shared.state().committed += numbers.end - numbers.start;
        }
        self.answers.push(Answer { numbers, at, outcome });
        Ok(())
    }
}
