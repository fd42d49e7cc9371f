//! What one lane of a shard has received, from all peers, in the order of arrival.

use std::collections::VecDeque;
use std::sync::Mutex;

use rota_engine::{Incoming, PublicKey};
use tokio::sync::{Notify, OwnedSemaphorePermit};

use crate::util::lock;

/// The most unread news of one peer's link.
const MAX_NEWS: usize = 16;

/// A frame holds part of its sender's budget until it is read, which is what bounds the queue.
type Entry = (Incoming, [Option<OwnedSemaphorePermit>; 2]);

pub(crate) struct Inbox {
    /// `None` once closed.
    queue: Mutex<Option<VecDeque<Entry>>>,
    filled: Notify,
}

impl Inbox {
    pub fn new() -> Self {
        Self { queue: Mutex::new(Some(VecDeque::new())), filled: Notify::new() }
    }

    pub fn push(
        &self,
        incoming: Incoming,
        room: OwnedSemaphorePermit,
        place: Option<OwnedSemaphorePermit>,
    ) {
        if let Some(queue) = &mut *lock(&self.queue) {
            queue.push_back((incoming, [Some(room), place]));
        }
        self.filled.notify_one();
    }

    /// Tells that the link to `peer` is up or down.
    pub fn announce(&self, peer: PublicKey, up: bool) {
        let (connected, lost) = (Incoming::Connected(peer), Incoming::Disconnected(peer));
        if let Some(queue) = &mut *lock(&self.queue) {
            let news: Vec<_> = (0..queue.len())
                .filter(|i| queue[*i].0 == connected || queue[*i].0 == lost)
                .collect();
            if news.len() >= MAX_NEWS {
                // Whatever a `Connected` follows says nothing that the `Connected` does not.
                let stale = news.windows(2).rfind(|pair| queue[pair[1]].0 == connected);
                stale.and_then(|pair| queue.remove(pair[0]));
            }
            queue.push_back((if up { connected } else { lost }, [None, None]));
        }
        self.filled.notify_one();
    }

    /// Cancel-safe.
    pub async fn next(&self) -> Option<Incoming> {
        loop {
            let mut filled = std::pin::pin!(self.filled.notified());
            // In line before looking, or two pushes could wake only one of two readers.
            filled.as_mut().enable();
            if let Some((incoming, _)) = lock(&self.queue).as_mut()?.pop_front() {
                return Some(incoming);
            }
            filled.await;
        }
    }

    pub fn close(&self) {
        *lock(&self.queue) = None;
        self.filled.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unread_news_is_bounded_and_ends_with_the_truth() {
        let (inbox, flapping, steady) = (Inbox::new(), PublicKey([1; 32]), PublicKey([2; 32]));
        inbox.announce(steady, true);
        for turn in 0..1000 {
            inbox.announce(flapping, turn % 2 == 0);
        }
        let news: Vec<_> = lock(&inbox.queue).take().unwrap().into_iter().map(|e| e.0).collect();
        assert_eq!(news.len(), 1 + MAX_NEWS);
        assert_eq!(news[..2], [Incoming::Connected(steady), Incoming::Connected(flapping)]);
        let lost = Incoming::Disconnected(flapping);
        assert_eq!(news.last(), Some(&lost));
        assert!(news.windows(2).all(|pair| pair[0] != lost || pair[1] != lost));
    }
}
