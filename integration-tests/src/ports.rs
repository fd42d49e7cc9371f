//! Loopback ports that no other test takes, in this process or another.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below those of outgoing connections, which could take the port of a node while it is down, and
/// below those of `rota testnet` and `rota demo`.
const PORTS: Range<u16> = 3000..6976;
const BLOCK: u16 = 16;

/// A block of ports. Listening on its first reserves the rest.
pub(crate) struct Ports(TcpListener);

impl Ports {
    pub fn reserve(count: usize) -> Self {
        assert!(count < BLOCK.into());
        let is_free = |port| {
            let address = (Ipv4Addr::LOCALHOST, port);
            UdpSocket::bind(address).is_ok() && TcpListener::bind(address).is_ok()
        };
        let mut blocks = PORTS.step_by(BLOCK.into()).filter_map(|first| {
            let reservation = TcpListener::bind((Ipv4Addr::LOCALHOST, first)).ok()?;
            (first + 1..first + BLOCK).all(is_free).then_some(Self(reservation))
        });
        blocks.next().expect("no block of ports is free")
    }

    pub fn base(&self) -> u16 {
        self.0.local_addr().unwrap().port() + 1
    }
}
