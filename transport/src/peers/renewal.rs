//! Replaces this node's session key long before it expires.

use std::sync::Arc;
use std::time::Duration;

use rota_engine::{AsyncSigner, Timestamp};
use tokio::time::{Instant, sleep, timeout};

use crate::quic::certificate::SessionKey;
use crate::quic::tls::Identity;
use crate::state::context::Context;
use crate::util::lock;
use crate::util::throttle::Throttle;

const HOUR_MILLIS: u64 = 3_600_000;
/// How long a stolen key is good for. An outage of the signer or a difference between clocks that
/// is an hour shorter costs no link.
const LIFETIME_MILLIS: u64 = 24 * HOUR_MILLIS;
/// The clock may be set at any time, so it is read again and again. An answer may take as long.
const PERIOD: Duration = Duration::from_secs(10);

/// When a key that is made `now` expires.
pub(crate) fn expiry(now: Timestamp) -> Timestamp {
    Timestamp(now.0.saturating_add(LIFETIME_MILLIS))
}

pub(crate) async fn run(context: Arc<Context>, signer: Arc<dyn AsyncSigner>) {
    let mut log = Throttle::default();
    loop {
        sleep(PERIOD).await;
        let (now, expires) = ((context.clock)(), context.identity().session.certificate.expires);
        if expiry(now).0.abs_diff(expires.0) < HOUR_MILLIS {
            continue;
        }
        let answer = timeout(PERIOD, SessionKey::request(&*signer, expiry(now))).await;
        match answer.unwrap_or_else(|_| Err("the signer does not answer".into())) {
            Ok(key) => *lock(&context.identity) = Identity::new(key),
            Err(cause) => {
                let Some(repeats) = log.pass(Instant::now()) else { continue };
                let (reason, expires_in_s) =
                    (cause.to_string(), expires.0.saturating_sub(now.0) / 1000);
                tracing::warn!(event = "session_key_not_renewed", reason, expires_in_s, repeats);
            }
        }
    }
}
