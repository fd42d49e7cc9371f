//! A submission's way from a handle to the replica, and its receipt's way back.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::Node;
use super::event_loop::{Request, Submitter};
use super::metrics::InQueue;
use super::queue_space::Reservation;
use crate::api::{NodeError, Receipt, SubmitError, TransactionStatus};
use crate::io::Screened;
use crate::primitives::{Digest, Transactions};

/// The receipt of a submission that a node has accepted, once it is awaited.
///
/// Dropping it gives up the receipt and nothing else: the transactions are still ordered.
#[derive(Debug)]
pub struct Ticket(oneshot::Receiver<Result<Receipt, SubmitError>>);

impl Future for Ticket {
    type Output = Result<Receipt, SubmitError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0)
            .poll(context)
            .map(|answer| answer.unwrap_or(Err(SubmitError::Stopped)))
    }
}

/// Someone who waits for an answer of the replica's.
pub(super) struct Waiting {
    pub submitter: Submitter,
    /// It is dropped unused if the submission is refused.
    pub accepted: Option<oneshot::Sender<()>>,
    pub reservation: Option<Reservation>,
    pub in_queue: Option<InQueue>,
}

/// Their queue has no bound of its own, since each holds a reservation.
pub(super) type Submission = (Screened, Waiting);

impl Node {
    /// Orders `transactions`, one after the other, and waits until this node has applied them all. A
    /// follower forwards them to a validator. Under a [`Policy`](crate::Policy) each goes its own way.
    ///
    /// Nothing happens until the future is first polled. From then on, dropping it does not withdraw them.
    ///
    /// # Errors
    /// Each [`SubmitError`] says whether anything was ordered.
    pub async fn submit(&self, transactions: Transactions) -> Result<Receipt, SubmitError> {
        self.send(transactions, None)?.await
    }

    /// As [`submit`](Self::submit), but waits only until the transactions are accepted, and gives a
    /// [`Ticket`] for the receipt. They may still be lost if the node stops.
    ///
    /// The call itself runs the gate and takes the submission's place in line, so submissions are
    /// accepted in the order of the calls, whenever their futures are polled. Dropping the future does
    /// not withdraw them: it only hides whether they were accepted.
    ///
    /// # Errors
    /// Each [`SubmitError`] says whether anything was ordered.
    pub fn enqueue(
        &self,
        transactions: Transactions,
    ) -> impl Future<Output = Result<Ticket, SubmitError>> + Send + use<> {
        let (accepted, acceptance) = oneshot::channel();
        let sent = self.send(transactions, Some(accepted));
        async move {
            let ticket = sent?;
            match acceptance.await {
                Ok(()) => Ok(ticket),
                Err(_) => Err(ticket.await.expect_err("acceptance comes before a receipt")),
            }
        }
    }

    /// What this node knows of the transaction with the [id](crate::Policy::id) `id`, wherever that was
    /// submitted. It keeps an outcome for 10 minutes, in 64 MiB of memory at most, and after a restart
    /// has those of the blocks that it has applied since. Without a policy it knows none.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn transaction_status(&self, id: Digest) -> Result<TransactionStatus, NodeError> {
        self.ask(|reply| Request::Transaction(id, reply)).await
    }

    fn send(
        &self,
        transactions: Transactions,
        accepted: Option<oneshot::Sender<()>>,
    ) -> Result<Ticket, SubmitError> {
        let (bytes, size) = (self.screen.weight(&transactions), transactions.packed().len());
        let screened = self.screen.screen(transactions)?;
        let reservation = Some(self.share.reserve(bytes).ok_or(SubmitError::QueueFull)?);
        let (submitter, answer) = oneshot::channel();
        let in_queue = Some(InQueue::new(&self.meters, size));
        let waiting = Waiting { submitter, accepted, reservation, in_queue };
        self.submissions.send((screened, waiting)).map_err(|_| SubmitError::Stopped)?;
        Ok(Ticket(answer))
    }
}
