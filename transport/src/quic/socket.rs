//! The UDP socket.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use socket2::{Domain, Socket, Type};

/// Linux's default of 208 KiB drops packets whenever the process waits for a core.
const BUFFER_BYTES: usize = 4 << 20;
/// Below this, the system's default is as good.
const LEAST_BUFFER_BYTES: usize = 256 << 10;

pub(crate) fn bind(listen: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(listen), Type::DGRAM, None)?;
    if listen.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    let receive = enlarge(|bytes| socket.set_recv_buffer_size(bytes));
    let send = enlarge(|bytes| socket.set_send_buffer_size(bytes));
    if receive.min(send) != Some(BUFFER_BYTES) {
        let (receive, send) = (socket.recv_buffer_size().ok(), socket.send_buffer_size().ok());
        tracing::warn!(event = "socket_buffer_small", receive, send, wanted = BUFFER_BYTES);
    }
    socket.bind(&listen.into())?;
    Ok(socket.into())
}

/// Gives the largest size that `set` accepts. Linux cuts a size down, and the BSDs refuse it.
fn enlarge(set: impl Fn(usize) -> io::Result<()>) -> Option<usize> {
    let sizes = std::iter::successors(Some(BUFFER_BYTES), |bytes| Some(bytes / 4 * 3));
    sizes.take_while(|bytes| *bytes >= LEAST_BUFFER_BYTES).find(|bytes| set(*bytes).is_ok())
}

/// A socket that listens on both IP versions shows IPv4 addresses in an IPv6 form.
pub(crate) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_buffer_size_gives_way_to_a_smaller_one_or_the_default() {
        let under = |limit: usize| {
            let refusal = || io::Error::other("no buffer space available");
            enlarge(|bytes| (bytes <= limit).then_some(()).ok_or_else(refusal))
        };
        assert_eq!(under(usize::MAX), Some(BUFFER_BYTES));
        assert_eq!(under(1_864_135), Some(1_769_472));
        assert_eq!(under(0), None);
    }
}
