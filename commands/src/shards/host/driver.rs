//! The task that runs one shard's relay.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::letter::Letter;
use crate::shards::chain::{Feed, RELAYING};
use crate::shards::model::limits::{RESERVED_KIND, WINDOW_BYTES};
use crate::shards::model::sign;
use crate::shards::relay::{Note, Output, Relay, Wanted};
use crate::{
    BoxError, Committee, Digest, Messenger, Node, Options, PublicKey, Shard, Signature, Signer,
    SubmitError, Transaction, Transactions,
};

/// What may wait for the chain from one shard, so that none crowds out the others. Each transaction
/// counts as at least a 512th of it.
const SUBMITTED_BYTES: usize = 2 * WINDOW_BYTES;
/// How often, and how soon, a submission that finds the queue full is tried again.
const TRIES: u32 = 200;
const PAUSE: Duration = Duration::from_millis(5);
/// The most proofs that are being read.
const PROOFS: usize = 4096;
/// The most requests that wait for the signer.
const SIGNATURES: usize = 64;

pub type Incoming = ((Shard, PublicKey), Note);

pub struct Driver {
    pub node: Node,
    pub feed: Feed,
    pub changed: Arc<Notify>,
    pub notes: mpsc::Receiver<Incoming>,
    pub messenger: Messenger,
    pub signer: Arc<dyn Signer>,
    pub options: Options,
    /// Whether the relay has nothing more to get across.
    pub is_idle: Arc<AtomicBool>,
}

impl Driver {
    /// Runs until the node stops.
    pub async fn run(mut self) {
        let start = Instant::now();
        let mut relay =
            Relay::new(self.signer.public_key(), self.options, self.feed.all(), Duration::ZERO);
        let (mut submissions, mut proofs) = (JoinSet::new(), JoinSet::new());
        let (mut signatures, mut has_failed) = (JoinSet::new(), false);
        let (mut room, node) = (BTreeMap::new(), &self.node);
        let mut stopped = std::pin::pin!(node.stopped());
        loop {
            for output in relay.outputs() {
                match output {
                    Output::Send { from, to, key, note } => {
                        Letter::Note { from, to, note }.send(&self.messenger, &key);
                    }
                    Output::Submit(from, bytes) => {
                        let new = || Arc::new(Semaphore::new(SUBMITTED_BYTES));
                        let room: &mut Arc<Semaphore> = room.entry(from).or_insert_with(new);
                        let size = bytes.len().max(SUBMITTED_BYTES / 512) as u32;
                        if let Ok(permit) = room.clone().try_acquire_many_owned(size) {
                            let submitted = RELAYING.scope((), submit(node.clone(), bytes));
                            submissions.spawn(async move { drop((submitted.await, permit)) });
                        }
                    }
                    Output::Prove(wanted @ Wanted { height, epoch, .. })
                        if proofs.len() < PROOFS =>
                    {
                        let node = node.clone();
                        proofs.spawn(async move { (wanted, node.proof(height, epoch).await) });
                    }
                    Output::Prove(_) => {}
                    Output::Sign(own, root) if signatures.len() < SIGNATURES => {
                        let signature = signature(self.signer.clone(), own.clone(), root);
                        signatures.spawn(async move { (own, root, signature.await) });
                    }
                    Output::Sign(own, root) => relay.on_signature(&own, root, None),
                }
            }
            tokio::select! {
                () = self.changed.notified() => relay.on_update(start.elapsed(), self.feed.take()),
                Some((from, note)) = self.notes.recv() => relay.on_note(start.elapsed(), from, note),
                () = sleep_until(start + relay.next_wake()) => {
                    relay.on_time(start.elapsed());
                    self.is_idle.store(relay.is_idle(), Relaxed);
                }
                Some(done) = proofs.join_next() => {
                    if let Ok((wanted, Ok(Some(proof)))) = done {
                        relay.on_proof(wanted, &proof);
                    }
                }
                Some(Ok((own, root, signature))) = signatures.join_next() => {
                    let is_first = !std::mem::replace(&mut has_failed, signature.is_err());
                    if let Err(error) = &signature && is_first {
                        let shard = own.spec().shard;
                        tracing::warn!(event = "shard_mail_unsigned", %shard, %error, "signing failed");
                    }
                    relay.on_signature(&own, root, signature.ok());
                }
                Some(_) = submissions.join_next() => {}
                _ = &mut stopped => return,
            }
        }
    }
}

/// The layer's only use of the key. A signer may block.
async fn signature(
    signer: Arc<dyn Signer>,
    own: Committee,
    root: Digest,
) -> Result<Signature, BoxError> {
    tokio::task::spawn_blocking(move || sign(&*signer, &own, root)).await?
}

/// Any other failure is left to the sender, which tries again until it is acknowledged.
async fn submit(node: Node, bytes: Vec<u8>) {
    let Ok(transactions) = Transactions::new([Transaction { kind: RESERVED_KIND, bytes: &bytes }])
    else {
        return;
    };
    for _ in 0..TRIES {
        if node.submit(transactions.clone()).await != Err(SubmitError::QueueFull) {
            return;
        }
        sleep(PAUSE).await;
    }
}
