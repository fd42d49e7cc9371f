//! What both ends of a signer's link must agree on.

use std::sync::Arc;

use borsh::BorshDeserialize;
use quinn::{TransportConfig, VarInt};
use rota_engine::{PublicKey, SecretKey, SignError, SignRequest, Signature, Timestamp};

use crate::api::TransportError;
use crate::quic::certificate::{Role, SessionKey, encode};
use crate::quic::endpoint::{IDLE_TIMEOUT_MS, KEEP_ALIVE};
use crate::quic::tls::{Identity, KeyCheck};

const VERSION: u16 = 1;

/// The largest committee takes 11 KiB, and 27 KiB if every member has a new key.
pub(super) const MAX_REQUEST_BYTES: usize = 32 << 10;
pub(super) const MAX_ANSWER_BYTES: usize = 4 << 10;
/// The most requests that are open on one connection.
pub(super) const MAX_STREAMS: u32 = 128;

/// The same in every version.
pub(super) type Answer = Result<Signature, SignError>;

pub(super) fn encode_request(request: &SignRequest) -> Vec<u8> {
    encode(&(VERSION, request))
}

pub(super) fn decode_request(mut bytes: &[u8]) -> Result<SignRequest, SignError> {
    // These are no refusals, since an upgrade of the signer can mend them.
    let cause = match u16::deserialize(&mut bytes) {
        Ok(version) if version != VERSION => {
            format!("the request is of version {version}, and the signer speaks {VERSION}")
        }
        _ => match borsh::from_slice(bytes) {
            Ok(request) => return Ok(request),
            Err(_) => "the request is malformed, or of a later release than the signer".into(),
        },
    };
    Err(SignError::Unavailable(cause))
}

/// These session keys never expire, since they share their memory with the keys that certify them.
pub(super) fn identity(role: Role, key: &SecretKey) -> Result<Identity, TransportError> {
    let session = SessionKey::new(role, key, Timestamp(u64::MAX));
    session.map(Identity::new).map_err(TransportError::Signer)
}

pub(super) fn check(
    role: Role,
    admits: impl Fn(&PublicKey) -> bool + Send + Sync + 'static,
) -> Arc<KeyCheck> {
    KeyCheck::new(role, Timestamp(0), admits)
}

/// The settings of the end that has `role`.
pub(super) fn connection_config(role: Role) -> Arc<TransportConfig> {
    let streams = if role == Role::Signer { MAX_STREAMS } else { 0 };
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(streams.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window((2 * MAX_REQUEST_BYTES as u32).into())
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
        .initial_rtt(std::time::Duration::from_millis(10));
    Arc::new(config)
}
