//! The thread that holds the record. No signature is made before the record of it is synced.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{io, iter, thread};

use tokio::sync::oneshot;
use tracing::warn;

use super::error::SignerError;
use super::file::RecordFile;
use super::record::{Record, Refusal};
use crate::{
    AsyncSigner, PublicKey, SecretKey, SignError, SignRequest, Signature, Signer, Signing,
    Timestamp,
};

/// Also the most that share one sync.
const MAX_WAITING: usize = 1024;
/// The least time between two lines about refusals.
const LOG_GAP: Duration = Duration::from_secs(1);

type Job = (SignRequest, oneshot::Sender<Result<Signature, SignError>>);

pub struct Keeper {
    key: PublicKey,
    jobs: SyncSender<Job>,
}

impl Keeper {
    /// The future gives the cause if a write fails. Nothing is signed after that.
    pub fn start(
        key: SecretKey,
        record: Record,
        file: RecordFile,
    ) -> io::Result<(Self, impl Future<Output = SignerError>)> {
        let ((jobs, waiting), (failed, failure)) = (sync_channel(MAX_WAITING), oneshot::channel());
        let keeper = Self { key: key.public_key(), jobs };
        thread::Builder::new().name("rota-record".into()).spawn(move || {
            if let Err(error) = work(&key, record, &file, &waiting) {
                let _ = failed.send(error);
            }
        })?;
        Ok((keeper, async { failure.await.unwrap_or(SignerError::Panicked) }))
    }
}

impl AsyncSigner for Keeper {
    fn public_key(&self) -> PublicKey {
        self.key
    }

    fn sign(&self, request: SignRequest) -> Signing<'_> {
        let (answer, outcome) = oneshot::channel();
        // A job that is not done is dropped, and its channel with it.
        let _ = self.jobs.try_send((request, answer));
        let lost = |_| SignError::Unavailable("its disk is too slow, or has failed".into());
        Box::pin(async move { outcome.await.map_err(lost)? })
    }
}

fn work(
    key: &SecretKey,
    mut record: Record,
    file: &RecordFile,
    waiting: &Receiver<Job>,
) -> Result<(), SignerError> {
    let mut log = RefusalLog::default();
    for first in waiting {
        let now = Timestamp(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64);
        let jobs = iter::once(first).chain(waiting.try_iter()).take(MAX_WAITING);
        let judged: Vec<_> = jobs.map(|job| (record.admit(&job.0, now), job)).collect();
        if judged.iter().any(|(verdict, _)| *verdict == Ok(true)) {
            file.write(&record)?;
        }
        for (verdict, (request, answer)) in judged {
            let _ = answer.send(match verdict {
                Ok(_) => key
                    .sign(&request.message())
                    .map_err(|it| SignError::Unavailable(it.to_string())),
                Err(refusal) => {
                    log.report(&request, &refusal);
                    Err(SignError::Refused(refusal.to_string()))
                }
            });
        }
    }
    Ok(())
}

#[derive(Default)]
struct RefusalLog {
    last: Option<Instant>,
    left_out: u64,
}

impl RefusalLog {
    fn report(&mut self, request: &SignRequest, refusal: &Refusal) {
        if self.last.is_some_and(|last| last.elapsed() < LOG_GAP) {
            self.left_out += 1;
            return;
        }
        self.last = Some(Instant::now());
        // A network's name comes from the client, and may be long.
        let request = format!("{:.400}", format!("{request:?}"));
        let (reason, repeats) = (refusal.to_string(), std::mem::take(&mut self.left_out));
        warn!(event = "signature_refused", request, reason, repeats);
    }
}
