//! Between the network's frames and the replica's messages.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::api::{Incoming, Lane, Network, Offence};
use crate::io::{Input, Message};
use crate::primitives::{Epoch, PublicKey};

/// What one step takes from a lane: this many messages, and this many bytes or one frame.
pub(super) const QUEUED: usize = 64;
pub(super) const QUEUED_BYTES: usize = 2 << 20;

/// A message holds its room in the queue until it is taken.
pub(super) type Queued = (Input, OwnedSemaphorePermit);

pub(super) fn send(network: &impl Network, to: &[PublicKey], epoch: Epoch, message: &Message) {
    let frame = message.to_frame(epoch);
    to.iter().for_each(|peer| network.send(peer, message.lane(), frame.clone()));
}

/// Decodes and hashes a bulk lane's frames, until the network closes or the replica stops.
pub(super) async fn read(network: Arc<impl Network>, lane: Lane, inputs: mpsc::Sender<Queued>) {
    let room = Arc::new(Semaphore::new(QUEUED_BYTES));
    while let Some(incoming) = network.receive(lane).await {
        let bytes = bytes_of(&incoming);
        let taken = room.clone().acquire_many_owned(bytes.min(QUEUED_BYTES) as u32);
        let taken = taken.await.expect("it is never closed");
        if inputs.send((decode(lane, incoming), taken)).await.is_err() {
            return;
        }
    }
}

pub(super) fn bytes_of(incoming: &Incoming) -> usize {
    if let Incoming::Frame(_, frame) = incoming { frame.len() } else { 0 }
}

pub(super) fn decode(lane: Lane, incoming: Incoming) -> Input {
    match incoming {
        Incoming::Connected(peer) => Input::Connected(peer),
        Incoming::Disconnected(peer) => Input::Disconnected(peer),
        Incoming::Malformed(peer) => Input::Offence(peer, Offence::Malformed),
        Incoming::Frame(peer, frame) => match Message::from_frame(lane, &frame) {
            Ok((epoch, message)) => Input::Message(peer, epoch, message),
            Err(offence) => Input::Offence(peer, offence),
        },
    }
}
