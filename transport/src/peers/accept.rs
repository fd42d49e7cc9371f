//! Answers dials, with bounds on the memory and CPU that strangers can take.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quinn::{Endpoint, Incoming, ServerConfig};
use tokio::time::{Instant, sleep_until, timeout};

use crate::quic::endpoint::connection_config;
use crate::quic::socket::canonical;
use crate::quic::tls::KeyCheck;
use crate::state::context::Context;
use crate::util::lock;
use crate::wire::failure::{Failure, FailureLog};
use crate::wire::link::GREETING_TIMEOUT;

/// From this many handshakes on, a dialler must first show that it receives at its address.
const MAX_UNPROVEN: usize = 16;
const MAX_PER_HOST: usize = 32;
/// For all addresses that are not members'.
const MAX_UNKNOWN: usize = 128;
/// For each member's address, whatever the others take.
const MAX_PER_MEMBER: usize = 8;
/// A handshake keeps its slot at least this long, so that the slots bound the rate too.
const MIN_SLOT_TIME: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Member(SocketAddr),
    Unknown(IpAddr),
}

/// The handshakes under way.
#[derive(Default)]
struct Slots(Vec<Source>);

impl Slots {
    fn take(&mut self, source: Source) -> bool {
        let same = self.0.iter().filter(|other| **other == source).count();
        let unknown = self.0.iter().filter(|other| matches!(other, Source::Unknown(_))).count();
        let free = match source {
            Source::Member(_) => same < MAX_PER_MEMBER,
            Source::Unknown(_) => same < MAX_PER_HOST && unknown < MAX_UNKNOWN,
        };
        self.0.extend(free.then_some(source));
        free
    }

    fn release(&mut self, source: Source) {
        if let Some(place) = self.0.iter().position(|other| *other == source) {
            self.0.swap_remove(place);
        }
    }
}

struct Acceptor {
    context: Arc<Context>,
    config: ServerConfig,
    slots: Mutex<Slots>,
    log: Mutex<FailureLog>,
}

pub(crate) async fn run(context: Arc<Context>, endpoint: Endpoint, config: ServerConfig) {
    let acceptor =
        Arc::new(Acceptor { context, config, slots: Mutex::default(), log: Mutex::default() });
    while let Some(incoming) = endpoint.accept().await {
        acceptor.screen(incoming);
        tokio::task::coop::consume_budget().await;
    }
}

impl Acceptor {
    fn screen(self: &Arc<Self>, incoming: Incoming) {
        let (address, proven) = (incoming.remote_address(), incoming.remote_address_validated());
        // Between `bind` and `join`, members would be taken for strangers. They will try again.
        if self.context.registry.borrow().rosters().next().is_none() {
            return incoming.ignore();
        }
        if !proven && lock(&self.slots).0.len() >= MAX_UNPROVEN {
            let _ = incoming.retry();
            return;
        }
        let source = match proven && self.context.registry.borrow().has_peer_at(address) {
            true => Source::Member(address),
            false => Source::Unknown(address.ip()),
        };
        if !lock(&self.slots).take(source) {
            return incoming.ignore();
        }
        let this = self.clone();
        self.context.tasks.detached(async move {
            let earliest_release = Instant::now() + MIN_SLOT_TIME;
            if let Ok(Err(failure)) = timeout(GREETING_TIMEOUT, this.handshake(incoming)).await
                && failure.is_refusal()
            {
                lock(&this.log).report(None, Some(&canonical(address).to_string()), &failure);
            }
            sleep_until(earliest_release).await;
            lock(&this.slots).release(source);
        });
    }

    async fn handshake(&self, incoming: Incoming) -> Result<(), Failure> {
        let registry = self.context.registry.subscribe();
        let mut config = self.config.clone();
        config.transport = connection_config(&self.context.congestion);
        let check = KeyCheck::new(move |key| registry.borrow().peers.contains_key(key));
        config.crypto = self.context.identity.server(check.clone());
        let connection = incoming
            .accept_with(Arc::new(config))?
            .await
            .map_err(|error| check.refused().map_or_else(|| error.into(), Failure::Stranger))?;
        let key = check.proven().ok_or(Failure::Closed)?;
        let handle = self.context.registry.borrow().peers.get(&key).cloned();
        handle.ok_or(Failure::Closed)?.accepted.try_send(connection).map_err(|_| Failure::Closed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_host_cannot_take_all_slots_and_many_cannot_take_a_members() {
        let mut slots = Slots::default();
        let host = |n| Source::Unknown(IpAddr::from([192, 0, 2, n]));
        let taken: Vec<_> =
            (0..5).map(|n| (0..100).filter(|_| slots.take(host(n))).count()).collect();
        assert_eq!(taken, [32, 32, 32, 32, 0]);
        let member = Source::Member(([192, 0, 2, 0], 7000).into());
        assert_eq!((0..100).filter(|_| slots.take(member)).count(), MAX_PER_MEMBER);
        slots.release(host(0));
        assert!(slots.take(host(4)));
    }
}
