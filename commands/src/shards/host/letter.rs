//! What the layer sends through a host's messenger.

use borsh::{BorshDeserialize, BorshSerialize};

use super::calling::Calling;
use super::ending::Doubt;
use super::trial::Question;
use crate::shards::model::pack;
use crate::shards::relay::Note;
use crate::{Epoch, Messenger, PublicKey, Shard};

#[derive(BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Letter {
    Note {
        from: Shard,
        to: Shard,
        note: Note,
    } = 0,
    /// Which shards should the sender serve? It trusts the whole directories of the `guides`.
    Inquiry {
        guides: Vec<Shard>,
        served: Vec<Shard>,
    } = 1,
    /// The encoded [`Calling`]s. Reading them checks keys, so only a host that has asked does that.
    Callings(Vec<Vec<u8>>) = 2,
    Doubt(Doubt) = 3,
    /// The answer to that, if it is yes.
    Over(Shard) = 4,
    Question(Question) = 5,
    /// The encoded answer to that, which again only a host that has asked reads.
    Testimony(Vec<u8>) = 6,
    /// The sender left this shard before this epoch. Do all other shards know that epoch's committee?
    Leaving(Shard, Epoch) = 7,
    /// The answer to that, if it is yes.
    Relieved(Shard, Epoch) = 8,
}

impl Letter {
    /// One open shard is enough: from it a host learns of the others. Those that it has `served` so far
    /// may never open, and must not hide the rest.
    pub fn callings(callings: &[Calling], served: &[Shard]) -> Self {
        let new = callings.iter().filter(|calling| !served.contains(&calling.shard));
        Self::Callings(new.take(MAX_CALLINGS).map(pack).collect())
    }

    /// One that cannot be sent is as good as lost on the way.
    pub fn send(&self, messenger: &Messenger, to: &PublicKey) {
        messenger.send(to, pack(self)).ok();
    }
}

pub const MAX_CALLINGS: usize = 4;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shards_that_a_host_serves_do_not_hide_a_later_one() {
        let calling = |shard| Calling { shard, charter: None, committee: None, epoch: Epoch(0) };
        let shards = [1, 2, 3, 4, 5].map(Shard);
        let all = shards.map(calling);
        let Letter::Callings(told) = Letter::callings(&all, &shards[..4]) else { unreachable!() };
        assert_eq!(told, [pack(&all[4])]);
    }
}
