//! The task that runs one shard's relay.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::letter::Letter;
use super::submitter::Submitter;
use crate::shards::chain::Feed;
use crate::shards::relay::{Note, Output, Relay, Wanted};
use crate::{
    AsyncSigner, BoxError, Committee, Digest, Messenger, Node, Options, PublicKey, Scope, Shard,
    SignRequest, Signature,
};

/// The most proofs that are being read.
const PROOFS: usize = 4096;
/// The most requests that wait for the signer, and how long each does.
const SIGNATURES: usize = 64;
const SIGNING: Duration = Duration::from_secs(5);

pub type Incoming = ((Shard, PublicKey), Note);

pub struct Driver {
    pub node: Node,
    pub feed: Feed,
    pub changed: Arc<Notify>,
    pub notes: mpsc::Receiver<Incoming>,
    pub messenger: Messenger,
    pub signer: Arc<dyn AsyncSigner>,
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
        let (mut submitter, mut proofs) = (Submitter::new(self.node.clone()), JoinSet::new());
        let (mut signatures, mut has_failed) = (JoinSet::new(), false);
        let node = &self.node;
        let mut stopped = std::pin::pin!(node.stopped());
        loop {
            for output in relay.outputs() {
                match output {
                    Output::Send { from, to, key, note } => {
                        Letter::Note { from, to, note }.send(&self.messenger, &key);
                    }
                    Output::Submit(from, bytes) => {
                        if relay.index().is_some() {
                            let outlook = self.feed.outlook();
                            submitter.submit(&outlook.directory, from, bytes);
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
                        let shard = own.spec().shard.0;
                        tracing::warn!(event = "shard_mail_unsigned", shard, %error, "signing failed");
                    }
                    relay.on_signature(&own, root, signature.ok());
                }
                Some(()) = submitter.reap() => {}
                _ = &mut stopped => return,
            }
        }
    }
}

/// The layer's only use of the key.
async fn signature(
    signer: Arc<dyn AsyncSigner>,
    own: Committee,
    root: Digest,
) -> Result<Signature, BoxError> {
    Ok(timeout(SIGNING, signer.sign(SignRequest::Mail(Scope::of(&own), root))).await??)
}
