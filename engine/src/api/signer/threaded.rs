//! Runs a [`Signer`] that may block.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::{io, thread};

use tokio::sync::oneshot;

use super::{AsyncSigner, SignError, SignRequest, Signing};
use crate::primitives::{PublicKey, Signature, Signer};

const MAX_WAITING: usize = 1024;

type Job = (SignRequest, oneshot::Sender<Result<Signature, SignError>>);

/// Makes an [`AsyncSigner`] of a [`Signer`], which it calls on a thread of its own, in the order of
/// the requests. One that hangs holds up neither the runtime nor its shutdown.
///
/// It keeps no record and refuses nothing. An error, a panic, and a request that finds 1,024 others
/// waiting are all [`SignError::Unavailable`].
#[derive(Debug)]
pub struct ThreadedSigner {
    key: PublicKey,
    jobs: SyncSender<Job>,
}

impl ThreadedSigner {
    /// Starts the thread, which ends when this is dropped.
    ///
    /// # Errors
    /// If the system gives no thread.
    pub fn new(signer: Arc<dyn Signer>) -> io::Result<Self> {
        let (key, (jobs, waiting)) = (signer.public_key(), sync_channel::<Job>(MAX_WAITING));
        thread::Builder::new().name("rota-signer".into()).spawn(move || {
            for (request, answer) in waiting.iter().filter(|(_, answer)| !answer.is_closed()) {
                let outcome = catch_unwind(AssertUnwindSafe(|| signer.sign(&request.message())));
                let outcome = outcome.unwrap_or_else(|_| Err("it panicked".into()));
                let _ = answer.send(outcome.map_err(unavailable));
            }
        })?;
        Ok(Self { key, jobs })
    }
}

impl AsyncSigner for ThreadedSigner {
    fn public_key(&self) -> PublicKey {
        self.key
    }

    fn sign(&self, request: SignRequest) -> Signing<'_> {
        let (answer, outcome) = oneshot::channel();
        // A job that finds no room is dropped, and its channel with it.
        let _ = self.jobs.try_send((request, answer));
        Box::pin(async { outcome.await.map_err(|_| unavailable("too many requests wait for it"))? })
    }
}

fn unavailable(cause: impl ToString) -> SignError {
    SignError::Unavailable(cause.to_string())
}
