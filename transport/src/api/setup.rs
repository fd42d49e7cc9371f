//! What a transport needs before it can open its port.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use quinn::{AsyncUdpSocket, Runtime, TokioRuntime};
use rota_engine::{
    AsyncSigner, BoxError, SignRequest, Signature, Signer, ThreadedSigner, Timestamp,
};

use crate::peers::renewal;
use crate::quic::certificate::{Role, SessionKey};
use crate::quic::socket;
use crate::util::time_of_day;

/// What a transport takes from its surroundings, and a simulation replaces.
pub(crate) struct World<S> {
    pub socket: S,
    pub clock: fn() -> Timestamp,
    pub seed: Option<[u8; 32]>,
}

pub(super) fn real_world(
    listen: SocketAddr,
) -> World<impl FnOnce() -> io::Result<Arc<dyn AsyncUdpSocket>>> {
    let socket = move || TokioRuntime.wrap_udp_socket(socket::bind(listen)?);
    World { socket, clock: time_of_day, seed: None }
}

/// The signer, and what it must have signed before the port opens.
pub(crate) struct Credentials {
    pub signer: Arc<dyn AsyncSigner>,
    pub session: SessionKey,
    pub reset_secret: Signature,
}

impl Credentials {
    pub fn sign(signer: Arc<dyn Signer>, now: Timestamp) -> Result<Self, BoxError> {
        let session = SessionKey::new(Role::Peer, &*signer, renewal::expiry(now))?;
        let reset_secret = signer.sign(&SignRequest::ResetSecret.message())?;
        Ok(Self { signer: Arc::new(ThreadedSigner::new(signer)?), session, reset_secret })
    }

    pub async fn request(signer: Arc<dyn AsyncSigner>, now: Timestamp) -> Result<Self, BoxError> {
        let session = SessionKey::request(&*signer, renewal::expiry(now)).await?;
        let reset_secret = signer.sign(SignRequest::ResetSecret).await?;
        Ok(Self { signer, session, reset_secret })
    }
}
