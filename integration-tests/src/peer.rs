//! A member of the committee that the test itself plays, over the real transport.

use std::sync::Arc;

use rota::{Committee, Incoming, Lane, Network, ShardNetwork, Transport, ValidatorIndex};
use tokio::runtime::Runtime;

use crate::Node;

/// It takes part in nothing, and sends only what it is given.
pub struct Peer {
    committee: Committee,
    network: Arc<ShardNetwork>,
    _transport: Transport,
    _runtime: Runtime,
}

impl Peer {
    /// Takes the key and the port of `node`, and gives `listener` all that comes.
    pub fn replace(node: &Node, listener: impl Fn(Lane, Incoming) + Send + Sync + 'static) -> Self {
        let (config, runtime) = (node.config(), Runtime::new().unwrap());
        let _context = runtime.enter();
        let transport = Transport::bind(config.listen, Arc::new(config.key)).unwrap();
        let committee = node.shard().committee;
        let network = Arc::new(transport.join(&committee).unwrap());
        let listener = Arc::new(listener);
        for lane in Lane::ALL {
            let (network, listener) = (network.clone(), listener.clone());
            runtime.spawn(async move {
                while let Some(incoming) = network.receive(lane).await {
                    listener(lane, incoming);
                }
            });
        }
        Self { committee, network, _transport: transport, _runtime: runtime }
    }

    /// Sends `frame` to a validator, if there is a link to it.
    pub fn send(&self, to: u16, lane: Lane, frame: Vec<u8>) {
        self.network.send(&self.committee.validator(ValidatorIndex(to)).key, lane, frame.into());
    }
}
