//! Why a connection failed, as the peer and the log are told.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::net::SocketAddr;

use borsh::BorshDeserialize;
use quinn::{Connection, ConnectionError, TransportErrorCode, VarInt};
use rota_engine::{PublicKey, Shard};
use rustls::AlertDescription;
use tokio::time::Instant;

use crate::quic::certificate::encode;
use crate::quic::tls::words_for_version_1;
use crate::util::throttle::Throttle;
use crate::wire::version::Versions;

/// A close that is nobody's fault. quinn also sends it for a dropped connection.
pub(crate) const GOODBYE: VarInt = VarInt::from_u32(0);
/// Its reason begins with the closer's wire versions.
const WRONG_VERSION: VarInt = VarInt::from_u32(1);
const MALFORMED: VarInt = VarInt::from_u32(2);
const KEY_IN_USE: VarInt = VarInt::from_u32(3);
const EXPIRED: VarInt = VarInt::from_u32(4);

/// Text that may come from a peer is shown with `{:?}`, which escapes it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot resolve {0:?}: {1}")]
    Unresolved(String, std::io::Error),
    #[error("{0:?} has no address of the IP version that this node listens on ({1})")]
    WrongFamily(String, SocketAddr),
    #[error("no answer")]
    Silent,
    #[error("the connection was closed")]
    Closed,
    #[error("QUIC reports {0:?}")]
    Quic(String),
    #[error("its key {0} is in no committee of this node")]
    Stranger(PublicKey),
    #[error("the node at its address has another key, {0}")]
    WrongKey(PublicKey),
    #[error("it does not accept this node's key, as a member or as a follower")]
    KeyRefused,
    #[error("it speaks wire version {0}, and this node speaks {ours}", ours = Versions::OURS)]
    Version(Versions),
    #[error("its session key has expired: its signer has been away for a day, or a clock is wrong")]
    Expired,
    #[error(
        "it finds this node's session key expired: the signer has been away for a day, or a clock is wrong"
    )]
    CalledExpired,
    #[error("its hello or the start of a stream is malformed")]
    Malformed,
    #[error("it found this node's hello or the start of a stream malformed")]
    CalledMalformed,
    #[error(
        "its key is running twice: a second process, at {0}, has it while the first still answers"
    )]
    Twin(SocketAddr),
    #[error("this node's key is running twice: the peer has a link to another process with it")]
    CalledTwin,
    #[error("the committees differ: {1}")]
    Mismatch(Shard, String),
    #[error("this node is not in its committee for this shard")]
    NotAdmitted(Shard),
}

impl Failure {
    /// Closes `connection`, and tells the peer why.
    pub fn close(&self, connection: &Connection) {
        match self {
            Self::Version(_) => connection.close(WRONG_VERSION, &encode(&Versions::OURS)),
            Self::Expired => connection.close(EXPIRED, &[]),
            Self::Malformed => connection.close(MALFORMED, &[]),
            Self::Twin(_) => connection.close(KEY_IN_USE, &[]),
            _ => connection.close(GOODBYE, &[]),
        }
    }

    /// Whether one side turned the other down, so that trying again soon will not help.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Unresolved(..) | Self::WrongFamily(..) | Self::Silent | Self::Closed)
    }

    fn shard(&self) -> Option<Shard> {
        match self {
            Self::Mismatch(shard, _) | Self::NotAdmitted(shard) => Some(*shard),
            _ => None,
        }
    }
}

impl From<ConnectionError> for Failure {
    fn from(error: ConnectionError) -> Self {
        let denied = TransportErrorCode::crypto(AlertDescription::AccessDenied.into());
        let expired = TransportErrorCode::crypto(AlertDescription::CertificateExpired.into());
        match error {
            ConnectionError::ApplicationClosed(close) => {
                match (close.error_code, Versions::deserialize(&mut &close.reason[..])) {
                    (WRONG_VERSION, Ok(versions)) => Self::Version(versions),
                    (EXPIRED, _) => Self::CalledExpired,
                    (MALFORMED, _) => Self::CalledMalformed,
                    (KEY_IN_USE, _) => Self::CalledTwin,
                    _ => Self::Closed,
                }
            }
            ConnectionError::ConnectionClosed(close) if close.error_code == denied => {
                Self::KeyRefused
            }
            ConnectionError::ConnectionClosed(close) if close.error_code == expired => {
                Self::CalledExpired
            }
            // These two are this side's own verdicts.
            ConnectionError::TransportError(error) if error.code == expired => Self::Expired,
            ConnectionError::TransportError(error)
                if error.reason.ends_with(&words_for_version_1()) =>
            {
                Self::Version(Versions::FIRST)
            }
            // How a goodbye arrives before the handshake is over, and from a closing endpoint.
            ConnectionError::ConnectionClosed(close)
                if close.error_code == TransportErrorCode::APPLICATION_ERROR
                    || close.error_code == TransportErrorCode::CONNECTION_REFUSED =>
            {
                Self::Closed
            }
            ConnectionError::LocallyClosed | ConnectionError::Reset => Self::Closed,
            ConnectionError::TimedOut => Self::Silent,
            other => Self::Quic(other.to_string().chars().take(200).collect()),
        }
    }
}

/// Logs the failures of one peer, or of all strangers, each kind folded by itself.
#[derive(Default)]
pub(crate) struct FailureLog(HashMap<(Discriminant<Failure>, Option<Shard>), Throttle>);

impl FailureLog {
    pub fn report(&mut self, peer: Option<&str>, address: Option<&str>, failure: &Failure) {
        if matches!(failure, Failure::Closed) {
            return;
        }
        let throttle = self.0.entry((discriminant(failure), failure.shard())).or_default();
        let Some(repeats) = throttle.pass(Instant::now()) else { return };
        let event = if failure.is_refusal() { "peer_refused" } else { "dial_failed" };
        let shard = failure.shard().map(|shard| shard.0);
        tracing::warn!(event, peer, address, shard, reason = failure.to_string(), repeats);
    }
}
