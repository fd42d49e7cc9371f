//! Between the network's frames and the replica's messages.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::api::{Incoming, Lane, Network, Offence};
use crate::io::{Input, Message};
use crate::primitives::{Epoch, PublicKey};

pub(super) fn send(network: &impl Network, to: &[PublicKey], epoch: Epoch, message: &Message) {
    let frame = message.to_frame(epoch);
    to.iter().for_each(|peer| network.send(peer, message.lane(), frame.clone()));
}

/// Decodes and hashes one lane's frames, until the network closes or the replica stops.
pub(super) async fn read(network: Arc<impl Network>, lane: Lane, inputs: mpsc::Sender<Input>) {
    while let Some(incoming) = network.receive(lane).await {
        let input = match incoming {
            Incoming::Connected(peer) => Input::Connected(peer),
            Incoming::Disconnected(peer) => Input::Disconnected(peer),
            Incoming::Malformed(peer) => Input::Offence(peer, Offence::Malformed),
            Incoming::Frame(peer, frame) => match Message::from_frame(lane, &frame) {
                Ok((epoch, message)) => Input::Message(peer, epoch, message),
                Err(offence) => Input::Offence(peer, offence),
            },
        };
        if inputs.send(input).await.is_err() {
            return;
        }
    }
}
