//! Takes packets in, holds each until it is due, and sends it on, many to a system call.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::future::poll_fn;
use std::io::IoSliceMut;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::time::{Instant, sleep_until};

use crate::relay::link::{Conditions, Link};

/// The most that one receive gives, and one send takes, with segmentation offload.
const RECEIVE_BYTES: usize = 64 << 10;
const SEND_BYTES: usize = 60_000;
const RECEIVES_AT_ONCE: usize = 16;
/// Bounds the memory of a link that has a delay and no capacity.
const MAX_PACKETS_ON_A_LINK: usize = 1 << 16;

#[derive(Debug, Default)]
pub(super) struct Counters {
    pub sent: AtomicU64,
    pub dropped: AtomicU64,
}

/// Stands for one node: it takes what is meant for the node, and sends on what the node sent.
struct Port {
    node: SocketAddr,
    socket: Arc<dyn AsyncUdpSocket>,
    poller: Pin<Box<dyn UdpPoller>>,
}

struct Pipe {
    link: Link,
    packets: VecDeque<(Instant, Bytes)>,
}

pub(super) struct Forwarder {
    ports: Vec<Port>,
    places: HashMap<SocketAddr, usize>,
    /// By sender, and then by receiver.
    pipes: Vec<Vec<Pipe>>,
    /// When the first packet of each pipe is due, with its sender and receiver.
    due: BinaryHeap<Reverse<(Instant, usize, usize)>>,
    counters: Arc<Counters>,
}

impl Forwarder {
    pub fn new(
        nodes: &[SocketAddr],
        sockets: Vec<Arc<dyn AsyncUdpSocket>>,
        conditions: impl Fn(usize, usize) -> Conditions,
        counters: Arc<Counters>,
    ) -> Self {
        let port = |(&node, socket): (_, Arc<dyn AsyncUdpSocket>)| Port {
            node,
            poller: socket.clone().create_io_poller(),
            socket,
        };
        let pipe = |from, to| Pipe {
            link: Link::new(conditions(from, to), fastrand::u64(..)),
            packets: VecDeque::new(),
        };
        let all = 0..nodes.len();
        Self {
            ports: nodes.iter().zip(sockets).map(port).collect(),
            places: nodes.iter().copied().zip(0..).collect(),
            pipes: all.clone().map(|from| all.clone().map(|to| pipe(from, to)).collect()).collect(),
            due: BinaryHeap::new(),
            counters,
        }
    }

    pub async fn run(mut self) {
        let mut received = vec![0; RECEIVES_AT_ONCE * RECEIVE_BYTES];
        let mut joined = Vec::with_capacity(SEND_BYTES);
        let mut timer = pin!(sleep_until(Instant::now()));
        poll_fn(|cx| {
            let mut is_busy = false;
            for to in 0..self.ports.len() {
                is_busy |= self.receive(cx, to, &mut received);
            }
            if let Some(next) = self.send_due(cx, &mut joined) {
                timer.as_mut().reset(next);
                is_busy |= timer.as_mut().poll(cx).is_ready();
            }
            if is_busy {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }

    /// Says whether the port has to be polled again.
    fn receive(&mut self, cx: &mut Context<'_>, to: usize, space: &mut [u8]) -> bool {
        let mut buffers: Vec<_> = space.chunks_mut(RECEIVE_BYTES).map(IoSliceMut::new).collect();
        let mut metas = [RecvMeta::default(); RECEIVES_AT_ONCE];
        let Poll::Ready(count) = self.ports[to].socket.poll_recv(cx, &mut buffers, &mut metas)
        else {
            return false;
        };
        let now = Instant::now();
        for (meta, buffer) in metas.iter().zip(&buffers).take(count.unwrap_or(0)) {
            let Some(&from) = self.places.get(&meta.addr) else { continue };
            let Pipe { link, packets } = &mut self.pipes[from][to];
            let mut rest = Bytes::copy_from_slice(&buffer[..meta.len]);
            self.counters.sent.fetch_add(meta.len as u64, Ordering::Relaxed);
            while !rest.is_empty() {
                let packet = rest.split_to(meta.stride.clamp(1, rest.len()));
                match link.send(now, packet.len()) {
                    Some(due) if packets.len() < MAX_PACKETS_ON_A_LINK => {
                        self.due.extend(packets.is_empty().then_some(Reverse((due, from, to))));
                        packets.push_back((due, packet));
                    }
                    _ => {
                        _ = self.counters.dropped.fetch_add(packet.len() as u64, Ordering::Relaxed)
                    }
                }
            }
        }
        true
    }

    /// Gives the time of the next packet, unless there is none or a port is not writable yet.
    fn send_due(&mut self, cx: &mut Context<'_>, joined: &mut Vec<u8>) -> Option<Instant> {
        let now = Instant::now();
        loop {
            let Reverse((due, from, to)) = *self.due.peek()?;
            if due > now {
                return Some(due);
            }
            let destination = self.ports[to].node;
            let (port, packets) = (&mut self.ports[from], &mut self.pipes[from][to].packets);
            if port.poller.as_mut().poll_writable(cx).is_pending() {
                return None;
            }
            // One send takes packets of one size, and a shorter one at the end.
            let size = packets[0].1.len();
            let most = (size * port.socket.max_transmit_segments()).min(SEND_BYTES);
            joined.clear();
            while let Some((_, packet)) = packets.pop_front_if(|(due, packet)| {
                let fits = packet.len() <= size && joined.len() + size <= most;
                *due <= now && fits && joined.len().is_multiple_of(size)
            }) {
                joined.extend_from_slice(&packet);
            }
            let segment_size = (joined.len() > size).then_some(size);
            let transmit =
                Transmit { destination, ecn: None, contents: joined, segment_size, src_ip: None };
            if port.socket.try_send(&transmit).is_err() {
                self.counters.dropped.fetch_add(joined.len() as u64, Ordering::Relaxed);
            }
            self.due.pop();
            self.due.extend(packets.front().map(|(due, _)| Reverse((*due, from, to))));
        }
    }
}
