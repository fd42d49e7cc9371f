//! The link to a signer, and what session keys can pass for.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::join_all;
use quinn::{ClientConfig, Connection, Endpoint};
use rota_engine::{
    AsyncSigner, Lane, PublicKey, SecretKey, SignError, SignRequest, Signature, Signer, Signing,
    ThreadedSigner, Timestamp,
};
use rota_transport::{RemoteSigner, SignerServer};

use crate::certificate::{Role, SessionKey};
use crate::raw::{Raw, hello};
use crate::support::*;
use crate::tls::{Identity, KeyCheck};

const REQUEST: SignRequest = SignRequest::ResetSecret;
const FOR_EVER: Timestamp = Timestamp(u64::MAX);

struct Setup {
    key: Arc<SecretKey>,
    client: Arc<SecretKey>,
    server: SignerServer,
}

impl Setup {
    fn new() -> Self {
        let key = secret();
        Self::serving(key.clone(), Arc::new(ThreadedSigner::new(key).unwrap()))
    }

    fn serving(key: Arc<SecretKey>, signer: Arc<dyn AsyncSigner>) -> Self {
        capture_logs();
        let (client, listen) = (secret(), ([127, 0, 0, 1], 0).into());
        let server = SignerServer::bind(listen, &key, [client.public_key()], signer).unwrap();
        Self { key, client, server }
    }

    fn remote(&self, validator: &SecretKey, client: &SecretKey) -> RemoteSigner {
        RemoteSigner::new(self.server.local_addr().to_string(), validator.public_key(), client)
            .unwrap()
    }

    async fn dial(&self) -> Connection {
        let session = SessionKey::new(Role::SignerClient, &*self.client, FOR_EVER).unwrap();
        dial(session, self.server.local_addr()).await
    }
}

async fn dial(session: SessionKey, address: SocketAddr) -> Connection {
    let check = KeyCheck::new(Role::Signer, Timestamp(0), |_| true);
    let config = ClientConfig::new(Identity::new(session).client(check));
    let endpoint = Endpoint::client(([127, 0, 0, 1], 0).into()).unwrap();
    soon(endpoint.connect_with(config, address, "rota").unwrap()).await.unwrap()
}

#[track_caller]
fn assert_unavailable(outcome: Result<Signature, SignError>, cause: &str) {
    assert!(
        matches!(&outcome, Err(SignError::Unavailable(it)) if it.contains(cause)),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn only_an_admitted_client_is_served_and_only_by_the_right_signer() {
    let (setup, stranger) = (Setup::new(), secret());
    let signature = setup.remote(&setup.key, &setup.client).sign(REQUEST).await.unwrap();
    assert_eq!(signature, setup.key.sign(&REQUEST.message()).unwrap());
    assert_unavailable(setup.remote(&setup.key, &stranger).sign(REQUEST).await, "does not admit");
    logged(&["client_refused", &stranger.public_key().to_string(), "is not admitted"]).await;
    assert_unavailable(setup.remote(&stranger, &setup.client).sign(REQUEST).await, "another key");

    let liar = Setup::serving(secret(), Arc::new(ThreadedSigner::new(secret()).unwrap()));
    assert_unavailable(liar.remote(&liar.key, &liar.client).sign(REQUEST).await, "is invalid");
}

#[tokio::test]
async fn a_certificate_passes_for_no_other_role_and_not_after_its_time() {
    let setup = Setup::new();
    let mut session = SessionKey::new(Role::Peer, &*setup.client, FOR_EVER).unwrap();
    session.role = Role::SignerClient;
    let error = soon(dial(session, setup.server.local_addr()).await.closed()).await;
    assert!(error.to_string().contains("BadSignature"), "{error}");

    let (node, member) = Node::pair();
    let (spec, (_port, nowhere)) = (spec(&[&node, &member]), silent_port());
    let network = node.join_via(&spec, member.key, &nowhere);
    for (role, expires, cause) in
        [(Role::Signer, FOR_EVER, "BadSignature"), (Role::Peer, Timestamp(1), "Expired")]
    {
        let mut session = SessionKey::new(role, &*member.secret, expires).unwrap();
        session.role = Role::Peer;
        let (connection, _hellos) = Raw::with_session(session).greet(&node, &hello(1, &spec)).await;
        let error = soon(connection.closed()).await;
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(is_quiet(&network, Lane::Consensus).await);
}

#[tokio::test]
async fn malformed_requests_get_a_reason_and_idle_connections_make_way() {
    let setup = Setup::new();
    let connection = setup.dial().await;
    let endless_name = borsh::to_vec(&(1u16, 0u8, u32::MAX)).unwrap();
    for (request, cause) in [
        (vec![], "malformed"),
        (vec![1, 0, 99], "malformed"),
        (endless_name, "malformed"),
        (vec![9, 0, 2], "version 9"),
        (vec![1; 1 << 20], "over 32 KiB"),
    ] {
        let (mut outgoing, mut incoming) = connection.open_bi().await.unwrap();
        let _ = outgoing.write_all(&request).await;
        drop(outgoing);
        let answer = soon(incoming.read_to_end(1000)).await.unwrap();
        assert_unavailable(borsh::from_slice(&answer).unwrap(), cause);
    }
    let others = join_all((0..8).map(|_| setup.dial())).await;
    let end = soon(connection.closed()).await;
    assert!(matches!(end, quinn::ConnectionError::ApplicationClosed(_)), "{end}");
    assert!(others.iter().all(|other| other.close_reason().is_none()));
    setup.remote(&setup.key, &setup.client).sign(REQUEST).await.unwrap();
}

#[tokio::test]
async fn a_signer_that_hangs_costs_each_request_a_bounded_time_and_queue() {
    struct Hanging;

    impl AsyncSigner for Hanging {
        fn public_key(&self) -> PublicKey {
            unreachable!("the server has a key of its own")
        }

        fn sign(&self, _: SignRequest) -> Signing<'_> {
            Box::pin(std::future::pending())
        }
    }

    let setup = Setup::serving(secret(), Arc::new(Hanging));
    let remote = setup.remote(&setup.key, &setup.client);
    let outcomes = soon(join_all((0..4100).map(|_| remote.sign(REQUEST)))).await;
    let with = |cause| outcomes.iter().filter(|it| format!("{it:?}").contains(cause)).count();
    assert_eq!((with("too many"), with("no answer")), (4, 4096));
}

#[tokio::test]
async fn a_client_finds_a_signer_that_has_restarted() {
    let setup = Setup::new();
    let remote = setup.remote(&setup.key, &setup.client);
    let first = remote.sign(REQUEST).await.unwrap();
    let (address, Setup { key, client, server }) = (setup.server.local_addr(), setup);
    server.close().await;
    let signer = Arc::new(ThreadedSigner::new(key.clone()).unwrap());
    let _server = SignerServer::bind(address, &key, [client.public_key()], signer).unwrap();
    assert_eq!(remote.sign(REQUEST).await, Ok(first));
}
