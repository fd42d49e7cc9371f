//! Taking connections and memory back from clients that hold them without using them.
//!
//! A slow client is left alone while there is room for all. Once a [`Budget`] runs out, every
//! connection that has kept the server waiting for too long is closed.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

/// How long to wait for stalled connections to end and give back what they hold.
const RECLAIM_TIME: Duration = Duration::from_millis(50);

tokio::task_local! {
    /// Since when this task's connection has waited for its client. `None` while the node works.
    static WAITING_SINCE: Cell<Option<Instant>>;
}

/// Tells all of a server's connections that something has run out.
#[derive(Clone, Default)]
pub struct Shortage(Arc<Notify>);

impl Shortage {
    /// Runs `connection`, and drops it if it has waited over `patience` when a shortage comes.
    pub async fn watch(&self, patience: Duration, connection: impl Future<Output = ()>) {
        let is_stalled =
            || WAITING_SINCE.with(Cell::get).is_some_and(|at| at.elapsed() >= patience);
        let watched = async {
            let mut connection = pin!(connection);
            loop {
                tokio::select! {
                    // A request that has just come must count.
                    biased;
                    () = &mut connection => break,
                    () = self.0.notified() => if is_stalled() { break },
                }
            }
        };
        WAITING_SINCE.scope(Cell::new(Some(Instant::now())), watched).await;
    }
}

/// Gives this task's client its time anew, as for a body that it is about to send.
pub fn restart_clock() {
    set_waiting_since(Some(Instant::now()));
}

/// Runs `work`, whose time does not count against this task's client.
pub async fn on_server_time<T>(work: impl Future<Output = T>) -> T {
    set_waiting_since(None);
    let outcome = work.await;
    restart_clock();
    outcome
}

fn set_waiting_since(since: Option<Instant>) {
    let _ = WAITING_SINCE.try_with(|cell| cell.set(since));
}

/// An amount that all connections share.
#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    shortage: Shortage,
}

/// A part of a [`Budget`], given back on drop.
pub type Share = OwnedSemaphorePermit;

impl Budget {
    pub fn new(total: usize, shortage: Shortage) -> Self {
        Self { free: Arc::new(Semaphore::new(total)), shortage }
    }

    /// Takes `amount` if it is free, or is once the stalled connections are gone.
    pub async fn take(&self, amount: usize) -> Option<Share> {
        let amount = amount.try_into().ok()?;
        if let Ok(share) = self.free.clone().try_acquire_many_owned(amount) {
            return Some(share);
        }
        self.shortage.0.notify_waiters();
        timeout(RECLAIM_TIME, self.free.clone().acquire_many_owned(amount)).await.ok()?.ok()
    }
}
