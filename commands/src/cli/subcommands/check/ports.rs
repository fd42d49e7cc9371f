//! Whether this user could listen at a node's addresses on this machine.

use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};

use crate::config::NodeConfig;

/// Only a port below this may need a privilege.
const FIRST_OPEN_PORT: u16 = 1024;

/// They are warnings, since a home may be meant for another machine, or get the right to a low port from
/// its service manager. What holds a port just now says nothing about the home.
pub fn warnings(config: &NodeConfig) -> impl Iterator<Item = String> {
    let addresses = [("listen", config.listen), ("http.listen", config.http.listen)];
    addresses.into_iter().filter_map(|(setting, address)| {
        // Port 0 takes nothing from a node that is starting.
        let port = if address.port() < FIRST_OPEN_PORT { address.port() } else { 0 };
        let error = UdpSocket::bind(SocketAddr::new(address.ip(), port)).err()?;
        (error.kind() != ErrorKind::AddrInUse).then(|| {
            format!("{setting}: this user cannot listen at {address} on this machine: {error}")
        })
    })
}
