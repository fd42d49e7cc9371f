//! Bare QUIC, for what the real transport would never send.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use borsh::BorshDeserialize;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{Connecting, Connection, Endpoint, RecvStream, SendStream, TransportConfig};
use rota::{
    Committee, Digest, Epoch, Lane, SecretKey, Shard, SignRequest, Signer, Timestamp, WIRE_VERSION,
};
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, Error, SignatureScheme};
use tokio::io::AsyncReadExt;

use crate::Node;

/// What comes before an Ed25519 seed in its PKCS #8 form (RFC 8410).
const SEED_PREFIX: &str = "302e020100300506032b657004220420";

/// The lowest and the highest wire version, with which a hello begins.
const VERSIONS: [u16; 2] = [2, WIRE_VERSION];

/// Dials nodes under one key. It needs a tokio runtime.
pub struct Dialler(Endpoint);

impl Dialler {
    /// With the key of `node`.
    pub fn member(node: &Node) -> Self {
        Self::new(fs::read_to_string(node.config().key_file).unwrap().trim())
    }

    /// With a key that is in no committee.
    pub fn stranger() -> Self {
        Self::new(&"5a".repeat(32))
    }

    fn new(seed: &str) -> Self {
        let (holder, session_seed) = (seed.parse::<SecretKey>().unwrap(), "c3".repeat(32));
        let (key, expires) =
            (session_seed.parse::<SecretKey>().unwrap().public_key(), Timestamp(u64::MAX));
        let signature = holder.sign(&SignRequest::SessionKey { key, expires }.message()).unwrap();
        let certificate = borsh::to_vec(&(holder.public_key(), key, expires, signature)).unwrap();
        let der = hex::decode(format!("{SEED_PREFIX}{session_seed}")).unwrap();
        let key = aws_lc_rs::sign::any_eddsa_type(&der.into()).unwrap();
        let key = CertifiedKey::new(vec![certificate.into()], key);
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyServer))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                key.into(),
            )));
        tls.alpn_protocols = vec![b"rota/session".into()];
        let mut config =
            quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        // So that only the node's own decision ends a connection.
        let mut transport = TransportConfig::default();
        transport.keep_alive_interval(Some(Duration::from_millis(500)));
        config.transport_config(transport.into());
        let mut endpoint = Endpoint::client((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        endpoint.set_default_client_config(config);
        Self(endpoint)
    }

    /// Starts a handshake.
    pub fn dial(&self, address: SocketAddr) -> Connecting {
        self.0.connect(address, "rota").unwrap()
    }
}

/// The start of a hello: the sender's instance, and an encoded offer for each shard.
type Hello = (u64, BTreeMap<Shard, Vec<u8>>);
/// An epoch, its committee's id, a serial, `admits` and no terms.
type Offer = (Epoch, Digest, u64, bool, Option<()>);

/// A connection on which both sides have said hello.
pub struct Link {
    connection: Connection,
    shard: Shard,
    their_serial: u64,
    _hellos: (SendStream, RecvStream),
}

impl Link {
    /// Exchanges hellos as a member of `committee`.
    pub async fn greet(connection: Connection, committee: &Committee) -> Self {
        let (shard, epoch) = (committee.spec().shard, committee.spec().epoch);
        let offer: Offer = (epoch, committee.id(), 0, true, None);
        let hello: Hello = (1, [(shard, borsh::to_vec(&offer).unwrap())].into());
        let hello =
            borsh::to_vec(&(VERSIONS, borsh::to_vec(&(hello, None::<()>)).unwrap())).unwrap();
        let mut ours = connection.open_uni().await.unwrap();
        ours.write_all(&hello).await.unwrap();

        let mut theirs = connection.accept_uni().await.unwrap();
        for version in VERSIONS {
            assert_eq!(theirs.read_u16_le().await.unwrap(), version);
        }
        let mut hello = vec![0; theirs.read_u32_le().await.unwrap() as usize];
        theirs.read_exact(&mut hello).await.unwrap();
        let offers = Hello::deserialize(&mut &hello[..]).unwrap().1;
        let their_serial = borsh::from_slice::<Offer>(&offers[&shard]).unwrap().2;
        Self { connection, shard, their_serial, _hellos: (ours, theirs) }
    }

    /// Opens the stream of `lane`, which takes frames, each after its length.
    pub async fn open(&self, lane: Lane) -> SendStream {
        let (mut stream, _credit) = self.connection.open_bi().await.unwrap();
        let label = (self.shard, lane as u8, 0u64, self.their_serial);
        stream.write_all(&borsh::to_vec(&label).unwrap()).await.unwrap();
        stream
    }
}

/// The test started the node that it dials, so it has nothing to verify.
#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unreachable!("QUIC uses TLS 1.3")
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
