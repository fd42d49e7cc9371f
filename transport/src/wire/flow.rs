//! Flow control whose windows follow each stream's bandwidth and delay.
//!
//! quinn's window for a stream is fixed when a connection is made. So that one is left wide open,
//! and the receiver of a stream says on its other half how far the sender may go. quinn's window
//! for the connection always exceeds the sum, and so binds only a sender that goes further.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quinn::{Connection, RecvStream, SendStream, VarInt};
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::queues::limits::{
    FIRST_CREDIT, LARGEST_STREAM_WINDOW, MOST_BORROWED, connection_window, least_stream_window,
    stream_count,
};
use crate::util::lock;

/// A window that is used up in this many round trips is doubled. Repairing a loss takes two or three.
const SHORT_ROUND_TRIPS: u32 = 4;
/// One that lasts this many is halved.
const LONG_ROUND_TRIPS: u32 = 32;
/// On a near path, waiting for a core takes longer than the round trip.
const LEAST_ROUND_TRIP: Duration = Duration::from_millis(10);

/// The sender's side of a stream.
pub(crate) struct Credit {
    limits: RecvStream,
    limit: u64,
    sent: u64,
}

impl Credit {
    pub fn new(limits: RecvStream) -> Self {
        Self { limits, limit: FIRST_CREDIT as u64, sent: 0 }
    }

    /// Waits until some of `wanted` bytes may be sent, and says how many.
    pub async fn available(&mut self, wanted: usize) -> io::Result<usize> {
        while self.limit <= self.sent {
            self.limit = self.limits.read_u64_le().await?;
            tokio::task::coop::consume_budget().await;
        }
        Ok((self.limit - self.sent).min(wanted as u64) as usize)
    }

    /// Returns once the receiver has ended its half, which it does when it stops reading.
    pub async fn ended(&mut self) {
        while self.limits.read_u64_le().await.is_ok() {
            tokio::task::coop::consume_budget().await;
        }
    }

    pub fn spend(&mut self, bytes: usize) {
        self.sent += bytes as u64;
    }
}

/// The receive windows of one connection. Each stream has a least window, and borrows what it needs
/// beyond that from a pool that all connections share.
pub(crate) struct Windows {
    connection: Connection,
    least: usize,
    pool: Arc<Semaphore>,
    loans: Mutex<Loans>,
}

#[derive(Default)]
struct Loans {
    shards: usize,
    /// Taken from the pool.
    held: usize,
    /// The part of it that streams use.
    used: usize,
}

impl Windows {
    /// For a node with this many `peers`.
    pub fn new(connection: Connection, peers: usize, pool: Arc<Semaphore>) -> Self {
        Self { connection, least: least_stream_window(peers), pool, loans: Mutex::default() }
    }

    /// Makes room for the streams of this many shards.
    pub fn set_shards(&self, shards: usize) {
        let mut loans = lock(&self.loans);
        loans.shards = shards;
        self.announce(&loans);
        self.connection.set_max_concurrent_bi_streams(stream_count(shards).into());
    }

    /// Lends up to `wanted` bytes.
    fn borrow(&self, wanted: usize) -> usize {
        let mut loans = lock(&self.loans);
        let missing = (loans.used + wanted).min(MOST_BORROWED).saturating_sub(loans.held);
        loans.held += self.pool.forget_permits(missing);
        let lent = wanted.min(loans.held - loans.used);
        loans.used += lent;
        self.announce(&loans);
        lent
    }

    fn give_back(&self, bytes: usize) {
        lock(&self.loans).used -= bytes;
    }

    /// QUIC cannot take credit back, so the pool gets its bytes only as the peer uses credit up.
    fn settle(&self, read: usize) {
        let mut loans = lock(&self.loans);
        let free = (loans.held - loans.used).min(read / 2);
        if free > 0 {
            loans.held -= free;
            self.pool.add_permits(free);
            self.announce(&loans);
        }
    }

    fn announce(&self, loans: &Loans) {
        let window = connection_window(loans.shards, self.least, loans.held);
        self.connection.set_receive_window(window.try_into().unwrap_or(VarInt::MAX));
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        self.pool.add_permits(lock(&self.loans).held);
    }
}

/// The receiver's side of a stream.
pub(crate) struct Grants {
    limits: SendStream,
    windows: Arc<Windows>,
    window: usize,
    /// What it has borrowed, which covers the credit that is out even after the window has shrunk.
    borrowed: usize,
    read: u64,
    /// What had been read at the last grant.
    granted_at: u64,
    limit: u64,
    /// When the present measurement began, and what had been read then.
    lap: (Instant, u64),
}

impl Grants {
    pub async fn start(limits: SendStream, windows: Arc<Windows>) -> Self {
        let (window, lap) = (windows.least, (Instant::now(), 0));
        let mut grants =
            Self { limits, windows, window, borrowed: 0, read: 0, granted_at: 0, limit: 0, lap };
        grants.grant().await;
        grants
    }

    pub async fn count_read(&mut self, bytes: usize) {
        self.read += bytes as u64;
        let fresh = self.read - self.granted_at;
        if fresh >= self.window as u64 / 8 {
            self.resize();
            self.grant().await;
            self.windows.settle(fresh as usize);
        }
    }

    fn resize(&mut self) {
        let least = self.windows.least;
        if self.read - self.lap.1 >= self.window as u64 {
            let round_trip = self.windows.connection.rtt().max(LEAST_ROUND_TRIP);
            let (start, _) = std::mem::replace(&mut self.lap, (Instant::now(), self.read));
            if start.elapsed() < SHORT_ROUND_TRIPS * round_trip {
                let wanted = (2 * self.window).min(LARGEST_STREAM_WINDOW) - least;
                self.borrowed += self.windows.borrow(wanted.saturating_sub(self.borrowed));
                self.window = least + wanted.min(self.borrowed);
            } else if start.elapsed() > LONG_ROUND_TRIPS * round_trip {
                self.window = least.max(self.window / 2);
            }
        }
        let needed = self.window.max(self.limit.saturating_sub(self.read) as usize) - least;
        self.windows.give_back(self.borrowed - needed);
        self.borrowed = needed;
    }

    async fn grant(&mut self) {
        self.granted_at = self.read;
        self.limit = self.limit.max(self.read + self.window as u64);
        // A sender that has gone needs none, and what it sent is still read.
        let _ = self.limits.write_all(&self.limit.to_le_bytes()).await;
    }
}

impl Drop for Grants {
    fn drop(&mut self) {
        self.windows.give_back(self.borrowed);
    }
}
