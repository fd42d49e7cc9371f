//! What a node tells a peer about itself, at the start and whenever it changes.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use quinn::RecvStream;
use rota_engine::{Committee, Digest, Epoch, Shard};
use tokio::io::AsyncReadExt;

use crate::queues::limits::MAX_SHARDS;
use crate::quic::certificate::encode;
use crate::wire::failure::Failure;
use crate::wire::lease::Renewal;
use crate::wire::open::Open;
use crate::wire::terms::Terms;
use crate::wire::version::Versions;

/// The most committees that one hello describes. Each takes up to 11 KiB.
const MAX_TERMS: usize = 16;
const MAX_HELLO_BYTES: u32 = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Hello {
    /// Random, and new after a restart: it tells a restarted peer from one that dialled twice.
    pub instance: u64,
    pub offers: BTreeMap<Shard, Open<Offer>>,
    /// The sender's newest session key.
    pub renewal: Option<Renewal>,
}

/// One committee that the sender serves.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Offer {
    pub epoch: Epoch,
    pub id: Digest,
    /// Changes when the sender admits the receiver anew, and so needs new streams.
    pub serial: u64,
    /// Whether the sender will exchange this shard's frames with the receiver.
    pub admits: bool,
    /// Given once the receiver's hello has shown a conflict.
    pub terms: Option<Open<Terms>>,
}

impl Offer {
    /// Another epoch is no conflict: the one that is behind has to catch up from the other.
    pub fn conflicts_with(&self, ours: &Committee) -> bool {
        self.epoch == ours.spec().epoch && self.id != ours.id()
    }
}

impl Hello {
    /// The hello for a peer whose own last hello was `theirs`. Each committee comes with the
    /// serial under which the peer is admitted to its shard, if it is.
    pub fn new<'a>(
        instance: u64,
        committees: impl Iterator<Item = (&'a Committee, Option<u64>)>,
        theirs: Option<&Self>,
    ) -> Self {
        let mut conflicts = 0;
        let offers = committees.map(|(committee, serial)| {
            let shard = committee.spec().shard;
            let their_offer = theirs.and_then(|hello| hello.offers.get(&shard));
            let conflict = their_offer.is_some_and(|Open(offer)| offer.conflicts_with(committee));
            conflicts += usize::from(conflict);
            let offer = Offer {
                epoch: committee.spec().epoch,
                id: committee.id(),
                serial: serial.unwrap_or(0),
                admits: serial.is_some(),
                terms: (conflict && conflicts <= MAX_TERMS).then(|| Open(Terms::of(committee))),
            };
            (shard, Open(offer))
        });
        Self { instance, offers: offers.collect(), renewal: None }
    }

    /// The versions come first, so that any release can refuse any other by name.
    pub fn encode(&self) -> Vec<u8> {
        encode(&(Versions::OURS, Open(self)))
    }

    /// The next hello, and the highest wire version that both sides speak.
    pub async fn read(stream: &mut RecvStream) -> Result<(Self, u16), Failure> {
        let lowest = stream.read_u16_le().await.map_err(broken)?;
        let theirs = Versions { lowest, highest: stream.read_u16_le().await.map_err(broken)? };
        let version = Versions::OURS.highest_in_common(theirs).ok_or(Failure::Version(theirs))?;
        let length = stream.read_u32_le().await.map_err(broken)?;
        if length > MAX_HELLO_BYTES {
            return Err(Failure::Malformed);
        }
        let mut body = vec![0; length as usize];
        AsyncReadExt::read_exact(stream, &mut body).await.map_err(broken)?;
        // A later release may have appended fields.
        let hello = Self::deserialize(&mut &body[..]).ok();
        let hello = hello.filter(|hello| hello.offers.len() <= MAX_SHARDS);
        Ok((hello.ok_or(Failure::Malformed)?, version))
    }
}

fn broken(error: std::io::Error) -> Failure {
    match error.downcast() {
        Ok(quinn::ReadError::ConnectionLost(error)) => error.into(),
        _ => Failure::Closed,
    }
}
