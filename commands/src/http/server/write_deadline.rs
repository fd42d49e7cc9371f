//! Ends a connection whose client does not take its answer, which hyper would wait on for ever.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

/// An answer has its time anew for each part of this size, or of any size if it is streamed.
const PART_BYTES: usize = 16 << 20;
/// Up to this size, one `send` of a copy is cheaper than a `writev`.
const COPIED_BYTES: usize = 1 << 10;

pub(super) struct WriteDeadline<'a> {
    stream: &'a mut TcpStream,
    time: Duration,
    /// Runs from the first write that blocks until the next flush, so a trickle does not renew it.
    deadline: Option<Pin<Box<Sleep>>>,
    /// Since the deadline began to run.
    written: usize,
}

impl<'a> WriteDeadline<'a> {
    pub fn new(stream: &'a mut TcpStream, time: Duration) -> Self {
        Self { stream, time, deadline: None, written: 0 }
    }
}

impl AsyncRead for WriteDeadline<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for WriteDeadline<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut copy = [0; COPIED_BYTES];
        let written = match io::Write::write_vectored(&mut &mut copy[..], slices)? {
            COPIED_BYTES => Pin::new(&mut self.stream).poll_write_vectored(cx, slices),
            length => Pin::new(&mut self.stream).poll_write(cx, &copy[..length]),
        };
        if let Poll::Ready(outcome) = &written {
            self.written += outcome.as_ref().map_or(0, |length| *length);
            if self.deadline.is_none() || self.written > PART_BYTES {
                (self.deadline, self.written) = (None, 0);
            }
            return written;
        }
        let time = self.time;
        ready!(self.deadline.get_or_insert_with(|| Box::pin(sleep(time))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deadline = None;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
