//! Opening the port under a key, wherever that is.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tracing::warn;

use crate::cli::support::failure::Result;
use crate::config::KeyConfig;
use crate::{Host, HostError, RemoteSigner, SignError, TransportError};

/// The least time between two attempts to reach a signer.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Waits for a signer that is down, since no peer can be met before it has certified a session key.
pub async fn bind(listen: SocketAddr, key: &KeyConfig) -> Result<Host> {
    let Some(address) = &key.signer else {
        return Ok(Host::bind(listen, Arc::new(key.secret.clone()))?);
    };
    let signer = RemoteSigner::new(address, key.public_key, &key.secret);
    let (signer, mut next_log) = (Arc::new(signer.map_err(HostError::from)?), Instant::now());
    loop {
        let started = Instant::now();
        match Host::bind_async(listen, signer.clone()).await {
            Err(HostError::Transport(TransportError::Signer(cause)))
                if matches!(cause.downcast_ref(), Some(SignError::Unavailable(_))) =>
            {
                if started >= next_log {
                    next_log = started + LOG_INTERVAL;
                    warn!(
                        event = "awaiting_signer",
                        "the node starts once its signer answers: {cause}"
                    );
                }
            }
            outcome => return Ok(outcome?),
        }
        sleep_until(started + RETRY_INTERVAL).await;
    }
}
