//! Where a validator listens unless it is told.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use rota_engine::Committee;

/// A UDP address that receives what peers send to `address`, among the members of `committee`.
///
/// A loopback address is taken as it is. Any other may be a name or lie in front of a NAT, so the
/// node listens on its port on every interface.
pub(crate) fn listen_for(address: &str, committee: &Committee) -> SocketAddr {
    let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
    let is_ipv4 = |address: &str| matches!(address.parse(), Ok(SocketAddr::V4(_)));
    let has_ipv6 = || UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    let ip = loopback_ip(address).unwrap_or_else(|| {
        if committee.spec().validators.iter().all(|one| is_ipv4(&one.address)) || !has_ipv6() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        }
    });
    SocketAddr::new(ip, port.expect("a committee's addresses have ports"))
}

/// Names other than `localhost` are not looked up: many hosts map their own name to loopback,
/// while their peers find them elsewhere.
pub(super) fn loopback_ip(address: &str) -> Option<IpAddr> {
    if let Ok(socket) = address.parse::<SocketAddr>() {
        return Some(socket.ip().to_canonical()).filter(IpAddr::is_loopback);
    }
    let (host, _) = address.rsplit_once(':')?;
    host.eq_ignore_ascii_case("localhost").then_some(Ipv4Addr::LOCALHOST.into())
}
