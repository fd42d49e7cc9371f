//! The frames that wait for one lane of one peer.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::sync::Notify;

use crate::queues::budget::Capacity;
use crate::util::lock;

/// Below this size, a copy costs less than a buffer of its own in QUIC's list.
const SMALL_FRAME_BYTES: usize = 4 << 10;
const MAX_JOINED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    /// The bytes that have left the queue, and are still held.
    taken: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Queue {
    frames: VecDeque<Bytes>,
    bytes: usize,
    /// Whether a frame was dropped since the queue was last empty.
    has_overflowed: bool,
    is_used: bool,
    is_closed: bool,
}

/// The next bytes of a stream.
pub(crate) struct Write {
    /// Small frames, each after its length, and then the length of `large`.
    pub joined: Vec<u8>,
    pub large: Option<Bytes>,
    pub taken: Taken,
    /// Whether this empties a queue that has dropped frames.
    pub ends_overflow: bool,
}

/// Keeps bytes in their outbox's backlog until it is dropped.
pub(crate) struct Taken(Arc<AtomicUsize>, usize);

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Outbox {
    /// Says whether there was room for `frame`. An empty queue takes a frame of any size.
    pub fn push(&self, frame: Bytes, capacity: Capacity) -> bool {
        let mut queue = lock(&self.queue);
        queue.is_used = true;
        let was_empty = queue.frames.is_empty();
        let fits =
            queue.frames.len() < capacity.frames && queue.bytes + frame.len() <= capacity.bytes;
        if was_empty || fits {
            queue.bytes += frame.len();
            queue.frames.push_back(frame);
        } else {
            queue.has_overflowed = true;
        }
        drop(queue);
        if was_empty {
            self.filled.notify_one();
        }
        was_empty || fits
    }

    /// The bytes that wait to be sent or acknowledged.
    pub fn backlog(&self) -> usize {
        lock(&self.queue).bytes + self.taken.load(Ordering::Relaxed)
    }

    /// Returns once the first frame has been pushed.
    pub async fn wait(&self) {
        self.filled.notified().await;
    }

    /// Has the stream end after the frames that are queued, if it ever had any, and says whether so.
    pub fn close(&self) -> bool {
        let mut queue = lock(&self.queue);
        queue.is_closed = queue.is_used;
        if queue.is_closed {
            self.filled.notify_one();
        }
        queue.is_closed
    }

    /// `None` once it is closed and empty.
    pub async fn next(&self) -> Option<Write> {
        loop {
            let is_closed = lock(&self.queue).is_closed;
            let write = self.take();
            if write.is_some() || is_closed {
                return write;
            }
            self.filled.notified().await;
        }
    }

    fn take(&self) -> Option<Write> {
        let mut queue = lock(&self.queue);
        let first = queue.frames.front()?.len();
        let expected = 4 + if first < SMALL_FRAME_BYTES { first } else { 0 };
        let (mut joined, mut large, before) = (Vec::with_capacity(expected), None, queue.bytes);
        while large.is_none() && joined.len() < MAX_JOINED_BYTES {
            let Some(frame) = queue.frames.pop_front() else { break };
            queue.bytes -= frame.len();
            joined.extend_from_slice(&(frame.len() as u32).to_le_bytes());
            if frame.len() < SMALL_FRAME_BYTES {
                joined.extend_from_slice(&frame);
            } else {
                large = Some(frame);
            }
        }
        let taken = Taken(self.taken.clone(), before - queue.bytes);
        self.taken.fetch_add(taken.1, Ordering::Relaxed);
        let ends_overflow = queue.frames.is_empty() && std::mem::take(&mut queue.has_overflowed);
        Some(Write { joined, large, taken, ends_overflow })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(sizes: &[usize]) -> Vec<usize> {
        let (outbox, capacity) = (Outbox::default(), Capacity { bytes: 100, frames: 3 });
        sizes.iter().for_each(|size| _ = outbox.push(vec![0; *size].into(), capacity));
        lock(&outbox.queue).frames.iter().map(Bytes::len).collect()
    }

    #[test]
    fn the_queue_is_bounded_in_bytes_and_frames_but_always_takes_one() {
        assert_eq!(kept(&[60, 41, 40, 1]), [60, 40]);
        assert_eq!(kept(&[0, 0, 0, 0]), [0, 0, 0]);
        assert_eq!(kept(&[500, 1]), [500]);
    }

    #[test]
    fn small_frames_share_a_write_and_large_ones_are_not_copied() {
        let (outbox, capacity) = (Outbox::default(), Capacity { bytes: 1 << 20, frames: 10 });
        let large = Bytes::from(vec![9; 0x2000]);
        for frame in [Bytes::from("a"), Bytes::from("bc"), large.clone(), Bytes::new()] {
            outbox.push(frame, capacity);
        }
        let write = outbox.take().unwrap();
        assert_eq!(write.joined, b"\x01\0\0\0a\x02\0\0\0bc\0\x20\0\0");
        assert_eq!(write.large.unwrap().as_ptr(), large.as_ptr());
        assert_eq!(outbox.take().unwrap().joined, [0; 4]);
        assert!(outbox.take().is_none());
    }
}
