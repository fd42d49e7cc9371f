//! TLS 1.3 with committee keys as raw public keys (RFC 7250).

use std::fmt;
use std::sync::{Arc, OnceLock};

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rota_engine::{PublicKey, Signature, Signer};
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

/// The same in every release, so that two releases get far enough to compare wire versions.
const PROTOCOL: &[u8] = b"rota";

/// What comes before an Ed25519 key in its DER form (RFC 8410).
const KEY_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];

const SUITE: &str = "the provider has TLS 1.3 with AES-128-GCM";

/// This node's side of a handshake.
pub(crate) struct Identity {
    key: Arc<CertifiedKey>,
    provider: Arc<CryptoProvider>,
}

impl Identity {
    pub fn new(signer: Arc<dyn Signer>) -> Self {
        let der = [&KEY_PREFIX[..], &signer.public_key().0].concat();
        let provider = CryptoProvider {
            // The cheapest for each byte, and QUIC needs it for its first packets anyway.
            cipher_suites: vec![aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256],
            kx_groups: vec![aws_lc_rs::kx_group::X25519],
            ..aws_lc_rs::default_provider()
        };
        Self {
            key: Arc::new(CertifiedKey::new(vec![der.into()], Arc::new(OwnKey(signer)))),
            provider: Arc::new(provider),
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
        config.alpn_protocols = vec![PROTOCOL.into()];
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
        config.alpn_protocols = vec![PROTOCOL.into()];
        // A resumed session would skip the check that its key is still a member's.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Arc::new(config.try_into().expect(SUITE))
    }
}

#[derive(Clone)]
struct OwnKey(Arc<dyn Signer>);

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
        // This text reaches whoever dialled, so it leaves the signer's own words out.
        let failed = |_| Error::General("the validator's signer failed".into());
        Ok(self.0.sign(message).map_err(failed)?.0.into())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ED25519
    }
}

impl fmt::Debug for OwnKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.public_key().fmt(f)
    }
}

/// Judges the other side's key in one handshake, and remembers the outcome.
pub(crate) struct KeyCheck {
    admits: Box<dyn Fn(&PublicKey) -> bool + Send + Sync>,
    proven: OnceLock<PublicKey>,
    refused: OnceLock<PublicKey>,
}

impl KeyCheck {
    pub fn new(admits: impl Fn(&PublicKey) -> bool + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            admits: Box::new(admits),
            proven: OnceLock::new(),
            refused: OnceLock::new(),
        })
    }

    /// The admitted key that signed the handshake.
    pub fn proven(&self) -> Option<PublicKey> {
        self.proven.get().copied()
    }

    /// The key that was shown and not admitted. Its sender has not proved that it holds it.
    pub fn refused(&self) -> Option<PublicKey> {
        self.refused.get().copied()
    }

    fn admit(&self, der: &CertificateDer<'_>) -> Result<PublicKey, Error> {
        let bytes = der.strip_prefix(&KEY_PREFIX).and_then(|bytes| bytes.try_into().ok());
        let key = PublicKey(bytes.ok_or(CertificateError::BadEncoding)?);
        if (self.admits)(&key) {
            return Ok(key);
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
        let key = self.admit(der)?;
        let valid = signed.scheme == SignatureScheme::ED25519
            && signed.signature().try_into().is_ok_and(|it| key.verifies(message, &Signature(it)));
        if !valid {
            return Err(CertificateError::BadSignature.into());
        }
        self.proven.get_or_init(|| key);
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
