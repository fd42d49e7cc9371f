//! A socket that makes up for random loss: it sends the packets that hold consensus frames twice,
//! and adds parity to the rest.
//!
//! One lost packet holds up all later frames of its stream for a round trip, and a commit takes
//! several steps over several links. QUIC drops the copy of a packet that has arrived.

use std::collections::{HashMap, VecDeque};
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use quinn::udp::{EcnCodepoint, RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use crate::congestion::parity::{Group, Rebuilder, Received};
use crate::util::lock;

/// So that what drops a packet is less likely to drop its copy too.
const GAP: Duration = Duration::from_millis(1);
/// Of one write, only the start is repeated.
const MOST_BYTES: usize = 16 << 10;
/// A shorter packet is the last that QUIC has to send.
const FULL_PACKET_BYTES: usize = 1200;
/// The most of a full packet that is taken to be headers and acknowledgements.
const OVERHEAD_BYTES: usize = 200;
/// A group of packets gets its parity after this long, if it is not full by then.
const GROUP_TIME: Duration = Duration::from_millis(4);
/// QUIC gets a rebuilt packet only once it has had time to report the gap. So the sender still counts
/// the loss, for its congestion control and for its operator.
const REBUILT_DELAY: Duration = Duration::from_millis(2);
/// How long a request for parity lasts.
const PARITY_TIME: Duration = Duration::from_secs(1);
/// Of copies, groups and rebuilt packets that wait, and of addresses that have a request.
const MOST_WAITING: usize = 1024;

/// What the connections have asked of the socket.
#[derive(Debug, Default)]
pub(crate) struct Redundancy {
    /// How many of the next bytes to each address are to be sent twice.
    repeats: Mutex<HashMap<SocketAddr, usize>>,
    parity: Mutex<HashMap<SocketAddr, Covered>>,
}

/// An address that gets parity.
#[derive(Debug)]
struct Covered {
    until: Instant,
    /// A longer packet probes the path, and must be lost if it does not fit.
    packet_bytes: usize,
    group: Group,
    began: Instant,
}

impl Redundancy {
    /// Adds parity to what is sent to an address in the next second, in packets of the path's size.
    pub fn cover(&self, to: SocketAddr, packet_bytes: usize) {
        let (mut all, now) = (lock(&self.parity), Instant::now());
        if !all.contains_key(&to) {
            all.retain(|_, covered| covered.until > now);
        }
        let new = || Covered { until: now, packet_bytes, group: Group::default(), began: now };
        let covered = all.entry(to).or_insert_with(new);
        (covered.until, covered.packet_bytes) = (now + PARITY_TIME, packet_bytes);
    }

    /// Call it just before a write of the highest priority, which is then the next to leave.
    pub fn repeat(&self, to: SocketAddr, bytes: usize) {
        let mut requests = lock(&self.repeats);
        if requests.len() >= MOST_WAITING {
            // Those of connections that ended before they could send.
            requests.clear();
        }
        let requested = requests.entry(to).or_default();
        *requested = (*requested + bytes).min(MOST_BYTES);
    }

    /// Whether a packet of `bytes` that has just been sent is to be repeated.
    fn take(&self, to: SocketAddr, bytes: usize) -> bool {
        let mut requests = lock(&self.repeats);
        let Some(requested) = requests.remove(&to) else { return false };
        if bytes >= FULL_PACKET_BYTES && requested > bytes - OVERHEAD_BYTES {
            requests.insert(to, requested - (bytes - OVERHEAD_BYTES));
        }
        true
    }

    /// Gives a socket that follows the requests, and the task that sends what is due later.
    pub fn wrap(
        self: Arc<Self>,
        inner: Arc<dyn AsyncUdpSocket>,
    ) -> (Arc<dyn AsyncUdpSocket>, impl Future<Output = ()>) {
        let (copies, mut waiting_copies) = mpsc::channel(MOST_WAITING);
        let (groups, mut waiting_groups) = mpsc::channel::<(Instant, Route)>(MOST_WAITING);
        let (requests, rebuilding) = (self.clone(), Mutex::default());
        let socket =
            Arc::new(Socket { inner: inner.clone(), requests, copies, groups, rebuilding });
        (socket, async move {
            let copying = async {
                while let Some((due, route, bytes)) = waiting_copies.recv().await {
                    sleep_until(due).await;
                    route.send(&*inner, &bytes);
                }
            };
            let closing = async {
                while let Some((began, route)) = waiting_groups.recv().await {
                    sleep_until(began + GROUP_TIME).await;
                    let mut all = lock(&self.parity);
                    let open = all.get_mut(&route.destination).filter(|one| one.began == began);
                    let parity = open.and_then(|covered| covered.group.close());
                    parity.iter().flatten().for_each(|half| route.send(&*inner, half));
                }
            };
            tokio::join!(copying, closing);
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct Route {
    destination: SocketAddr,
    ecn: Option<EcnCodepoint>,
    src_ip: Option<IpAddr>,
}

impl Route {
    fn send(self, socket: &dyn AsyncUdpSocket, contents: &[u8]) {
        let Self { destination, ecn, src_ip } = self;
        // What is redundant is not worth waiting for.
        let _ =
            socket.try_send(&Transmit { destination, ecn, contents, segment_size: None, src_ip });
    }
}

#[derive(Debug)]
struct Socket {
    inner: Arc<dyn AsyncUdpSocket>,
    requests: Arc<Redundancy>,
    /// Each with when it is due.
    copies: mpsc::Sender<(Instant, Route, Vec<u8>)>,
    /// When each group began.
    groups: mpsc::Sender<(Instant, Route)>,
    /// With the packets that QUIC has yet to read.
    rebuilding: Mutex<(Rebuilder, VecDeque<Rebuilt>)>,
}

#[derive(Debug)]
struct Rebuilt {
    delay: Pin<Box<Sleep>>,
    meta: RecvMeta,
    packet: Vec<u8>,
}

impl Socket {
    fn add_parity<'a>(&self, route: Route, packets: impl Iterator<Item = &'a [u8]>) {
        let mut all = lock(&self.requests.parity);
        let Some(covered) = all.get_mut(&route.destination) else { return };
        let now = Instant::now();
        if covered.until < now {
            all.remove(&route.destination);
            return;
        }
        let most = covered.packet_bytes;
        for packet in packets.filter(|packet| packet.len() <= most) {
            let was_empty = covered.group.is_empty();
            if covered.group.add(packet) {
                covered
                    .group
                    .close()
                    .iter()
                    .flatten()
                    .for_each(|half| route.send(&*self.inner, half));
            } else if was_empty && !covered.group.is_empty() {
                covered.began = now;
                let _ = self.groups.try_send((now, route));
            }
        }
    }
}

impl AsyncUdpSocket for Socket {
    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        self.inner.try_send(transmit)?;
        let Transmit { destination, ecn, contents, segment_size, src_ip } = *transmit;
        let route = Route { destination, ecn, src_ip };
        let packets = contents.chunks(segment_size.unwrap_or(usize::MAX));
        let is_repeated = |packet: &&[u8]| self.requests.take(destination, packet.len());
        for packet in packets.clone().take_while(is_repeated) {
            let _ = self.copies.try_send((Instant::now() + GAP, route, packet.to_vec()));
        }
        self.add_parity(route, packets);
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
        let (rebuilder, rebuilt) = &mut *lock(&self.rebuilding);
        let is_due = |first: &mut Rebuilt| first.delay.as_mut().poll(cx).is_ready();
        if let Some(Rebuilt { meta, packet, .. }) = rebuilt.pop_front_if(is_due) {
            let len = packet.len().min(buffers[0].len());
            buffers[0][..len].copy_from_slice(&packet[..len]);
            metas[0] = RecvMeta { len, stride: len, ..meta };
            return Poll::Ready(Ok(1));
        }
        let count = std::task::ready!(self.inner.poll_recv(cx, buffers, metas))?;
        for (buffer, meta) in buffers.iter_mut().zip(&mut metas[..count]) {
            // A buffer holds packets of one size, but for its last. Parity is taken out of it.
            let (stride, mut kept) = (meta.stride.max(1), 0);
            for start in (0..meta.len).step_by(stride) {
                let packet = start..meta.len.min(start + stride);
                match rebuilder.receive(&buffer[packet.clone()]) {
                    Received::Parity(Some(packet)) if rebuilt.len() < MOST_WAITING => {
                        let delay = Box::pin(sleep(REBUILT_DELAY));
                        rebuilt.push_back(Rebuilt { delay, meta: *meta, packet });
                    }
                    Received::Parity(_) => {}
                    Received::Ordinary => {
                        if kept < start {
                            buffer.copy_within(packet.clone(), kept);
                        }
                        kept += packet.len();
                    }
                }
            }
            meta.len = kept;
        }
        Poll::Ready(Ok(count))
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

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::time::timeout;

    use super::*;
    use crate::relay::Conditions;
    use crate::simulation::network::{Net, address};

    /// The link drops what is longer than 1,472 bytes, as if it were lost.
    #[tokio::test(start_paused = true)]
    async fn a_lost_packet_is_rebuilt_unless_it_probed_for_a_longer_size() {
        for (packet_bytes, expected) in [(1500, &[1200, 1500][..]), (1200, &[1200])] {
            let (net, requests) = (Net::default(), Arc::new(Redundancy::default()));
            let [from, to] = [0, 1].map(|node| {
                let (socket, task) = requests.clone().wrap(net.socket(node, Conditions::default()));
                tokio::spawn(task);
                socket
            });
            requests.cover(address(1), packet_bytes);
            let route = Route { destination: address(1), ecn: None, src_ip: None };
            let (mut buffer, mut lengths) = ([0; 2000], Vec::new());
            // The first group's parity is what makes the receiver remember packets.
            for group in [[1000, 1001], [1200, 1500]] {
                lengths.clear();
                group.iter().for_each(|length| route.send(&*from, &vec![*length as u8; *length]));
                let mut meta = [RecvMeta::default()];
                while timeout(
                    GROUP_TIME * 2,
                    poll_fn(|cx| to.poll_recv(cx, &mut [IoSliceMut::new(&mut buffer)], &mut meta)),
                )
                .await
                .is_ok()
                {
                    lengths.extend(Some(meta[0].len).filter(|length| *length > 0));
                }
            }
            assert_eq!(lengths, expected);
        }
    }
}
