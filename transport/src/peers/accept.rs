//! Answers dials.

use std::sync::{Arc, Mutex};

use quinn::{Endpoint, Incoming, ServerConfig};
use tokio::time::timeout;

use crate::quic::bare_keys::Refusing;
use crate::quic::certificate::Role;
use crate::quic::endpoint::connection_config;
use crate::quic::gate::Gate;
use crate::quic::socket::canonical;
use crate::quic::tls::KeyCheck;
use crate::state::context::Context;
use crate::util::lock;
use crate::wire::failure::{Failure, FailureLog};
use crate::wire::link::GREETING_TIMEOUT;

struct Acceptor {
    context: Arc<Context>,
    config: ServerConfig,
    gate: Gate,
    log: Mutex<FailureLog>,
}

pub(crate) async fn run(context: Arc<Context>, endpoint: Endpoint, config: ServerConfig) {
    let acceptor =
        Arc::new(Acceptor { context, config, gate: Gate::default(), log: Mutex::default() });
    while let Some(incoming) = endpoint.accept().await {
        acceptor.screen(incoming);
        tokio::task::coop::consume_budget().await;
    }
}

impl Acceptor {
    fn screen(self: &Arc<Self>, incoming: Incoming) {
        let address = incoming.remote_address();
        // Between `bind` and `join`, members would be taken for strangers. They will try again.
        if self.context.registry.borrow().rosters().next().is_none() {
            return incoming.ignore();
        }
        // The search is spared for addresses that anyone can forge.
        let is_member = incoming.remote_address_validated()
            && self.context.registry.borrow().has_peer_at(address);
        let Some((incoming, slot)) = self.gate.screen(incoming, is_member.then_some(address))
        else {
            return;
        };
        let this = self.clone();
        self.context.tasks.detached(async move {
            if let Ok(Err(failure)) = timeout(GREETING_TIMEOUT, this.handshake(incoming)).await
                && failure.is_refusal()
            {
                lock(&this.log).report(None, Some(&canonical(address).to_string()), &failure);
            }
            slot.release().await;
        });
    }

    async fn handshake(&self, incoming: Incoming) -> Result<(), Failure> {
        let registry = self.context.registry.subscribe();
        let mut config = self.config.clone();
        config.transport = connection_config(&self.context.congestion, self.context.leisure());
        let check = KeyCheck::new(Role::Peer, (self.context.clock)(), move |key| {
            registry.borrow().peers.contains_key(key)
        });
        let crypto: Arc<dyn quinn::crypto::ServerConfig> =
            self.context.identity().server(check.clone());
        config.crypto = Arc::new(Refusing(crypto));
        let connection = incoming
            .accept_with(Arc::new(config))?
            .await
            .map_err(|error| check.refused().map_or_else(|| error.into(), Failure::Stranger))?;
        let key = check.proven().ok_or(Failure::Closed)?;
        let handle = self.context.registry.borrow().peers.get(&key).cloned();
        handle.ok_or(Failure::Closed)?.accepted.try_send(connection).map_err(|_| Failure::Closed)
    }
}
