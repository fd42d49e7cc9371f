//! Between the network's frames and the replica's messages.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::message::Message;
use crate::replica::Input;
use crate::{Committee, Incoming, Lane, Members, Network, Offence, PublicKey, ValidatorIndex};

/// A network, addressed by validator index.
pub(super) struct Links<N> {
    pub network: N,
    pub committee: Committee,
    pub me: ValidatorIndex,
}

impl<N: Network> Links<N> {
    pub fn send(&self, to: Members, message: &Message) {
        let frame = message.to_frame(&self.committee);
        for peer in to.iter() {
            self.network.send(&self.committee.validator(peer).key, message.lane(), frame.clone());
        }
    }

    /// Decodes and hashes one lane's frames, until the network closes or the replica stops.
    pub async fn read(self: Arc<Self>, lane: Lane, inputs: mpsc::Sender<Input>) {
        while let Some(incoming) = self.network.receive(lane).await {
            if let Some(input) = self.translate(lane, incoming)
                && inputs.send(input).await.is_err()
            {
                return;
            }
        }
    }

    fn translate(&self, lane: Lane, incoming: Incoming) -> Option<Input> {
        let peer = |key: PublicKey| self.committee.index_of(&key).filter(|peer| *peer != self.me);
        Some(match incoming {
            Incoming::Connected(key) => Input::Connected(peer(key)?),
            Incoming::Disconnected(key) => Input::Disconnected(peer(key)?),
            Incoming::Malformed(key) => Input::Offence(peer(key)?, Offence::Malformed),
            Incoming::Frame(key, frame) => {
                let from = peer(key)?;
                match Message::from_frame(&self.committee, lane, &frame) {
                    Ok(message) => Input::Message(from, message?),
                    Err(offence) => Input::Offence(from, offence),
                }
            }
        })
    }
}
