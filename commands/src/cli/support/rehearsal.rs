//! A start of the real engine on a shard's data, which can sign, send and store nothing.
//!
//! So the engine itself says whether it would start, and no rule of its own is repeated here.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::{Bound, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::failure::{Attempt, Result};
use crate::config::{NodeConfig, ShardConfig};
use crate::{
    Application, Applied, AsyncSigner, BoxError, Bytes, CommittedBlock, Context, Digest, DiskStore,
    Export, Height, HostError, Incoming, Lane, Network, Node, Parts, PublicKey, Record, Roster,
    SignRequest, Signing, Snapshots, Store, store_owner,
};

const REFUSAL: &str = "a rehearsal ends with the start";

/// Starts a node with `application`, and stops it once `work` is done. It fails as a real start would.
pub fn run(
    config: &NodeConfig,
    shard: &ShardConfig,
    store: DiskStore,
    application: impl Application,
    work: impl AsyncFnOnce(&Node) -> Result,
) -> Result {
    let key = config.key_for(store_owner(&store)).public_key;
    run_under(key, config, shard, store, application, work)
}

/// Like [`run`], under a key that may have been chosen for the sake of another shard.
pub fn run_under(
    key: PublicKey,
    config: &NodeConfig,
    shard: &ShardConfig,
    store: DiskStore,
    application: impl Application,
    work: impl AsyncFnOnce(&Node) -> Result,
) -> Result {
    let parts = Parts {
        committee: shard.committee.clone(),
        signer: Arc::new(PublicOnly(key)) as Arc<dyn AsyncSigner>,
        store: Unsaved { store, appended: Mutex::default() },
        network: Offline,
        application,
        options: config.options.clone(),
        queue_space: Default::default(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.to("start the runtime")?.block_on(async {
        let failed = |error| HostError::Node { shard: shard.committee.spec().shard, error };
        let node = Node::start_async(parts).await.map_err(failed)?;
        let outcome = work(&node).await;
        // Whatever it has tried since was refused.
        _ = node.shutdown().await;
        outcome
    })
}

/// It never answers, so the node replays its chain and takes no part in it.
struct PublicOnly(PublicKey);

impl AsyncSigner for PublicOnly {
    fn public_key(&self) -> PublicKey {
        self.0
    }

    fn sign(&self, _: SignRequest) -> Signing<'_> {
        Box::pin(std::future::pending())
    }
}

struct Offline;

impl Network for Offline {
    fn send(&self, _: &PublicKey, _: Lane, _: Bytes) {}

    async fn receive(&self, _: Lane) -> Option<Incoming> {
        std::future::pending().await
    }

    fn update(&self, _: Roster) {}
}

/// Stands where the key-value store does, and goes no further.
pub struct Halted(pub (Height, Digest));

impl Application for Halted {
    fn last_applied(&self) -> (Height, Digest) {
        self.0
    }

    fn apply(&mut self, _: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        Err(REFUSAL.into())
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        Some(self)
    }
}

impl Snapshots for Halted {
    fn export(&mut self) -> Result<Export, BoxError> {
        Err(REFUSAL.into())
    }

    fn import(&mut self, _: Height, _: &mut dyn Read) -> Result<(), BoxError> {
        Err(REFUSAL.into())
    }
}

/// A store whose new records stay in memory, and from which nothing is removed.
struct Unsaved {
    store: DiskStore,
    appended: Mutex<BTreeMap<Vec<u8>, Bytes>>,
}

impl Unsaved {
    fn appended(&self) -> MutexGuard<'_, BTreeMap<Vec<u8>, Bytes>> {
        self.appended.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn appended_keys(&self, range: &RangeInclusive<&[u8]>) -> Vec<Vec<u8>> {
        let appended = self.appended();
        let from = appended.range::<[u8], _>((Bound::Included(*range.start()), Bound::Unbounded));
        from.map(|(key, _)| key.clone()).take_while(|key| &key[..] <= *range.end()).collect()
    }
}

impl Store for Unsaved {
    fn append(&self, records: &[Record]) -> Result<(), BoxError> {
        self.appended().extend(records.iter().map(|one| (one.key.clone(), one.value.clone())));
        Ok(())
    }

    fn sync(&self) -> Result<(), BoxError> {
        Ok(())
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, BoxError> {
        let appended = self.appended().get(key).cloned();
        appended.map_or_else(|| self.store.get(key), |value| Ok(Some(value)))
    }

    fn keys(&self, range: RangeInclusive<&[u8]>, limit: usize) -> Result<Vec<Vec<u8>>, BoxError> {
        let mut keys = self.appended_keys(&range);
        keys.extend(self.store.keys(range, limit)?);
        keys.sort_unstable();
        keys.dedup();
        keys.truncate(limit);
        Ok(keys)
    }

    fn last_key(&self, range: RangeInclusive<&[u8]>) -> Result<Option<Vec<u8>>, BoxError> {
        Ok(self.appended_keys(&range).pop().max(self.store.last_key(range)?))
    }

    fn put_chunk(&self, _: Height, _: u32, _: &[u8]) -> Result<(), BoxError> {
        Err(REFUSAL.into())
    }

    fn get_chunk(&self, snapshot: Height, index: u32) -> Result<Option<Bytes>, BoxError> {
        self.store.get_chunk(snapshot, index)
    }

    fn keep_snapshots(&self, _: &[Height]) -> Result<(), BoxError> {
        Ok(())
    }

    fn is_damage(&self, error: &(dyn std::error::Error + 'static)) -> bool {
        self.store.is_damage(error)
    }

    fn prune(&self, _: &dyn Fn(&[u8]) -> bool) -> Result<(), BoxError> {
        Ok(())
    }
}
