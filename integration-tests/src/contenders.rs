//! Concurrent clients that contend for a few keys, and record their history.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::history::{Action, Call, find_violation};
use crate::{Answer, Client, wait_for, wait_until};

const CLIENTS: u64 = 8;
const KEYS: u32 = 4;
/// Short, so that clients move on from a frozen node and leave their requests behind in it.
const TIMEOUT: Duration = Duration::from_millis(300);
/// The writes that a client leaves without an answer before it takes to retrying them under an
/// `Idempotency-Key`. Each may double the checker's work.
const ABANDONED_WRITES: usize = 2;

/// Clients that put, get, delete and compare-and-swap at random nodes until this is dropped.
pub struct Contenders {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    nodes: Vec<Client>,
    /// Keeps their keys and request ids apart from those of earlier ones.
    run: u32,
    started: Instant,
    stop: AtomicBool,
    history: Mutex<Vec<Call>>,
}

impl Contenders {
    /// Starts them.
    pub fn start(nodes: &[Client]) -> Self {
        let shared = Arc::new(Shared {
            nodes: nodes.iter().map(|node| node.impatient(TIMEOUT)).collect(),
            run: random(u32::MAX),
            started: Instant::now(),
            stop: AtomicBool::new(false),
            history: Mutex::default(),
        });
        let threads = (0..CLIENTS).map(|client| {
            let shared = shared.clone();
            thread::spawn(move || shared.contend(client))
        });
        Self { threads: threads.collect(), shared }
    }

    /// Waits until `count` more requests have ended.
    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) {
        let calls = || self.shared.history.lock().unwrap().len();
        let target = calls() + count;
        wait_until(&format!("{count} more calls"), || calls() >= target);
    }

    /// Stops them, and checks that their history is linearizable and has calls of every kind.
    pub fn assert_linearizable(mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        let mut history = self.shared.history.lock().unwrap();
        history.sort_by_key(|call| call.sent);
        if let Some(calls) = find_violation(&history) {
            calls.iter().for_each(|call| eprintln!("{call:?}"));
            panic!("the history of key {} is not linearizable", calls[0].key);
        }
        let has = |kind: fn(Action) -> bool| history.iter().any(|call| kind(call.action));
        assert!(has(|action| matches!(action, Action::Read(Some(_)))));
        assert!(has(|action| matches!(action, Action::Read(None))));
        assert!(has(|action| matches!(action, Action::Write(None))));
        assert!(has(|action| matches!(action, Action::Swap { held: Some(true), .. })));
        assert!(has(|action| matches!(action, Action::Swap { held: Some(false), .. })));
        let unanswered = history.iter().filter(|call| call.answered.is_none()).count();
        println!("{} calls, {unanswered} of them unanswered, are linearizable", history.len());
    }
}

impl Drop for Contenders {
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
    }
}

impl Shared {
    fn contend(&self, client: u64) {
        let mut seen = [None; KEYS as usize];
        let mut abandoned = 0;
        // No two writes have the same value.
        let values = (client..).step_by(CLIENTS as usize);
        for value in values.take_while(|_| !self.stop.load(Ordering::Relaxed)) {
            let key = random(KEYS);
            let seen = &mut seen[key as usize];
            let to = (random(5) > 0).then_some(value);
            let mut action = match random(5) {
                0 | 1 => Action::Read(None),
                2 => Action::Write(to),
                _ => Action::Swap { from: *seen, to, held: None },
            };
            let is_read = action == Action::Read(None);
            let id = (!is_read && abandoned == ABANDONED_WRITES).then_some(value);

            let sent = self.now();
            let answer = match is_read || id.is_some() {
                true => Some(wait_for("an answer from any node", || self.send(key, action, id))),
                false => self.send(key, action, None),
            };
            let answered = answer.is_some().then(|| self.now());
            match (&mut action, answer.as_ref().map(|answer| answer.status)) {
                (_, None) => abandoned += 1,
                (Action::Read(read), Some(200)) => *read = answer.map(|answer| answer.json()),
                (Action::Swap { held, .. }, Some(status @ (200 | 412))) => {
                    *held = Some(status == 200);
                }
                (Action::Read(_), Some(404)) | (Action::Write(_), Some(200)) => {}
                _ => panic!("{action:?} got {answer:?}"),
            }
            if let Action::Read(now)
            | Action::Write(now)
            | Action::Swap { to: now, held: Some(true), .. } = action
            {
                *seen = now;
            }
            self.history.lock().unwrap().push(Call { key, sent, answered, action });
        }
    }

    /// Sends the request to any node that takes connections. `None` is an unknown outcome.
    fn send(&self, key: u32, action: Action, id: Option<u64>) -> Option<Answer> {
        let (method, body) = match action {
            Action::Read(_) => ("GET", String::new()),
            Action::Write(None) | Action::Swap { to: None, .. } => ("DELETE", String::new()),
            Action::Write(Some(to)) | Action::Swap { to: Some(to), .. } => ("PUT", to.to_string()),
        };
        let condition = match action {
            Action::Swap { from: None, .. } => Some(("if-none-match", "*".into())),
            Action::Swap { from: Some(from), .. } => {
                Some(("if-match", blake3::hash(from.to_string().as_bytes()).to_string()))
            }
            _ => None,
        };
        let headers = [condition, id.map(|id| ("idempotency-key", format!("{:x}-{id}", self.run)))];
        let headers: Vec<_> = headers.iter().flatten().map(|(name, it)| (*name, &it[..])).collect();
        let path = format!("kv/contended-{:x}-{key}", self.run);
        wait_for("a node that takes connections", || {
            let node = &self.nodes[random(self.nodes.len() as u32) as usize];
            match node.send(method, &path, &headers, body.as_bytes()) {
                Err(ureq::Error::Io(error))
                    if error.kind() == std::io::ErrorKind::ConnectionRefused =>
                {
                    None
                }
                // A follower with no link to a validator has ordered nothing.
                Ok(answer) if answer.status == 421 => None,
                answer => Some(answer.ok().filter(|answer| !matches!(answer.status, 503 | 504))),
            }
        })
    }

    fn now(&self) -> i64 {
        self.started.elapsed().as_nanos() as i64
    }
}

/// A number under `below`.
pub fn random(below: u32) -> u32 {
    getrandom::u32().unwrap() % below
}
