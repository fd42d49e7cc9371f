//! The application's gate and policy, with a way past them for the layer's own transactions.

use std::sync::Arc;

use super::feed::Feed;
use super::state::Stage;
use crate::shards::model::limits::RESERVED_KIND;
use crate::{Committee, Digest, Gate, Policy, Priority, Transaction};

tokio::task_local! {
    /// Set while the relay submits. It keeps clients' imitations off the chain.
    pub static RELAYING: ();
}

/// The reply to each of the layer's transactions. Under a policy it is not final, since one that came
/// too soon is submitted again with the same bytes.
pub const RELAYED: &[u8] = b"mail between shards";

const AWAITING: &str = "the shard has yet to get its first state";
const CLOSED: &str = "the shard has closed into shard ";

/// Why a shard at `stage` takes no transactions.
pub fn refusal(stage: Stage) -> Option<String> {
    match stage {
        Stage::Awaiting => Some(AWAITING.into()),
        Stage::Closed { heir, .. } => Some(format!("{CLOSED}{heir}")),
        Stage::Open | Stage::Offering { .. } => None,
    }
}

fn check_open(feed: &Feed) -> Result<(), String> {
    refusal(feed.outlook().stage).map_or(Ok(()), Err)
}

fn check_relaying() -> Result<(), String> {
    let reason = |_| format!("kind {RESERVED_KIND} is reserved for mail between shards");
    RELAYING.try_with(|()| ()).map_err(reason)
}

pub fn gate(inner: Option<Gate>, feed: Feed) -> Gate {
    Arc::new(move |transaction| {
        if transaction.kind == RESERVED_KIND {
            return check_relaying();
        }
        check_open(&feed)?;
        inner.as_ref().map_or(Ok(()), |gate| gate(transaction))
    })
}

pub fn policy(inner: Arc<dyn Policy>, feed: Feed) -> Arc<dyn Policy> {
    Arc::new(MailFirst { inner, feed })
}

/// A queue evicts only for a higher rank, and serves the oldest among equals. So the layer's have the
/// highest rank to themselves.
struct MailFirst {
    inner: Arc<dyn Policy>,
    feed: Feed,
}

impl Policy for MailFirst {
    fn check(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
        if transaction.kind != RESERVED_KIND {
            return self.inner.check(transaction).and_then(below_mail);
        }
        // Any other validator's gate would refuse it.
        check_relaying().map(|()| Priority::new(u64::MAX).local())
    }

    fn recheck(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
        if transaction.kind == RESERVED_KIND {
            return Ok(Priority::new(u64::MAX));
        }
        check_open(&self.feed)?;
        self.inner.recheck(transaction).and_then(below_mail)
    }

    fn id(&self, transaction: Transaction<'_>) -> Digest {
        match transaction.kind {
            RESERVED_KIND => Digest::of("rota shards arrival", &transaction.bytes),
            _ => self.inner.id(transaction),
        }
    }

    fn cost(&self, transaction: Transaction<'_>) -> u64 {
        if transaction.kind == RESERVED_KIND { 0 } else { self.inner.cost(transaction) }
    }

    fn max_block_cost(&self, committee: &Committee) -> u64 {
        self.inner.max_block_cost(committee)
    }

    /// A transaction that the layer has turned away can still succeed, here or at the heir.
    fn is_final(&self, reply: &[u8]) -> bool {
        let is_own = reply == RELAYED
            || reply == AWAITING.as_bytes()
            || reply.starts_with(CLOSED.as_bytes());
        !is_own && self.inner.is_final(reply)
    }
}

fn below_mail(priority: Priority) -> Result<Priority, String> {
    if priority.rank() == u64::MAX {
        return Err("the highest rank is reserved for mail between shards".into());
    }
    Ok(priority)
}
