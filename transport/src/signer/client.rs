//! A node's end of the link to its signer.

use std::fmt;
use std::time::Duration;

use quinn::{Connection, ReadError, ReadToEndError};
use rota_engine::{AsyncSigner, PublicKey, SecretKey, SignError, SignRequest, Signer, Signing};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

use crate::api::TransportError;
use crate::quic::certificate::Role;
use crate::signer::dial::Dialler;
use crate::signer::protocol::{self, Answer, MAX_ANSWER_BYTES};
use crate::wire::failure::Failure;

/// Time for a handshake and a slow sync. By then the view is usually over.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Four for each shard that a transport can serve.
const MAX_WAITING: usize = 4096;

/// Asks a [`SignerServer`](crate::SignerServer), such as `rota signer`, for each signature.
///
/// It connects at the first request, and again whenever the link has broken. A request is
/// [`SignError::Unavailable`] after 2 s, or at once if 4,096 others wait. Requests that are open at
/// the same time may reach the signer in any order. Every signature is verified.
pub struct RemoteSigner {
    address: String,
    validator: PublicKey,
    client: PublicKey,
    dialler: Mutex<Dialler>,
    places: Semaphore,
}

impl RemoteSigner {
    /// For the signer at `address`, a `host:port`, which must prove that it holds `validator`'s key.
    /// `client` is the key by which that signer admits this node.
    ///
    /// # Errors
    /// If the system gives no randomness.
    pub fn new(
        address: impl Into<String>,
        validator: PublicKey,
        client: &SecretKey,
    ) -> Result<Self, TransportError> {
        let (address, identity) = (address.into(), protocol::identity(Role::SignerClient, client)?);
        let dialler = Mutex::new(Dialler::new(address.clone(), validator, identity));
        let (client, places) = (client.public_key(), Semaphore::new(MAX_WAITING));
        Ok(Self { address, validator, client, dialler, places })
    }

    async fn ask(&self, request: &[u8]) -> Result<Answer, Failure> {
        loop {
            let connection = self.dialler.lock().await.connection().await;
            match async { exchange(&connection?, request).await }.await {
                // The signer has restarted. Asking twice gives the same answer.
                Err(Failure::Closed | Failure::Silent) => tokio::task::yield_now().await,
                outcome => return outcome,
            }
        }
    }

    fn unavailable(&self, cause: impl fmt::Display) -> SignError {
        SignError::Unavailable(format!("at {:?}, {cause}", self.address))
    }

    fn explain(&self, failure: Failure) -> SignError {
        match failure {
            Failure::KeyRefused => {
                self.unavailable(format_args!("it does not admit the client key {}", self.client))
            }
            Failure::WrongKey(key) => self.unavailable(format_args!("it holds another key, {key}")),
            Failure::Malformed => self.unavailable("it gave no answer that can be read"),
            other => self.unavailable(other),
        }
    }
}

async fn exchange(connection: &Connection, request: &[u8]) -> Result<Answer, Failure> {
    let (mut outgoing, mut incoming) = connection.open_bi().await?;
    // Reading gives the cause of a failure here.
    let _ = outgoing.write_all(request).await;
    let _ = outgoing.finish();
    match incoming.read_to_end(MAX_ANSWER_BYTES).await {
        Ok(answer) => borsh::from_slice(&answer).map_err(|_| Failure::Malformed),
        Err(ReadToEndError::Read(ReadError::ConnectionLost(error))) => Err(error.into()),
        Err(_) => Err(Failure::Malformed),
    }
}

impl AsyncSigner for RemoteSigner {
    fn public_key(&self) -> PublicKey {
        self.validator
    }

    fn sign(&self, request: SignRequest) -> Signing<'_> {
        Box::pin(async move {
            let place = self.places.try_acquire();
            let _place = place.map_err(|_| self.unavailable("too many requests wait for it"))?;
            let bytes = protocol::encode_request(&request);
            let outcome = timeout(REQUEST_TIMEOUT, self.ask(&bytes)).await;
            let signature =
                outcome.unwrap_or(Err(Failure::Silent)).map_err(|it| self.explain(it))??;
            let is_valid = self.validator.verifies(&request.message(), &signature);
            is_valid
                .then_some(signature)
                .ok_or_else(|| self.unavailable("its signature is invalid"))
        })
    }
}

impl fmt::Debug for RemoteSigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteSigner").field("address", &self.address).finish_non_exhaustive()
    }
}
