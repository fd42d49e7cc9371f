//! Clients that write to the key-value store, each one write after another.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread;

use crate::cli::support::client::{Client, ClientError};

/// Stops when dropped.
pub struct Load {
    shared: Arc<Shared>,
    ended: mpsc::Receiver<Result<Write, ClientError>>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    acknowledged: AtomicU64,
}

/// A write that was acknowledged.
pub struct Write {
    pub key: String,
    pub value: Vec<u8>,
}

impl Load {
    pub fn start(clients: impl Iterator<Item = Client>) -> Self {
        let shared = Arc::<Shared>::default();
        let (report, ended) = mpsc::channel();
        for (number, client) in clients.enumerate() {
            let (shared, report) = (shared.clone(), report.clone());
            thread::spawn(move || report.send(write_until_stopped(number, &client, &shared)));
        }
        Self { shared, ended }
    }

    pub fn acknowledged(&self) -> u64 {
        self.shared.acknowledged.load(Relaxed)
    }

    /// Gives each client's last write, or the error of the first that had a write fail.
    pub fn stop(&self) -> Result<Vec<Write>, ClientError> {
        self.shared.stop.store(true, Relaxed);
        self.ended.iter().collect()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
    }
}

fn write_until_stopped(
    number: usize,
    client: &Client,
    load: &Shared,
) -> Result<Write, ClientError> {
    let key = format!("client{number}");
    let mut round = 0u64;
    loop {
        round += 1;
        let value = round.to_string().into_bytes();
        match client.put(&key, &value) {
            // The outcome is unknown, so it does not count. The next write replaces it either way.
            Err(ClientError::Refused { status: 504, .. }) if !load.stop.load(Relaxed) => continue,
            outcome => outcome?,
        };
        load.acknowledged.fetch_add(1, Relaxed);
        if load.stop.load(Relaxed) {
            return Ok(Write { key, value });
        }
    }
}
