//! Sends the packets that hold consensus frames twice, on a path that loses packets at random.
//!
//! One lost packet holds up all later frames of its stream for a round trip, and a commit takes
//! several steps over several links. QUIC drops the copy of a packet that has arrived.

use std::collections::HashMap;
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use quinn::udp::{EcnCodepoint, RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::util::lock;

/// So that what drops a packet is less likely to drop its copy too.
const GAP: Duration = Duration::from_millis(1);
/// Of one write, only the start is repeated.
const MOST_BYTES: usize = 16 << 10;
/// A shorter packet is the last that QUIC has to send.
const FULL_PACKET_BYTES: usize = 1200;
/// The most of a full packet that is taken to be headers and acknowledgements.
const OVERHEAD_BYTES: usize = 200;
/// Of copies that wait, and of addresses that have a request.
const MOST_WAITING: usize = 1024;

/// How many of the next bytes to each address are to be sent twice.
#[derive(Debug, Default)]
pub(crate) struct Repeats(Mutex<HashMap<SocketAddr, usize>>);

impl Repeats {
    /// Call it just before a write of the highest priority, which is then the next to leave.
    pub fn request(&self, to: SocketAddr, bytes: usize) {
        let mut requests = lock(&self.0);
        if requests.len() >= MOST_WAITING {
            // Those of connections that ended before they could send.
            requests.clear();
        }
        let requested = requests.entry(to).or_default();
        *requested = (*requested + bytes).min(MOST_BYTES);
    }

    /// Whether a packet of `bytes` that has just been sent is to be repeated.
    fn take(&self, to: SocketAddr, bytes: usize) -> bool {
        let mut requests = lock(&self.0);
        let Some(requested) = requests.remove(&to) else { return false };
        if bytes >= FULL_PACKET_BYTES && requested > bytes - OVERHEAD_BYTES {
            requests.insert(to, requested - (bytes - OVERHEAD_BYTES));
        }
        true
    }

    /// Gives a socket that follows the requests, and the task that sends its copies.
    pub fn wrap(
        self: Arc<Self>,
        inner: Arc<dyn AsyncUdpSocket>,
    ) -> (Arc<dyn AsyncUdpSocket>, impl Future<Output = ()>) {
        let (copies, mut waiting) = mpsc::channel(MOST_WAITING);
        let socket = Arc::new(Socket { inner: inner.clone(), repeats: self, copies });
        (socket, async move {
            while let Some(Duplicate { due, destination, ecn, src_ip, bytes }) =
                waiting.recv().await
            {
                sleep_until(due).await;
                let copy =
                    Transmit { destination, ecn, contents: &bytes, segment_size: None, src_ip };
                // A copy is not worth waiting for.
                let _ = inner.try_send(&copy);
            }
        })
    }
}

struct Duplicate {
    due: Instant,
    destination: SocketAddr,
    ecn: Option<EcnCodepoint>,
    src_ip: Option<IpAddr>,
    bytes: Vec<u8>,
}

#[derive(Debug)]
struct Socket {
    inner: Arc<dyn AsyncUdpSocket>,
    repeats: Arc<Repeats>,
    copies: mpsc::Sender<Duplicate>,
}

impl AsyncUdpSocket for Socket {
    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        self.inner.try_send(transmit)?;
        let Transmit { destination, ecn, contents, segment_size, src_ip } = *transmit;
        let packets = contents.chunks(segment_size.unwrap_or(usize::MAX));
        for packet in packets.take_while(|packet| self.repeats.take(destination, packet.len())) {
            let (due, bytes) = (Instant::now() + GAP, packet.to_vec());
            let _ = self.copies.try_send(Duplicate { due, destination, ecn, src_ip, bytes });
        }
        Ok(())
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.inner.clone().create_io_poller()
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        self.inner.poll_recv(cx, buffers, metas)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.inner.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.inner.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.inner.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.inner.may_fragment()
    }
}
