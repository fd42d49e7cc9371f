//! Starts and stops the relay's thread.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use quinn::{Runtime, TokioRuntime};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use crate::quic::socket;
use crate::relay::forward::{Counters, Forwarder};
use crate::relay::link::Conditions;

/// Carries UDP between nodes on loopback, on a thread of its own, until it is dropped.
#[derive(Debug)]
pub struct Relay {
    addresses: Vec<SocketAddr>,
    counters: Arc<Counters>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// The UDP payload of all links together, since the relay started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// What the nodes sent.
    pub sent_bytes: u64,
    /// The part of it that was lost at random, too large, or found a queue full.
    pub dropped_bytes: u64,
}

impl Relay {
    /// Links the nodes that send from and listen on `nodes`, which are IPv4 loopback addresses.
    /// `conditions` is asked once for each direction, with the places of its ends in `nodes`.
    ///
    /// # Errors
    /// If an address is of another kind, or a port or the thread cannot be had.
    pub fn start(
        nodes: &[SocketAddr],
        conditions: impl Fn(usize, usize) -> Conditions,
    ) -> io::Result<Self> {
        if let Some(node) = nodes.iter().find(|node| !node.is_ipv4() || !node.ip().is_loopback()) {
            let reason = format!("{node} is not an IPv4 loopback address");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        }
        let mut sockets = Vec::new();
        let mut in_the_way = Vec::new();
        while sockets.len() < nodes.len() {
            let socket = socket::bind((Ipv4Addr::LOCALHOST, 0).into())?;
            // The system may pick the port of a node that has not started yet.
            let is_a_nodes = nodes.contains(&socket.local_addr()?);
            if is_a_nodes { &mut in_the_way } else { &mut sockets }.push(socket);
        }
        let addresses = sockets.iter().map(|one| one.local_addr()).collect::<Result<_, _>>()?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let inside = runtime.enter();
        let sockets = sockets.into_iter().map(|socket| TokioRuntime.wrap_udp_socket(socket));
        let sockets = sockets.collect::<Result<_, _>>();
        drop(inside);
        let sockets = match sockets {
            Ok(sockets) => sockets,
            Err(error) => {
                // An ordinary drop would panic if the caller is a task.
                runtime.shutdown_background();
                return Err(error);
            }
        };
        let counters = Arc::new(Counters::default());
        let forwarder = Forwarder::new(nodes, sockets, conditions, counters.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("relay".into()).spawn(move || {
            runtime.spawn(forwarder.run());
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { addresses, counters, running: Some((stop, thread)) })
    }

    /// Where all others reach the node at this place.
    ///
    /// # Panics
    /// If there is no such node.
    pub fn address(&self, node: usize) -> SocketAddr {
        self.addresses[node]
    }

    /// What it has been given so far.
    pub fn traffic(&self) -> Traffic {
        Traffic {
            sent_bytes: self.counters.sent.load(Ordering::Relaxed),
            dropped_bytes: self.counters.dropped.load(Ordering::Relaxed),
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
