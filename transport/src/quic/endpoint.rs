//! QUIC's settings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use quinn::{
    AsyncUdpSocket, Endpoint, EndpointConfig, MtuDiscoveryConfig, Runtime, ServerConfig,
    TransportConfig, VarInt,
};
use rota_engine::Signature;

use crate::congestion::MAX_PACKET_BYTES;
use crate::congestion::controller::{Common, Congestion};
use crate::queues::limits::{FIRST_CREDIT, LARGEST_STREAM_WINDOW, connection_window, stream_count};
use crate::quic::ids::ConnectionIds;

/// Room for a few dozen timestamps, which are all that datagrams carry.
const DATAGRAM_BUFFER_BYTES: usize = 2048;

/// Under a second, because a ping is what draws a reset from a restarted peer that cannot dial.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_millis(750);

/// Several lost pings in a row.
pub(crate) const IDLE_TIMEOUT_MS: u32 = 3000;

const MEMBERS_PER_LEISURE: usize = 16;
const MOST_LEISURE: usize = 6;

/// `secret` outlives the process. Only a simulation gives a `seed` for QUIC's random choices.
pub(crate) fn open(
    socket: Arc<dyn AsyncUdpSocket>,
    secret: &Signature,
    server: ServerConfig,
    runtime: Arc<dyn Runtime>,
    seed: Option<[u8; 32]>,
) -> io::Result<Endpoint> {
    // With the port in it, a second transport of this key cannot be made to reset the first's links.
    let secret = [&secret.0[..], &socket.local_addr()?.port().to_le_bytes()].concat();
    let reset_key = blake3::derive_key("rota transport reset key", &secret);
    let id_key = blake3::derive_key("rota transport connection id key", &secret);

    let mut config = EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &reset_key)));
    config
        .rng_seed(seed)
        .cid_generator(move || Box::new(ConnectionIds { key: id_key }))
        // After a restart, every peer needs a reset.
        .min_reset_interval(Duration::from_millis(1))
        .max_udp_payload_size(MAX_PACKET_BYTES)
        .expect("QUIC allows packets of this size");
    Endpoint::new_with_abstract_socket(config, Some(server), socket, runtime)
}

pub(crate) fn server_config(crypto: Arc<dyn quinn::crypto::ServerConfig>) -> ServerConfig {
    let mut config = ServerConfig::with_crypto(crypto);
    config.max_incoming(1024).incoming_buffer_size(16 << 10).incoming_buffer_size_total(4 << 20);
    config
}

/// By how much a node that links with so many `members` stretches its timers. What they send grows with
/// the square of a committee's size, and so do the queues while all shake hands.
pub(crate) fn leisure(members: usize) -> u32 {
    (members / MEMBERS_PER_LEISURE).clamp(1, MOST_LEISURE) as u32
}

/// The settings for one connection.
pub(crate) fn connection_config(common: &Common, leisure: u32) -> Arc<TransportConfig> {
    let mut mtu = MtuDiscoveryConfig::default();
    // A burst of loss looks like a path that shrank, and small packets cost thrice the CPU.
    mtu.upper_bound(MAX_PACKET_BYTES).black_hole_cooldown(Duration::from_secs(5));

    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(stream_count(0).into())
        // For hellos.
        .max_concurrent_uni_streams(1u32.into())
        .datagram_receive_buffer_size(Some(DATAGRAM_BUFFER_BYTES))
        .datagram_send_buffer_size(DATAGRAM_BUFFER_BYTES)
        // The link grants each stream its window, and keeps the connection's above their sum.
        .stream_receive_window((2 * LARGEST_STREAM_WINDOW as u32).into())
        .receive_window((connection_window(0, FIRST_CREDIT, 0) as u32).into())
        // A window that streams share would let one lane block another. Each bounds its own.
        .send_window(u64::MAX)
        .keep_alive_interval(Some(KEEP_ALIVE * leisure))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS * leisure).into()))
        // A guess that is too low costs a few repeated handshake packets.
        .initial_rtt(Duration::from_millis(10) * leisure.pow(2))
        .mtu_discovery_config(Some(mtu))
        .congestion_controller_factory(Arc::new(Congestion::new(common, leisure)));
    Arc::new(config)
}
