//! The bounded queue between those who log and the thread that may block on the pipe.

use std::io::{self, Write};
use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use tracing::{error, warn};

/// Some 5,000 lines: half a day of a healthy node's log.
const CAPACITY_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Queue {
    pending: Mutex<Pending>,
    changed: Condvar,
}

#[derive(Default)]
struct Pending {
    text: Vec<u8>,
    dropped: u64,
    closed: bool,
    failure: Option<String>,
}

impl Queue {
    pub fn close(&self, failure: Option<String>) {
        let mut pending = self.lock();
        (pending.closed, pending.failure) = (true, failure);
        self.changed.notify_one();
    }

    /// Copies lines to `sink` until the queue is closed, and logs how many were lost.
    pub fn drain_into(&self, mut sink: impl Write) {
        let mut unwritten = 0;
        loop {
            let Pending { text, dropped, closed, failure } = self.take();
            let mut is_writable = true;
            // One write for each line, so that nodes that share a pipe do not tear each other's.
            for line in text.split_inclusive(|byte| *byte == b'\n') {
                is_writable = sink.write_all(line).is_ok();
                unwritten += u64::from(!is_writable);
            }
            unwritten += dropped;
            if unwritten > 0 && is_writable {
                let lines = mem::take(&mut unwritten);
                warn!(event = "log_lines_dropped", lines, "standard error did not take every line");
            }
            if let Some(failure) = failure {
                error!(event = "fatal", "{failure}");
            }
            if closed {
                return;
            }
        }
    }

    fn take(&self) -> Pending {
        let is_idle = |now: &mut Pending| now.text.is_empty() && now.dropped == 0 && !now.closed;
        let pending = self.changed.wait_while(self.lock(), is_idle);
        mem::take(&mut pending.unwrap_or_else(PoisonError::into_inner))
    }

    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The subscriber hands over each line in one call, so a line is kept or dropped whole.
impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut pending = self.lock();
        if pending.text.len() + line.len() <= CAPACITY_BYTES {
            pending.text.extend_from_slice(line);
        } else {
            pending.dropped += 1;
        }
        self.changed.notify_one();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
