//! Whether `rota run` could open its ports on this machine, once any node on this home has stopped.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketType, bind, socket, sockopt};

use super::holder;
use crate::DataDir;
use crate::cli::support::failure::{Result, SubcommandError};
use crate::config::NodeConfig;

/// How long a port may stay busy, since another check may be trying it.
const PATIENCE: Duration = Duration::from_millis(200);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot listen for {purpose} {address}: {error}. If this home is to run on another machine, or \
     in place of what has that port now, check it with --skip-ports"
)]
struct Unusable {
    purpose: &'static str,
    address: SocketAddr,
    error: io::Error,
}

impl SubcommandError for Unusable {}

/// Fails where a start would. It gives a warning for each port of which that cannot be told.
pub fn check(config: &NodeConfig) -> Result<Vec<String>> {
    let stores: Vec<_> = config.shards.values().map(|one| DataDir::store_path(&one.data)).collect();
    // A node opens its stores before its ports, and waits for readers. So while these are locked,
    // a trial cannot take a port from a node that is starting.
    let locks: Vec<_> = stores.iter().filter_map(|store| File::open(store).ok()).collect();
    let is_held = |lock: &&File| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
    let running = (locks.iter().filter(is_held).count() > 0).then_some(&stores[..]);
    let ports = [
        Port { purpose: "peers on UDP", address: config.listen, is_tcp: false },
        Port { purpose: "HTTP on TCP", address: config.http.listen, is_tcp: true },
    ];
    ports.iter().filter_map(|port| port.check(running).transpose()).collect()
}

#[derive(Clone, Copy)]
struct Port {
    purpose: &'static str,
    address: SocketAddr,
    is_tcp: bool,
}

impl Port {
    /// `running` has the home's stores, if a node has one of them open.
    fn check(&self, running: Option<&[PathBuf]>) -> Result<Option<String>> {
        let (Self { purpose, address, is_tcp }, deadline) = (*self, Instant::now() + PATIENCE);
        loop {
            let Err(error) = self.try_bind() else { return Ok(None) };
            let is_busy = error.kind() == ErrorKind::AddrInUse;
            // The node may have been given the right to a low port that its user lacks.
            let may_be_own = is_busy || error.kind() == ErrorKind::PermissionDenied;
            if let Some(stores) = running.filter(|_| may_be_own) {
                match holder::ports(stores, if is_tcp { "tcp" } else { "udp" }) {
                    Some(own) if own.contains(&address.port()) => return Ok(None),
                    None if is_busy => {
                        return Ok(Some(format!(
                            "the port for {purpose} {address} is in use, and the system does not \
                             show whether the running node is what has it"
                        )));
                    }
                    _ => {}
                }
            }
            if !is_busy || Instant::now() >= deadline {
                return Err(Unusable { purpose, address, error }.into());
            }
            thread::sleep(RETRY_INTERVAL);
        }
    }

    /// Binds as a node does, and lets go at once. It never listens, so no client can connect.
    fn try_bind(&self) -> io::Result<()> {
        let is_ipv6 = self.address.is_ipv6();
        let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
        let kind = if self.is_tcp { SocketType::STREAM } else { SocketType::DGRAM };
        let socket = socket(family, kind, None)?;
        if self.is_tcp {
            sockopt::set_socket_reuseaddr(&socket, true)?;
        } else if is_ipv6 {
            sockopt::set_ipv6_v6only(&socket, false)?;
        }
        Ok(bind(&socket, &self.address)?)
    }
}
