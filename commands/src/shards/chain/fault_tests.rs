//! The simulator's check of the mail, against a layer that is made to break its promise.

use std::time::Duration;

use super::{Changes, Mail, ShardApplication, ShardContext};
use crate::shards::sim::Network;
use crate::sim::Setup;
use crate::{BoxError, Bytes, Digest, Height, Shard, Transaction, Transactions};

/// Passes transactions on to shard 1. It makes the layer forget the first batch that it has applied.
struct Forgetful(bool);

impl ShardApplication for Forgetful {
    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        context.send(Shard(1), transaction.bytes)?;
        Ok(None)
    }

    fn receive(&mut self, _: Mail<'_>, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        if std::mem::take(&mut self.0) {
            context.state.channel(Shard(0)).received = 0;
        }
        Ok(())
    }

    fn commit(&mut self, _: Height, _: Changes) -> Result<Digest, BoxError> {
        Ok(Digest::default())
    }
}

#[test]
fn a_run_fails_if_the_layer_applies_mail_twice() {
    let run = |forgets| {
        let mut network = Network::new(Setup::equal(1), 2, move |_| Forgetful(forgets))?;
        network.submit(Shard(0), 0, Transactions::new([&b"once"[..]]).unwrap());
        network.settle(Duration::from_secs(60))
    };
    assert_eq!(run(false), Ok(()));
    let failure = run(true).unwrap_err().to_string();
    assert!(failure.contains("mail from shard 0 to 1 arrived twice"), "{failure}");
}
