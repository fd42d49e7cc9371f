//! The UDP socket, and QUIC's settings.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use quinn::congestion::CubicConfig;
use quinn::{Endpoint, EndpointConfig, MtuDiscoveryConfig, ServerConfig, TransportConfig, VarInt};
use quinn_proto::HashedConnectionIdGenerator;
use rota_engine::Signature;
use socket2::{Domain, Socket, Type};

use crate::queues::limits::{stream_count, stream_window};
use crate::quic::tasks::Tasks;

/// Its signature is a secret that outlives the process. Neither TLS nor consensus signs this text.
pub(crate) const SECRET_LABEL: &[u8] = b"rota transport: the secret behind QUIC stateless resets";

/// quinn sends ten packets in one call, and the ten must fit in 64 KiB.
const MAX_PACKET_BYTES: u16 = 6000;

/// Linux's default of 208 KiB drops packets whenever the process waits for a core.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// Under a second, because a ping is what draws a reset from a restarted peer that cannot dial.
const KEEP_ALIVE: Duration = Duration::from_millis(750);

/// Several lost pings in a row.
const IDLE_TIMEOUT_MS: u32 = 3000;

pub(crate) fn open(
    listen: SocketAddr,
    secret: &Signature,
    server: ServerConfig,
    tasks: Arc<Tasks>,
) -> io::Result<Endpoint> {
    let socket = bind(listen)?;
    // With the port in it, a second transport of this key cannot be made to reset the first's links.
    let secret = [&secret.0[..], &socket.local_addr()?.port().to_le_bytes()].concat();
    let reset_key = blake3::derive_key("rota transport reset key", &secret);
    let id_key = blake3::derive_key("rota transport connection id key", &secret);
    let id_key = u64::from_le_bytes(std::array::from_fn(|i| id_key[i]));

    let mut config = EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &reset_key)));
    config
        .cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)))
        // After a restart, every peer needs a reset.
        .min_reset_interval(Duration::from_millis(1))
        .max_udp_payload_size(MAX_PACKET_BYTES)
        .expect("QUIC allows packets of this size");
    Endpoint::new(config, Some(server), socket, tasks)
}

fn bind(listen: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(listen), Type::DGRAM, None)?;
    if listen.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.bind(&listen.into())?;
    Ok(socket.into())
}

pub(crate) fn server_config(crypto: Arc<dyn quinn::crypto::ServerConfig>) -> ServerConfig {
    let mut config = ServerConfig::with_crypto(crypto);
    config.max_incoming(1024).incoming_buffer_size(16 << 10).incoming_buffer_size_total(4 << 20);
    config
}

/// The settings for one connection of a node that has this many `peers`.
pub(crate) fn connection_config(peers: usize) -> Arc<TransportConfig> {
    let mut mtu = MtuDiscoveryConfig::default();
    // A burst of loss looks like a path that shrank, and small packets cost thrice the CPU.
    mtu.upper_bound(MAX_PACKET_BYTES).black_hole_cooldown(Duration::from_secs(5));
    let mut congestion = CubicConfig::default();
    // A proposal should not wait for slow start.
    congestion.initial_window(128 << 10);

    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(0u32.into())
        .max_concurrent_uni_streams(stream_count(0).into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window((stream_window(peers) as u32).into())
        // Any window that streams share would let one lane block another. Instead, the count of
        // streams bounds what is received, and each lane bounds what it has in flight.
        .receive_window(VarInt::MAX)
        .send_window(u64::MAX)
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
        // A guess that is too low costs a few repeated handshake packets.
        .initial_rtt(Duration::from_millis(10))
        .mtu_discovery_config(Some(mtu))
        .congestion_controller_factory(Arc::new(congestion));
    Arc::new(config)
}

/// A socket that listens on both IP versions shows IPv4 addresses in an IPv6 form.
pub(crate) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}
