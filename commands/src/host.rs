//! A node wired to its disk and its UDP port.

use std::net::SocketAddr;
use std::sync::Arc;

use rota_engine::{Application, Committee, Node, NodeError, Parts, Signer};
use rota_transport::{Transport, TransportError};

use crate::DataDir;
use crate::config::{NodeConfig, default_listen};

/// Which validator a [`Host`] is, and where.
#[derive(Clone)]
pub struct Identity {
    /// The committee that it serves in.
    pub committee: Committee,
    /// What it signs with. The committee must list this key.
    pub signer: Arc<dyn Signer>,
    /// Its UDP address. By default that is its address in the committee if that is loopback, and
    /// otherwise that address's port on every interface.
    pub listen: Option<SocketAddr>,
}

impl Identity {
    /// The member of `committee` that `signer` signs for, listening at the default address.
    pub fn new(committee: Committee, signer: Arc<dyn Signer>) -> Self {
        Self { committee, signer, listen: None }
    }
}

impl From<&NodeConfig> for Identity {
    fn from(config: &NodeConfig) -> Self {
        let signer = Arc::new(config.key.clone());
        Self { committee: config.committee.clone(), signer, listen: Some(config.listen) }
    }
}

/// Why a [`Host`] did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// The key is not a member's, and no address was given to listen on.
    #[error("this node's key {0} is not in the committee, so it needs an address to listen on")]
    NoAddress(rota_engine::PublicKey),
    /// The port cannot be opened.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// The engine cannot start from what the store and the application hold.
    #[error(transparent)]
    Node(#[from] NodeError),
}

/// A running validator: the engine's [`Node`], with its store on disk and QUIC to its peers.
pub struct Host {
    node: Node,
    transport: Transport,
}

impl Host {
    /// Starts the validator on the current tokio runtime, which needs its I/O and time drivers.
    ///
    /// # Errors
    /// See [`HostError`]. The port and the directory are then free again.
    pub async fn start(
        identity: Identity,
        data: DataDir,
        application: impl Application,
    ) -> Result<Self, HostError> {
        let Identity { committee, signer, listen } = identity;
        let key = signer.public_key();
        let listed = committee.index_of(&key).map(|index| default_listen(&committee, index));
        let listen = listen.or(listed).ok_or(HostError::NoAddress(key))?;
        let transport = Transport::bind(listen, signer.clone())?;
        let network = transport.join(&committee)?;
        let parts = Parts { committee, signer, store: data.store, network, application };
        match Node::start(parts).await {
            Ok(node) => Ok(Self { node, transport }),
            Err(error) => {
                transport.close().await;
                Err(error.into())
            }
        }
    }

    /// The handle that submits transactions, reads status and streams events. It can be cloned.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The links to its peers.
    pub fn transport(&self) -> &Transport {
        &self.transport
    }

    /// Stops the validator, and returns once its port and its directory are free.
    ///
    /// # Errors
    /// If it had failed, or fails while it stops.
    pub async fn shutdown(self) -> Result<(), NodeError> {
        let outcome = self.node.shutdown().await;
        self.transport.close().await;
        outcome
    }
}
