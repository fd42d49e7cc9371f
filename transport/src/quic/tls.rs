//! TLS 1.3 in which each side shows a certified session key, in the place of a raw public key
//! (RFC 7250).

use std::fmt;
use std::sync::{Arc, OnceLock};

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rota_engine::{PublicKey, Signature, Timestamp, WIRE_VERSION};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::{CertifiedKey, SigningKey};
use rustls::version::TLS13;
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureAlgorithm,
    SignatureScheme,
};

use super::certificate::{Certificate, Role, SessionKey, encode};

/// The same in every later release, so that two releases get far enough to compare wire versions.
const SESSION_KEYS: &[u8] = b"rota/session";
/// The protocol of wire version 1. It is offered only so that the handshake can fail with a reason.
pub(crate) const BARE_KEYS: &[u8] = b"rota";
const SIGNER: &[u8] = b"rota/signer";

/// What comes before a bare Ed25519 key in its DER form (RFC 8410).
const KEY_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];

const SUITE: &str = "the provider has TLS 1.3 with AES-128-GCM";

/// They go into the log of a node of wire version 1, so "this node" is that one.
pub(crate) fn words_for_version_1() -> String {
    format!("it speaks wire version {WIRE_VERSION}, and this node speaks 1: upgrade this node")
}

/// The certificate that the other side has proved.
pub(crate) fn certificate_of(connection: &quinn::Connection) -> Option<Certificate> {
    let shown = connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    borsh::from_slice(shown.first()?).ok()
}

/// This node's side of a handshake.
#[derive(Clone)]
pub(crate) struct Identity {
    pub session: Arc<SessionKey>,
    key: Arc<CertifiedKey>,
    provider: Arc<CryptoProvider>,
}

impl Identity {
    pub fn new(session: SessionKey) -> Self {
        let (shown, session) = (encode(&session.certificate), Arc::new(session));
        let provider = CryptoProvider {
            // The cheapest for each byte, and QUIC needs it for its first packets anyway.
            cipher_suites: vec![aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256],
            kx_groups: vec![aws_lc_rs::kx_group::X25519],
            ..aws_lc_rs::default_provider()
        };
        let key = CertifiedKey::new(vec![shown.into()], Arc::new(OwnKey(session.clone())));
        Self { session, key: Arc::new(key), provider: Arc::new(provider) }
    }

    fn protocols(&self) -> Vec<Vec<u8>> {
        match self.session.role {
            Role::Peer => vec![SESSION_KEYS.into(), BARE_KEYS.into()],
            Role::Signer | Role::SignerClient => vec![SIGNER.into()],
        }
    }

    pub fn client(&self, check: Arc<KeyCheck>) -> Arc<QuicClientConfig> {
        let key = AlwaysResolvesClientRawPublicKeys::new(self.key.clone());
        let mut config = rustls::ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])
            .expect(SUITE)
            .dangerous()
            .with_custom_certificate_verifier(check)
            .with_client_cert_resolver(Arc::new(key));
        config.alpn_protocols = self.protocols();
        config.enable_sni = false;
        config.resumption = Resumption::disabled();
        Arc::new(config.try_into().expect(SUITE))
    }

    pub fn server(&self, check: Arc<KeyCheck>) -> Arc<QuicServerConfig> {
        let key = AlwaysResolvesServerRawPublicKeys::new(self.key.clone());
        let mut config = rustls::ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])
            .expect(SUITE)
            .with_client_cert_verifier(check)
            .with_cert_resolver(Arc::new(key));
        config.alpn_protocols = self.protocols();
        // A resumed session would skip the check that its key is still a member's.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Arc::new(config.try_into().expect(SUITE))
    }
}

#[derive(Clone)]
struct OwnKey(Arc<SessionKey>);

impl SigningKey for OwnKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn rustls::sign::Signer>> {
        offered.contains(&SignatureScheme::ED25519).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ED25519
    }
}

impl rustls::sign::Signer for OwnKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(self.0.sign(message).0.into())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ED25519
    }
}

impl fmt::Debug for OwnKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.certificate.fmt(f)
    }
}

/// Judges the other side's key in one handshake, and remembers the outcome.
pub(crate) struct KeyCheck {
    role: Role,
    now: Timestamp,
    admits: Box<dyn Fn(&PublicKey) -> bool + Send + Sync>,
    proven: OnceLock<PublicKey>,
    refused: OnceLock<PublicKey>,
}

impl KeyCheck {
    pub fn new(
        role: Role,
        now: Timestamp,
        admits: impl Fn(&PublicKey) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            role,
            now,
            admits: Box::new(admits),
            proven: OnceLock::new(),
            refused: OnceLock::new(),
        })
    }

    /// The admitted key whose session key signed the handshake.
    pub fn proven(&self) -> Option<PublicKey> {
        self.proven.get().copied()
    }

    /// The key that was shown and not admitted. Its sender has not proved that it holds it.
    pub fn refused(&self) -> Option<PublicKey> {
        self.refused.get().copied()
    }

    fn admit(&self, shown: &CertificateDer<'_>) -> Result<Certificate, Error> {
        if let Some(Ok(bare)) = shown.strip_prefix(&KEY_PREFIX).map(TryInto::try_into) {
            self.admit_holder(PublicKey(bare))?;
            return Err(Error::General(words_for_version_1()));
        }
        let certificate: Certificate =
            borsh::from_slice(shown).map_err(|_| CertificateError::BadEncoding)?;
        self.admit_holder(certificate.holder)?;
        Ok(certificate)
    }

    fn admit_holder(&self, key: PublicKey) -> Result<(), Error> {
        if (self.admits)(&key) && key.is_strong() {
            return Ok(());
        }
        self.refused.get_or_init(|| key);
        // The other side gets the alert `access_denied`.
        Err(CertificateError::ApplicationVerificationFailure.into())
    }

    fn verify(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = self.admit(der)?;
        let verifies = |bytes| certificate.session.verifies(message, &Signature(bytes));
        let valid = signed.scheme == SignatureScheme::ED25519
            && certificate.is_signed_for(self.role)
            && signed.signature().try_into().is_ok_and(verifies);
        if !valid {
            return Err(CertificateError::BadSignature.into());
        } else if self.now > certificate.expires {
            return Err(CertificateError::Expired.into());
        }
        self.proven.get_or_init(|| certificate.holder);
        Ok(HandshakeSignatureValid::assertion())
    }
}

impl fmt::Debug for KeyCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyCheck").finish_non_exhaustive()
    }
}

impl ServerCertVerifier for KeyCheck {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.admit(der).map(|_| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify(message, der, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

impl ClientCertVerifier for KeyCheck {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.admit(der).map(|_| ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify(message, der, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use rota_engine::{SecretKey, Signer};

    use super::*;

    #[test]
    fn a_key_that_anyone_can_sign_for_is_refused_although_it_is_listed() {
        let check = KeyCheck::new(Role::SignerClient, Timestamp(0), |_| true);
        let strong: SecretKey = "01".repeat(32).parse().unwrap();
        let keys = [Signer::public_key(&strong), PublicKey([0; 32])];
        assert_eq!(keys.map(|key| check.admit_holder(key).is_ok()), [true, false]);
    }
}
