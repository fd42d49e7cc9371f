//! The keys of the engine's records: a table's letter, then big-endian numbers, which sort in order.

use crate::primitives::{Digest, Epoch, Height, ValidatorIndex};
use crate::types::{BatchRef, BlockRef, Position};

const OWNER: u8 = b'o';
const ORIGIN: u8 = b'g';
const END: u8 = b'p';
const VOTING: u8 = b'v';
const EVIDENCE: u8 = b'e';
const OLDEST: u8 = b'l';
const CERTIFICATES: u8 = b'q';
const BLOCK: u8 = b'b';
const BATCH: u8 = b't';
const BLOCK_BATCH: u8 = b'u';
const COMMIT: u8 = b'c';
const SNAPSHOT: u8 = b's';
const ENDORSEMENT: u8 = b'a';
const INCIDENT: u8 = b'i';
const NEXT_COMMITTEE: u8 = b'n';
/// Goes in front of a key, for the second copy of its record.
const SPARE: u8 = b'z';

/// The tables that a start reads and that are kept twice.
pub(super) const SPARED_AT_START: [u8; 5] = [OWNER, ORIGIN, END, OLDEST, NEXT_COMMITTEE];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Key {
    Owner,
    Origin,
    End(Epoch),
    Voting,
    Certificates(Epoch),
    Block(Epoch, Height, Digest),
    Batch(Epoch, ValidatorIndex, Position, Digest),
    BlockBatch(Epoch, Height, Digest),
    Commit(Height),
    Evidence(Epoch, ValidatorIndex),
    Incident(Height),
    /// Where 0.1.0 kept the one committee that an epoch could name.
    OnlyNextCommittee(Epoch),
    NextCommittee(Epoch, Height),
    Snapshot(Height),
    Endorsement(Height),
    Refused,
    /// The snapshot that was last begun to be fetched.
    Incoming,
    Oldest,
}

impl Key {
    pub fn block(epoch: Epoch, block: &BlockRef) -> Self {
        Self::Block(epoch, block.height, block.id)
    }

    pub fn batch(epoch: Epoch, batch: &BatchRef) -> Self {
        Self::Batch(epoch, batch.author, batch.position, batch.digest)
    }

    pub fn bytes(self) -> Vec<u8> {
        let key = |table: u8, numbers: &[u64], digest: &[u8]| {
            let mut key = Vec::with_capacity(1 + 8 * numbers.len() + digest.len());
            key.push(table);
            key.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
            key.extend_from_slice(digest);
            key
        };
        match self {
            Self::Owner => key(OWNER, &[], &[]),
            Self::Origin => key(ORIGIN, &[], &[]),
            Self::End(epoch) => key(END, &[epoch.0], &[]),
            Self::Voting => key(VOTING, &[], &[]),
            Self::Certificates(epoch) => key(CERTIFICATES, &[epoch.0], &[]),
            Self::Block(epoch, height, id) => key(BLOCK, &[epoch.0, height.0], &id.0),
            Self::Batch(epoch, author, Position { incarnation, sequence }, digest) => {
                key(BATCH, &[epoch.0, author.0.into(), incarnation, sequence], &digest.0)
            }
            Self::BlockBatch(epoch, height, id) => key(BLOCK_BATCH, &[epoch.0, height.0], &id.0),
            Self::Commit(height) => key(COMMIT, &[height.0], &[]),
            Self::Evidence(epoch, offender) => key(EVIDENCE, &[epoch.0, offender.0.into()], &[]),
            Self::Incident(height) => key(INCIDENT, &[height.0], &[]),
            Self::OnlyNextCommittee(epoch) => key(NEXT_COMMITTEE, &[epoch.0], &[]),
            Self::NextCommittee(epoch, height) => key(NEXT_COMMITTEE, &[epoch.0, height.0], &[]),
            Self::Snapshot(height) => key(SNAPSHOT, &[height.0], &[]),
            Self::Endorsement(height) => key(ENDORSEMENT, &[height.0], &[]),
            Self::Refused => key(b'r', &[], &[]),
            Self::Incoming => key(b'f', &[], &[]),
            Self::Oldest => key(OLDEST, &[], &[]),
        }
    }
}

/// Whether the record is one of the few that every start reads, however old they are.
pub(super) fn is_essential(key: &[u8]) -> bool {
    matches!(key.first(), Some(&(OWNER | ORIGIN | END | VOTING | EVIDENCE | OLDEST)))
}

/// The key of the record's second copy, if it is one of the small ones that are never pruned.
pub(crate) fn spare_of(key: &[u8]) -> Option<Vec<u8>> {
    let table = key.first()?;
    (*table == INCIDENT || SPARED_AT_START.contains(table)).then(|| [&[SPARE], key].concat())
}

/// The number at `place` in a key. One that is not there counts as the highest.
pub(super) fn number_in(key: &[u8], place: usize) -> u64 {
    let numbers = key.get(1..).unwrap_or_default().as_chunks().0;
    numbers.get(place).map_or(u64::MAX, |number| u64::from_be_bytes(*number))
}

/// The last block to prune, and what the chain had settled by then.
pub(super) struct Cut<'a> {
    pub epoch: Epoch,
    pub height: Height,
    pub next_batches: &'a [Position],
}

impl Cut<'_> {
    /// The commit at the cut itself stays: an application may be right there.
    pub fn is_obsolete(&self, key: &[u8]) -> bool {
        let Some(table) = key.first() else { return false };
        let number = |place| number_in(key, place);
        let (epoch, height) = (self.epoch.0, self.height.0);
        match *table {
            COMMIT | SNAPSHOT | ENDORSEMENT => number(0) < height,
            CERTIFICATES => number(0) < epoch,
            BLOCK | BLOCK_BATCH => (number(0), number(1)) <= (epoch, height),
            BATCH if number(0) == epoch => {
                let position = Position { incarnation: number(2), sequence: number(3) };
                self.next_batches.get(number(1) as usize).is_some_and(|next| position < *next)
            }
            BATCH => number(0) < epoch,
            _ => false,
        }
    }
}
