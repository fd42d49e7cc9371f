//! Sockets in memory, with modelled links between them.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::time::{Instant, Sleep, sleep};

use crate::relay::link::{Conditions, Link};
use crate::util::lock;

pub fn address(node: u16) -> SocketAddr {
    ([127, 0, 0, 1], node + 1).into()
}

/// All that a node sends goes through one link, its uplink, which several may share.
#[derive(Clone, Default)]
pub struct Net(Arc<Mutex<HashMap<SocketAddr, Host>>>);

struct Host {
    uplink: Arc<Mutex<Link>>,
    /// By their time of arrival, and then in the order of sending.
    incoming: BTreeMap<(Instant, usize), (SocketAddr, Vec<u8>)>,
    packets: usize,
    timer: Pin<Box<Sleep>>,
    waker: Option<Waker>,
    stalled_until: Instant,
}

impl Net {
    pub fn socket(&self, node: u16, uplink: Conditions) -> Arc<dyn AsyncUdpSocket> {
        self.add(node, Arc::new(Mutex::new(Link::new(uplink, node.into()))))
    }

    /// A socket on the uplink of `neighbour`.
    pub fn socket_beside(&self, node: u16, neighbour: u16) -> Arc<dyn AsyncUdpSocket> {
        let uplink = lock(&self.0)[&address(neighbour)].uplink.clone();
        self.add(node, uplink)
    }

    fn add(&self, node: u16, uplink: Arc<Mutex<Link>>) -> Arc<dyn AsyncUdpSocket> {
        let host = Host {
            uplink,
            incoming: BTreeMap::new(),
            packets: 0,
            timer: Box::pin(sleep(Duration::ZERO)),
            waker: None,
            stalled_until: Instant::now(),
        };
        lock(&self.0).insert(address(node), host);
        Arc::new(Socket { net: self.clone(), address: address(node) })
    }

    pub fn change(&self, node: u16, uplink: Conditions) {
        lock(&lock(&self.0)[&address(node)].uplink).conditions = uplink;
    }

    /// The node reads nothing for this long, as if it waited for a core.
    pub fn stall(&self, node: u16, time: Duration) {
        lock(&self.0).get_mut(&address(node)).unwrap().stalled_until = Instant::now() + time;
    }
}

struct Socket {
    net: Net,
    address: SocketAddr,
}

impl AsyncUdpSocket for Socket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        let (mut hosts, now) = (lock(&self.net.0), Instant::now());
        for packet in transmit.contents.chunks(transmit.segment_size.unwrap_or(usize::MAX)) {
            let arrival = lock(&hosts[&self.address].uplink).send(now, packet.len());
            if let (Some(arrival), Some(to)) = (arrival, hosts.get_mut(&transmit.destination)) {
                to.packets += 1;
                to.incoming.insert((arrival, to.packets), (self.address, packet.to_vec()));
                to.waker.take().into_iter().for_each(Waker::wake);
            }
        }
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let mut hosts = lock(&self.net.0);
        let host = hosts.get_mut(&self.address).unwrap();
        host.waker = Some(cx.waker().clone());
        let Some(first) = host.incoming.first_entry() else { return Poll::Pending };
        let due = first.key().0.max(host.stalled_until);
        if due > Instant::now() {
            if host.timer.deadline() != due {
                host.timer.as_mut().reset(due);
            }
            std::task::ready!(host.timer.as_mut().poll(cx));
        }
        let (addr, packet) = first.remove();
        let len = packet.len();
        buffers[0][..len].copy_from_slice(&packet);
        metas[0] = RecvMeta { addr, len, stride: len, ..RecvMeta::default() };
        Poll::Ready(Ok(1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }

    fn max_transmit_segments(&self) -> usize {
        10
    }

    fn may_fragment(&self) -> bool {
        false
    }
}

impl std::fmt::Debug for Socket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.address.fmt(f)
    }
}

#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
