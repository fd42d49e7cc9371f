//! One process's key and UDP port, and the shards that run on them.

use std::net::SocketAddr;
use std::sync::Arc;

use rota_engine::{
    Application, AsyncSigner, Committee, Node, NodeError, Options, Parts, PublicKey, QueueSpace,
    Roster, Shard, Signer,
};
use rota_transport::{Messenger, Transport, TransportError};
use tokio::task::JoinSet;

use super::data::DataDir;
use super::nodes::{Nodes, ShardError};

/// Why a [`Host`] or one of its shards did not start, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// The port cannot be opened, or the shard is running already.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// One shard's node failed. The others are not affected.
    #[error("shard {shard}: {error}")]
    Node {
        /// The shard.
        shard: Shard,
        /// The failure.
        error: NodeError,
    },
    /// The shard was never added, or has been removed.
    #[error(transparent)]
    Shard(#[from] ShardError),
}

/// One key and one UDP port, with one connection to each peer and a [`Node`] for each shard.
///
/// Shards come and go while the others run. One that fails stops alone, and its
/// [`Node::stopped`] gives the cause.
pub struct Host {
    key: PublicKey,
    signer: AnySigner,
    transport: Transport,
    nodes: Nodes,
    queue_space: QueueSpace,
}

impl Host {
    /// Listens on `listen`, with no shard yet. Everything runs on the current tokio runtime, which
    /// needs its I/O and time drivers.
    ///
    /// # Errors
    /// If there is no runtime, the signer fails or the port cannot be opened.
    pub fn bind(listen: SocketAddr, signer: Arc<dyn Signer>) -> Result<Self, HostError> {
        let transport = Transport::bind(listen, signer.clone())?;
        Ok(Self::new(signer.public_key(), AnySigner::Here(signer), transport))
    }

    /// Like [`bind`](Self::bind), with a key that is at a signer such as `rota signer`. An outage
    /// of the signer costs the host its turns, and stops nothing.
    ///
    /// # Errors
    /// As for `bind`.
    pub async fn bind_async(
        listen: SocketAddr,
        signer: Arc<dyn AsyncSigner>,
    ) -> Result<Self, HostError> {
        let transport = Transport::bind_async(listen, signer.clone()).await?;
        Ok(Self::new(signer.public_key(), AnySigner::Elsewhere(signer), transport))
    }

    fn new(key: PublicKey, signer: AnySigner, transport: Transport) -> Self {
        Self { key, signer, transport, nodes: Nodes::default(), queue_space: QueueSpace::default() }
    }

    /// Sets the memory budget that all its shards share: see [`QueueSpace`]. The default is 512 MiB.
    pub fn set_memory(&self, bytes: usize) {
        self.queue_space.set_memory(bytes);
    }

    /// Starts to serve `committee`'s shard, in place of any node of that shard that has stopped.
    /// The handle submits transactions, reads status and streams events.
    ///
    /// `committee` may be of any epoch that has begun. While the host's key is not a member's, the
    /// node follows the chain and never votes.
    ///
    /// # Errors
    /// If the shard is running already, or its node cannot start. `data` is then free again.
    pub async fn add_shard(
        &self,
        committee: Committee,
        data: DataDir,
        application: impl Application,
    ) -> Result<Node, HostError> {
        self.add_shard_with(committee, data, application, Options::default()).await
    }

    /// Like [`add_shard`](Self::add_shard), with this node's own settings.
    ///
    /// # Errors
    /// As for `add_shard`.
    pub async fn add_shard_with(
        &self,
        committee: Committee,
        data: DataDir,
        application: impl Application,
        options: Options,
    ) -> Result<Node, HostError> {
        let shard = committee.spec().shard;
        // The node gives the whole roster once it has read its store. Until then, no address that
        // the operator has replaced may be dialled.
        let mut roster = Roster::of(&committee, &self.key);
        for peer in &mut roster.peers {
            let listed = options.peers.iter().find(|listed| listed.key == peer.key);
            let moved = listed.and_then(|listed| listed.address.as_ref());
            let moved = moved.or(options.addresses.get(&peer.name));
            peer.address = moved.cloned().or(peer.address.take());
        }
        let network = self.transport.join_roster(roster)?;
        let (store, queue_space) = (data.store, self.queue_space.clone());
        let started = match self.signer.clone() {
            AnySigner::Here(signer) => {
                Node::start(Parts {
                    committee,
                    signer,
                    store,
                    network,
                    application,
                    options,
                    queue_space,
                })
                .await
            }
            AnySigner::Elsewhere(signer) => {
                Node::start_async(Parts {
                    committee,
                    signer,
                    store,
                    network,
                    application,
                    options,
                    queue_space,
                })
                .await
            }
        };
        let node = started.map_err(|error| HostError::Node { shard, error })?;
        self.nodes.insert(node.clone());
        Ok(node)
    }

    /// Stops one shard, and returns once its directory is free.
    ///
    /// # Errors
    /// If there is no such shard. Also if it had failed or fails while it stops, but then it is
    /// removed all the same.
    pub async fn remove_shard(&self, shard: Shard) -> Result<(), HostError> {
        stop(shard, self.nodes.remove(shard)?).await
    }

    /// The node of each shard, now and as shards come and go.
    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    /// Carries the application's own messages to validators of any shard.
    ///
    /// ```
    /// # use rota::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), BoxError> {
    /// # let secret = std::sync::Arc::new(SecretKey::from_seed([7; 32]));
    /// # let host = Host::bind("127.0.0.1:0".parse()?, secret.clone())?;
    /// # let (key, address) = (secret.public_key(), host.transport().local_addr().to_string());
    /// # let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
    /// # let committee = Committee::new(CommitteeSpec::new("example", vec![only]))?;
    /// let messenger = host.messenger();
    /// // Needed only for a shard that this host does not serve.
    /// messenger.add_contacts(&committee);
    /// messenger.broadcast(committee.spec().shard, "hello")?;
    ///
    /// // At each of its validators:
    /// let message = messenger.receive().await.ok_or("the host has shut down")?;
    /// assert_eq!((message.from, message.bytes), (key, "hello".into()));
    /// # Ok(())
    /// # }
    /// ```
    pub fn messenger(&self) -> Messenger {
        self.transport.messenger()
    }

    /// The links to its peers.
    pub fn transport(&self) -> &Transport {
        &self.transport
    }

    /// Stops all shards, and returns once the port and their directories are free.
    ///
    /// # Errors
    /// If a shard had failed, or fails while it stops. The others are stopped all the same.
    pub async fn shutdown(self) -> Result<(), HostError> {
        let stops = self.nodes.all().into_iter().map(|(shard, node)| stop(shard, node));
        let outcomes = stops.collect::<JoinSet<_>>().join_all().await;
        self.transport.close().await;
        outcomes.into_iter().collect()
    }
}

#[derive(Clone)]
enum AnySigner {
    Here(Arc<dyn Signer>),
    Elsewhere(Arc<dyn AsyncSigner>),
}

async fn stop(shard: Shard, node: Node) -> Result<(), HostError> {
    node.shutdown().await.map_err(|error| HostError::Node { shard, error })
}
