//! Whether this user could listen at a node's addresses on this machine.

use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};

use crate::cli::support::failure::{Attempt, Result};
use crate::config::NodeConfig;

/// Only a port below this may need a privilege.
const FIRST_OPEN_PORT: u16 = 1024;

/// Fails at an address that this machine lacks. A low port draws only a warning, since the node may get
/// the right to it from its service manager. What holds a port just now says nothing about the home.
pub fn check(config: &NodeConfig) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (setting, address) in [("listen", config.listen), ("http.listen", config.http.listen)] {
        // Port 0 takes nothing from a node that is starting.
        let port = if address.port() < FIRST_OPEN_PORT { address.port() } else { 0 };
        match UdpSocket::bind(SocketAddr::new(address.ip(), port)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                warnings.push(format!("{setting}: this user cannot listen at {address}: {error}"))
            }
            bound => {
                _ = bound.to(format!("listen at {address} on this machine, as {setting} asks"))?
            }
        }
    }
    Ok(warnings)
}
