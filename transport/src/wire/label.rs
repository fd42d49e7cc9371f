//! The start of a stream of frames.

use borsh::{BorshDeserialize, BorshSerialize};
use quinn::RecvStream;
use rota_engine::Shard;

/// The serials are those of the two sides' offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Label {
    pub shard: Shard,
    /// A place in `Lane::ALL`, or 255 for messages.
    pub lane: u8,
    pub sender_serial: u64,
    pub receiver_serial: u64,
}

impl Label {
    /// The application's messages belong to the link, and to no shard.
    pub const MESSAGES: Self =
        Self { shard: Shard(0), lane: u8::MAX, sender_serial: 0, receiver_serial: 0 };

    pub async fn read(stream: &mut RecvStream) -> Option<Self> {
        let mut bytes = [0; 4 + 1 + 8 + 8];
        stream.read_exact(&mut bytes).await.ok()?;
        borsh::from_slice(&bytes).ok()
    }
}
