//! Peers of release 0.1.0, and of a release that is yet to come.

use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{ClientConfig, ConnectionError, Endpoint, ServerConfig};
use rota_engine::{Committee, Incoming, Lane, PublicKey, SecretKey, Signer, WIRE_VERSION};
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::crypto::aws_lc_rs::{default_provider, sign};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::CertifiedKey;

use crate::raw::*;
use crate::support::*;

/// An endpoint that shows its bare key under the protocol `rota`, as 0.1.0 does.
fn first_release(seed: u8) -> (PublicKey, Endpoint) {
    let pkcs8 = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    let key = sign::any_eddsa_type(&[pkcs8, &[seed; 32][..]].concat().into()).unwrap();
    let key = Arc::new(CertifiedKey::new(vec![key.public_key().unwrap().to_vec().into()], key));
    let (provider, versions) = (Arc::new(default_provider()), [&rustls::version::TLS13]);
    let mut server = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)
        .unwrap()
        .with_client_cert_verifier(anyone())
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key.clone())));
    let mut client = rustls::ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(anyone())
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key)));
    (server.alpn_protocols, client.alpn_protocols) = (vec![b"rota".into()], vec![b"rota".into()]);
    let server = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server).unwrap()));
    let client = ClientConfig::new(Arc::new(QuicClientConfig::try_from(client).unwrap()));
    let mut endpoint = Endpoint::server(server, ([127, 0, 0, 1], 0).into()).unwrap();
    endpoint.set_default_client_config(client);
    (SecretKey::from_seed([seed; 32]).public_key(), endpoint)
}

/// 0.1.0 logs the first 200 characters of the error.
#[track_caller]
fn assert_plain(error: ConnectionError) {
    let logged: String = error.to_string().chars().take(200).collect();
    let words =
        format!("it speaks wire version {WIRE_VERSION}, and this node speaks 1: upgrade this node");
    assert!(logged.ends_with(&words), "{logged}");
}

#[tokio::test]
async fn both_sides_name_the_versions_when_0_1_0_dials() {
    let (node, (key, old)) = (Node::new(), first_release(1));
    let ((_port, nowhere), mut spec) = (silent_port(), spec(&[&node]));
    spec.validators.push(validator(key, nowhere));
    let network = node.join(&spec);
    assert_plain(
        soon(old.connect(node.transport.local_addr(), "rota").unwrap()).await.unwrap_err(),
    );
    let address = old.local_addr().unwrap().to_string();
    logged(&["peer_refused", &address, "it speaks wire version 1, and this node speaks 2"]).await;
    assert!(is_quiet(&network, Lane::Consensus).await);
}

#[tokio::test]
async fn both_sides_name_the_versions_when_0_1_0_is_dialled() {
    let (node, (key, old)) = (Node::new(), first_release(2));
    let mut spec = spec(&[&node]);
    spec.validators.push(validator(key, old.local_addr().unwrap().to_string()));
    let network = node.join(&spec);
    assert_plain(soon(async { old.accept().await.unwrap().await }).await.unwrap_err());
    logged(&["peer_refused", &name(key), "it speaks wire version 1, and this node speaks 2"]).await;
    assert!(is_quiet(&network, Lane::Consensus).await);
}

#[tokio::test]
async fn a_later_release_links_at_this_version_whatever_it_appends() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    assert_eq!(node.transport.wire_version(&raw.key), None);
    let id = Committee::new(spec.clone()).unwrap().id();
    let offer = borsh::to_vec(&(spec.epoch, id, 1u64, true, None::<()>, "new field")).unwrap();
    let body = borsh::to_vec(&(1u64, vec![(spec.shard, offer)], None::<()>, "new field")).unwrap();
    let hello = borsh::to_vec(&(WIRE_VERSION, WIRE_VERSION + 3, body)).unwrap();
    let (connection, _hellos) = raw.greet(&node, &[&hello[..], &hello].concat()).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    assert_eq!(node.transport.wire_version(&raw.key), Some(WIRE_VERSION));
    let _stream = open(&connection, &[label(Lane::Consensus), frame(b"vote")].concat()).await;
    assert_eq!(news(&network).await, Incoming::Frame(raw.key, "vote".into()));
}
