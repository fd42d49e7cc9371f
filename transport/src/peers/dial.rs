//! One attempt to reach a peer.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use quinn::{ClientConfig, Connecting, Connection};
use rota_engine::PublicKey;
use tokio::time::timeout;

use crate::peers::resolve::Resolver;
use crate::quic::certificate::Role;
use crate::quic::endpoint::connection_config;
use crate::quic::tls::KeyCheck;
use crate::state::context::Context;
use crate::state::peer_handle::PeerHandle;
use crate::util::lock;
use crate::wire::failure::{Failure, GOODBYE};

/// QUIC doubles the gap between its tries. Up to here the gaps stay under a second.
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

/// Resolves `addresses` afresh, dials all that they give at once, and keeps the first to answer.
pub(crate) async fn dial(
    context: &Context,
    peer: PublicKey,
    handle: &PeerHandle,
    addresses: &BTreeSet<String>,
    resolver: &mut Resolver,
) -> Result<Connection, Failure> {
    let (targets, failure) = resolver.resolve(addresses).await;
    *lock(&handle.resolved) = targets.iter().copied().collect();
    first_to_answer(context, peer, targets, failure.unwrap_or(Failure::Silent)).await
}

async fn first_to_answer(
    context: &Context,
    peer: PublicKey,
    targets: BTreeSet<SocketAddr>,
    mut failure: Failure,
) -> Result<Connection, Failure> {
    let mut attempts = Vec::new();
    for target in targets {
        match connect(context, peer, target) {
            Ok(attempt) => attempts.push(attempt),
            Err(cause) => failure = cause,
        }
    }
    let first = poll_fn(|cx| {
        let mut winner = None;
        attempts.retain_mut(|(connecting, check)| {
            match Pin::new(connecting).poll(cx) {
                Poll::Pending => return true,
                Poll::Ready(Ok(connection)) => winner = Some(connection),
                Poll::Ready(Err(error)) => {
                    failure = check.refused().map_or_else(|| error.into(), Failure::WrongKey);
                }
            }
            false
        });
        if winner.is_some() || attempts.is_empty() { Poll::Ready(winner) } else { Poll::Pending }
    });
    timeout(DIAL_TIMEOUT * context.leisure(), first).await.ok().flatten().ok_or(failure)
}

/// Whether `peer` proves its key at `address`. The connection is closed before any hello, so the peer
/// does not take it for a link.
pub(crate) async fn probe(context: &Context, peer: PublicKey, address: &str) -> bool {
    let (addresses, mut resolver) =
        ([address.to_owned()].into(), Resolver::new(context.local_addr));
    let (targets, _) = resolver.resolve(&addresses).await;
    let answer = first_to_answer(context, peer, targets, Failure::Silent).await;
    answer.map(|connection| connection.close(GOODBYE, &[])).is_ok()
}

fn connect(
    context: &Context,
    peer: PublicKey,
    target: SocketAddr,
) -> Result<(Connecting, Arc<KeyCheck>), Failure> {
    let check = KeyCheck::new(Role::Peer, (context.clock)(), move |key| *key == peer);
    let mut config = ClientConfig::new(context.identity().client(check.clone()));
    config.transport_config(connection_config(&context.congestion, context.leisure()));
    let endpoint = lock(&context.endpoint).clone().ok_or(Failure::Closed)?;
    // TLS wants a server name, which is neither sent nor checked.
    match endpoint.connect_with(config, target, "rota") {
        Ok(connecting) => Ok((connecting, check)),
        Err(quinn::ConnectError::EndpointStopping) => Err(Failure::Closed),
        Err(error) => Err(Failure::Unresolved(target.to_string(), std::io::Error::other(error))),
    }
}
