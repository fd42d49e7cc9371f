//! Keeps one connection to a signer, and makes a new one when it is needed.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::select_ok;
use quinn::{ClientConfig, Connection, Endpoint};
use rota_engine::PublicKey;
use tokio::time::{Instant, sleep_until};

use crate::peers::resolve::Resolver;
use crate::quic::certificate::Role;
use crate::quic::tls::Identity;
use crate::signer::protocol::{check, connection_config};
use crate::wire::failure::Failure;

/// The least time between the starts of two dials.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Dialler {
    address: BTreeSet<String>,
    signer: PublicKey,
    identity: Identity,
    resolver: Resolver,
    connection: Option<Connection>,
    next_dial: Instant,
}

impl Dialler {
    pub fn new(address: String, signer: PublicKey, identity: Identity) -> Self {
        let resolver = Resolver::new((Ipv6Addr::UNSPECIFIED, 0).into());
        let (address, next_dial) = ([address].into(), Instant::now());
        Self { address, signer, identity, resolver, connection: None, next_dial }
    }

    /// Cancel-safe.
    pub async fn connection(&mut self) -> Result<Connection, Failure> {
        if let Some(open) = self.connection.clone().filter(|it| it.close_reason().is_none()) {
            return Ok(open);
        }
        sleep_until(self.next_dial).await;
        self.next_dial = Instant::now() + PAUSE;
        let (targets, failure) = self.resolver.resolve(&self.address).await;
        if targets.is_empty() {
            return Err(failure.unwrap_or(Failure::Silent));
        }
        let attempts = targets
            .into_iter()
            .map(|target| Box::pin(connect(&self.identity, self.signer, target)));
        let connection = select_ok(attempts).await?.0;
        Ok(self.connection.insert(connection).clone())
    }
}

async fn connect(
    identity: &Identity,
    signer: PublicKey,
    target: SocketAddr,
) -> Result<Connection, Failure> {
    let local: IpAddr = match target.ip() {
        IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_loopback() => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let unusable = |error| Failure::Unresolved(target.to_string(), error);
    // The port stays open for as long as the connection does.
    let endpoint = Endpoint::client((local, 0).into()).map_err(unusable)?;
    let check = check(Role::Signer, move |key| *key == signer);
    let mut config = ClientConfig::new(identity.client(check.clone()));
    config.transport_config(connection_config(Role::SignerClient));
    let connecting = endpoint.connect_with(config, target, "rota");
    let outcome = connecting.map_err(|error| unusable(std::io::Error::other(error)))?.await;
    outcome.map_err(|error| check.refused().map_or_else(|| error.into(), Failure::WrongKey))
}
