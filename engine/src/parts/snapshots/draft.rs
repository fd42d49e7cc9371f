//! A snapshot that is written, and the validators' signatures that it waits for.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::Offence;
use crate::chain::{ChainState, Contents, Endorsement, SnapshotId};
use crate::crypto::Verifier;
use crate::io::Message;
use crate::parts::common::{ChainInfo, EpochConfig, Io};
use crate::primitives::{Epoch, Height, Members, Signature, ValidatorIndex};

/// The pause between reminders doubles, up to this many view timeouts.
const LONGEST_PAUSE_TIMEOUTS: u32 = 16;

pub(super) struct Draft {
    pub id: SnapshotId,
    pub contents: Box<Contents>,
    /// A committed block that certifies this result or a later one.
    certifier: Option<Height>,
    /// Whether that block is applied, so that this node has compared its own result with the chain's.
    is_confirmed: bool,
    tally: Option<Tally>,
    reminders: u32,
    next_reminder: Option<Duration>,
}

struct Tally {
    epoch: Epoch,
    verifier: Verifier,
    signatures: BTreeMap<ValidatorIndex, Signature>,
}

impl Draft {
    pub fn new(contents: Box<Contents>) -> Self {
        let (certifier, is_confirmed, tally, reminders, next_reminder) = Default::default();
        Self {
            id: contents.id(),
            contents,
            certifier,
            is_confirmed,
            tally,
            reminders,
            next_reminder,
        }
    }

    /// A block up to which the chain certifies its result or a later one, once this node agrees.
    pub fn confirmed_by(&self) -> Option<Height> {
        self.certifier.filter(|_| self.is_confirmed)
    }

    pub fn follow(&mut self, durable: &ChainState, applied: Height) {
        if durable.result.height >= self.id.height {
            self.is_confirmed = applied >= *self.certifier.get_or_insert(durable.block.height);
        }
    }

    /// Whether the peers have had time to answer, and have been asked again.
    pub fn is_overdue(&self) -> bool {
        self.reminders > 1
    }

    /// K3: whether this node should sign it now.
    pub fn awaits_own_signature(&self, chain: ChainInfo<'_>) -> bool {
        self.is_confirmed && chain.is_signing && self.own_signature(chain.config).is_none()
    }

    /// Gives the endorsement once more than a third have signed.
    pub fn add(
        &mut self,
        signer: ValidatorIndex,
        signature: Signature,
        config: &EpochConfig,
    ) -> Result<Option<Endorsement>, Offence> {
        let (committee, epoch) = (&config.committee, config.epoch());
        self.tally.take_if(|tally| tally.epoch != epoch);
        let Tally { verifier, signatures, .. } = self.tally.get_or_insert_with(|| Tally {
            epoch,
            verifier: Verifier::new(committee.clone(), config.scheme, None),
            signatures: BTreeMap::new(),
        });
        if signatures.contains_key(&signer) {
            return Ok(None);
        }
        if Some(signer) != config.me && !verifier.one(self.id.claim(signer, signature)) {
            return Err(Offence::Signature);
        }
        signatures.insert(signer, signature);
        let signers: Members = signatures.keys().copied().collect();
        Ok(committee.exceeds_third(committee.weight_of(signers)).then(|| Endorsement {
            snapshot: self.id,
            epoch,
            signers,
            signatures: signatures.values().copied().collect(),
        }))
    }

    /// Peers keep no signature for a snapshot that they have yet to write, and messages get lost.
    pub fn remind(&mut self, chain: ChainInfo<'_>, io: &mut Io) {
        if !self.is_confirmed || self.next_reminder.is_some_and(|due| !io.clock.is_due(due)) {
            return;
        }
        let timeouts = 2u32.saturating_pow(self.reminders).min(LONGEST_PAUSE_TIMEOUTS);
        self.reminders = self.reminders.saturating_add(1);
        if self.next_reminder.replace(io.wake_in(chain.round.timeout * timeouts)).is_some() {
            io.outbox.send_to(chain.links.all.clone(), Message::GetOffers);
            self.send_own_signature(chain, io);
        }
    }

    pub fn send_own_signature(&self, chain: ChainInfo<'_>, io: &mut Io) {
        if let Some(signature) = self.own_signature(chain.config) {
            io.outbox.send(chain.links.members, Message::Endorse(self.id, signature));
        }
    }

    fn own_signature(&self, config: &EpochConfig) -> Option<Signature> {
        let tally = self.tally.as_ref().filter(|tally| tally.epoch == config.epoch())?;
        tally.signatures.get(&config.me?).copied()
    }
}
