//! Writers that remember what was acknowledged.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rota::http::json::Committed;

use crate::{Client, wait_until};

/// A thread for each client, which writes new keys one after another until this is dropped.
pub struct Load {
    shared: Arc<Shared>,
    writers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    acknowledged: Mutex<Vec<Write>>,
    /// Writes that got no answer, a 504, or the 507 of a full disk.
    in_doubt: AtomicUsize,
}

struct Write {
    writer: usize,
    key: String,
    height: u64,
}

/// The writes that got a 200.
pub struct Writes(Vec<Write>, usize);

impl Load {
    /// Starts to write small values.
    pub fn start(clients: Vec<Client>) -> Self {
        let (shared, run) = (Arc::<Shared>::default(), getrandom::u32().unwrap());
        let writers = clients.into_iter().enumerate().map(|(writer, client)| {
            let shared = shared.clone();
            thread::spawn(move || {
                for number in (0..).take_while(|_| !shared.stop.load(Ordering::Relaxed)) {
                    let key = format!("{run:x}-{writer}-{number}");
                    let answer = client.send("PUT", &format!("kv/{key}"), &[], &value(&key));
                    if !answer.as_ref().is_ok_and(|answer| !matches!(answer.status, 504 | 507)) {
                        shared.in_doubt.fetch_add(1, Ordering::Relaxed);
                    }
                    if let Some(answer) = answer.ok().filter(|answer| answer.status == 200) {
                        let height = answer.json::<Committed>().height;
                        shared.acknowledged.lock().unwrap().push(Write { writer, key, height });
                    } else {
                        thread::sleep(Duration::from_millis(20));
                    }
                }
            })
        });
        Self { writers: writers.collect(), shared }
    }

    /// How many writes of each client were acknowledged so far.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.writers.len()];
        self.shared.acknowledged.lock().unwrap().iter().for_each(|one| counts[one.writer] += 1);
        counts
    }

    /// Waits until `count` more writes of every client are acknowledged.
    #[track_caller]
    pub fn wait_for_writes(&self, count: usize) {
        let before = self.counts();
        wait_until(&format!("{count} more writes by each client"), || {
            self.counts().iter().zip(&before).all(|(now, before)| *now >= before + count)
        });
    }

    /// Stops, once the requests under way have ended.
    pub fn finish(mut self) -> Writes {
        self.shared.stop.store(true, Ordering::Relaxed);
        self.writers.drain(..).for_each(|writer| writer.join().unwrap());
        let in_doubt = self.shared.in_doubt.load(Ordering::Relaxed);
        Writes(std::mem::take(&mut self.shared.acknowledged.lock().unwrap()), in_doubt)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
    }
}

impl Writes {
    /// Checks that the chain orders each once, and no refused one, besides `others` transactions.
    pub fn assert_ordered_once(&self, client: &Client, others: usize) {
        client.wait_for_height(self.0.iter().map(|write| write.height).max().unwrap());
        let ordered: u64 = client.blocks_above(0).iter().map(|block| block.transactions).sum();
        let expected = self.0.len() + others..=self.0.len() + others + self.1;
        assert!(expected.contains(&(ordered as usize)), "{ordered} are ordered, not {expected:?}");
    }

    /// Checks that `client`'s node has every one, and has transactions at each height that was given.
    pub fn assert_kept_by(&self, client: &Client) {
        assert!(!self.0.is_empty(), "no write was acknowledged");
        // Reads are ordered too, and those that come together share a block.
        thread::scope(|scope| {
            for writes in self.0.chunks(self.0.len().div_ceil(32)) {
                scope.spawn(move || {
                    for Write { key, height, .. } in writes {
                        assert_eq!(client.get(key), Some(value(key)), "{key} at height {height}");
                        assert_ne!(client.block(*height).transactions, 0, "{key} has moved");
                    }
                });
            }
        });
    }
}

fn value(key: &str) -> Vec<u8> {
    format!("the value of {key}").into()
}
