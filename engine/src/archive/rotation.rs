//! E8: a store passes from a key to the one that takes its place, and to no other.

use super::format::FORMAT_VERSION;
use super::key::{Key, spare_of};
use super::records::Archive;
use crate::api::{NodeError, Store};
use crate::chain::Lineage;
use crate::committee::Committee;
use crate::io::Stored;
use crate::primitives::{Epoch, PublicKey};
use crate::safety::VotingRecord;

/// The key that `store` is kept for, unless it is new or cannot tell. A program that holds two keys
/// during a rotation starts with this one.
pub fn store_owner(store: &impl Store) -> Option<PublicKey> {
    let key = Key::Owner.bytes();
    let value = store.get(&key).ok().or_else(|| store.get(&spare_of(&key)?).ok())??;
    borsh::from_slice::<(u16, PublicKey)>(&value).ok().map(|(_, owner)| owner)
}

/// Whose a store is, once a node may use it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tenure {
    Owned,
    /// It stays an earlier key's until this one has voted, and so its record is not marked as lost.
    Lent {
        is_record_in_doubt: bool,
    },
}

impl<S: Store> Archive<S> {
    /// Lets `key` use the store of `owner` if it has taken that one's place.
    ///
    /// The voting record stays. The new key signs only in later epochs than the old one did, for which
    /// the record is blank or is its own.
    pub(super) fn pass_on(
        &self,
        (format, owner): (u16, PublicKey),
        key: PublicKey,
        file: &Committee,
    ) -> Result<Tenure, NodeError> {
        let foreign = || NodeError::ForeignData {
            stored: format!("the key {owner}"),
            given: format!("{key}, which no known committee has put in its place"),
        };
        let lineage = self.lineage(file)?;
        // Without a first committee, nothing shows which chain the store is of.
        lineage.origin().ok_or_else(foreign)?;
        match lineage.heir(owner, lineage.latest().epoch()) {
            Some((heir, since)) if heir == key => {
                // First, since nothing shows the doubt once the store has its new owner.
                if let Some(record) = self.doubtful_record(&lineage, (owner, key), since)? {
                    let lost = VotingRecord { lost: true, ..record };
                    self.persist(record.epoch, Stored::Voting(lost))?;
                }
                self.persist(since, Stored::Owner(key)).map(|()| Tenure::Owned)
            }
            // The node missed the change, and has been given a later file. It signs nothing until the chain
            // leads to that file, and the store stays the old key's in case it never does.
            known
                if file.index_of(&owner).is_none()
                    && is_heir_by_file(&lineage, known.map_or(owner, |(heir, _)| heir), key) =>
            {
                let doubtful = self.doubtful_record(&lineage, (owner, key), file.epoch())?;
                if format != FORMAT_VERSION {
                    self.persist(Epoch(0), Stored::Owner(owner))?;
                }
                Ok(Tenure::Lent { is_record_in_doubt: doubtful.is_some() })
            }
            _ => Err(foreign()),
        }
    }

    /// S6: the record, if it must count as lost since the `new` key has not signed here and may have done so elsewhere:
    /// the store has followed that key's epoch, or the key has had another address than the `old` one.
    fn doubtful_record(
        &self,
        lineage: &Lineage,
        (old, new): (PublicKey, PublicKey),
        since: Epoch,
    ) -> Result<Option<VotingRecord>, NodeError> {
        // One that is missing or damaged counts as lost anyway.
        let record = self.or_damaged(self.get::<VotingRecord>(Key::Voting))?.ok().flatten();
        let reached = lineage.committee_at(self.last_height()?).epoch();
        let may_have_run = reached >= since || has_moved(lineage, old, new);
        Ok(record.filter(|record| record.epoch < since && may_have_run))
    }
}

/// Whether any known committee has the `new` key at another address than the last of the `old` one.
fn has_moved(lineage: &Lineage, old: PublicKey, new: PublicKey) -> bool {
    let addresses = |key| {
        let known = lineage.all().iter().chain([lineage.file(), lineage.newest()]);
        known
            .filter_map(move |one| Some((one.epoch(), &one.validator(one.index_of(&key)?).address)))
    };
    let last = addresses(old).max().map(|(_, address)| address);
    addresses(new).any(|(_, address)| Some(address) != last)
}

/// Whether the committee file is later than all that the store knows, and puts a key that is new to
/// the store in the place of `old`.
fn is_heir_by_file(lineage: &Lineage, old: PublicKey, key: PublicKey) -> bool {
    !lineage.is_whole()
        && lineage.file().heir_of(&old).is_some_and(|heir| heir.key == key)
        && lineage.all().iter().all(|one| one.index_of(&key).is_none())
}
