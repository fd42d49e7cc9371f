//! How each stored item becomes a key and a value.

use super::key::Key;
use crate::api::Record;
use crate::io::Stored;
use crate::primitives::{Digest, Epoch, encode};
use crate::safety::VotingRecord;

/// The version of the engine's keys and values. Raise the journal's version with it: that is the one
/// that an older release reads before it touches a directory. Every record of an earlier version reads
/// as it did.
pub(super) const FORMAT_VERSION: u16 = 2;

/// A validator's first voting record, which says that its key has signed nothing yet.
///
/// Append it to a new store and sync, once in the validator's life. A node whose store has no
/// voting record takes it for lost, and waits until it is safe to sign (S6).
pub fn first_record() -> Record {
    Stored::Voting(VotingRecord::new(Epoch(0))).record(Epoch(0))
}

impl Stored {
    pub fn record(&self, epoch: Epoch) -> Record {
        let (key, value) = match self {
            Self::Owner(key) => (Key::Owner, encode(&(FORMAT_VERSION, key))),
            Self::Origin(spec) => (Key::Origin, encode(spec)),
            Self::End(proof) => (Key::End(epoch), encode(proof)),
            Self::Voting(record) => (Key::Voting, encode(record)),
            Self::Certificates(highest) => (Key::Certificates(epoch), encode(highest)),
            Self::Block(block) => (Key::block(epoch, &block.reference()), encode(block)),
            Self::Batch(batch) => {
                let key = Key::batch(epoch, &batch.reference).bytes();
                return Record { key, value: batch.to_record() };
            }
            Self::BlockBatch(height, batch) => (
                Key::BlockBatch(epoch, *height, Digest::of("rota batch key", &batch.reference)),
                encode(batch),
            ),
            Self::Commit(commit) => (Key::Commit(commit.state.block.height), encode(commit)),
            Self::Evidence(evidence) => (Key::Evidence(epoch, evidence.offender), encode(evidence)),
            Self::Incident(incident) => (Key::Incident(incident.height), encode(incident)),
            Self::NextCommittee(height, next) => {
                let is_borrowed = next.as_ref().is_some_and(|next| next.is_borrowed);
                (Key::NextCommittee(epoch, *height), encode(&(height, next, is_borrowed)))
            }
            Self::Snapshot(manifest) => (Key::Snapshot(manifest.height()), encode(manifest)),
            Self::Endorsement(one) => (Key::Endorsement(one.snapshot.height), encode(one)),
            Self::Refused(snapshot) => (Key::Refused, encode(snapshot)),
            Self::Oldest(height) => (Key::Oldest, encode(height)),
        };
        Record { key: key.bytes(), value: value.into() }
    }
}
