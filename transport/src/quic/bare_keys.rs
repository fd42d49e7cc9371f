//! Tells a dialler of wire version 1 why it is turned away.
//!
//! That version finishes a handshake only with the validator's own key, which no dialler may make
//! this node use. But it logs the reason for which a handshake fails, and rustls lets no server
//! choose one.

use std::any::Any;
use std::sync::Arc;

use quinn::crypto::rustls::HandshakeData;
use quinn_proto::crypto::{
    ExportKeyingMaterialError, HeaderKey, KeyPair, Keys, PacketKey, ServerConfig, Session,
    UnsupportedVersion,
};
use quinn_proto::transport_parameters::TransportParameters;
use quinn_proto::{ConnectionId, Side, TransportError, TransportErrorCode};
use rustls::AlertDescription;

use crate::quic::tls::{BARE_KEYS, words_for_version_1};

/// Passes all calls on, and fails a handshake that settles on [`BARE_KEYS`].
pub(crate) struct Refusing<T>(pub T);

impl ServerConfig for Refusing<Arc<dyn ServerConfig>> {
    fn start_session(
        self: Arc<Self>,
        version: u32,
        ours: &TransportParameters,
    ) -> Box<dyn Session> {
        Box::new(Refusing(self.0.clone().start_session(version, ours)))
    }

    fn initial_keys(&self, version: u32, id: &ConnectionId) -> Result<Keys, UnsupportedVersion> {
        self.0.initial_keys(version, id)
    }

    fn retry_tag(&self, version: u32, id: &ConnectionId, packet: &[u8]) -> [u8; 16] {
        self.0.retry_tag(version, id, packet)
    }
}

impl Session for Refusing<Box<dyn Session>> {
    fn read_handshake(&mut self, bytes: &[u8]) -> Result<bool, TransportError> {
        let has_data = self.0.read_handshake(bytes)?;
        let data = self.0.handshake_data().and_then(|data| data.downcast::<HandshakeData>().ok());
        if data.is_some_and(|data| data.protocol.as_deref() == Some(BARE_KEYS)) {
            let code = TransportErrorCode::crypto(AlertDescription::NoApplicationProtocol.into());
            return Err(TransportError { code, frame: None, reason: words_for_version_1() });
        }
        Ok(has_data)
    }

    fn initial_keys(&self, id: &ConnectionId, side: Side) -> Keys {
        self.0.initial_keys(id, side)
    }

    fn handshake_data(&self) -> Option<Box<dyn Any>> {
        self.0.handshake_data()
    }

    fn peer_identity(&self) -> Option<Box<dyn Any>> {
        self.0.peer_identity()
    }

    fn early_crypto(&self) -> Option<(Box<dyn HeaderKey>, Box<dyn PacketKey>)> {
        self.0.early_crypto()
    }

    fn early_data_accepted(&self) -> Option<bool> {
        self.0.early_data_accepted()
    }

    fn is_handshaking(&self) -> bool {
        self.0.is_handshaking()
    }

    fn transport_parameters(&self) -> Result<Option<TransportParameters>, TransportError> {
        self.0.transport_parameters()
    }

    fn write_handshake(&mut self, bytes: &mut Vec<u8>) -> Option<Keys> {
        self.0.write_handshake(bytes)
    }

    fn next_1rtt_keys(&mut self) -> Option<KeyPair<Box<dyn PacketKey>>> {
        self.0.next_1rtt_keys()
    }

    fn is_valid_retry(&self, id: &ConnectionId, header: &[u8], payload: &[u8]) -> bool {
        self.0.is_valid_retry(id, header, payload)
    }

    fn export_keying_material(
        &self,
        output: &mut [u8],
        label: &[u8],
        context: &[u8],
    ) -> Result<(), ExportKeyingMaterialError> {
        self.0.export_keying_material(output, label, context)
    }
}
