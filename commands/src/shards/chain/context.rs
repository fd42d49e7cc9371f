//! What an application can know and do while it applies a block.

use std::sync::Arc;

use super::state::{Stage, State};
use crate::shards::model::limits::{MAX_MAIL_BYTES, MAX_PLANS, MIN_TRANSACTION_BYTES};
use crate::shards::model::{Charter, Item, Listed};
use crate::{
    BlockSummary, Committee, CommitteeError, CommitteeSpec, Context, Epoch, Evidence, NamingError,
    Place, Shard, Validator,
};

/// Why a message was not sent. Every validator gets the same answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The receiver is down or slow. [`Mail::Room`](crate::shards::Mail::Room) comes when it has
    /// taken some of what waits.
    #[error("the outbox for shard {0} is full")]
    Full(Shard),
    /// The message is over [`MAX_MAIL_BYTES`].
    #[error("the message has {0} bytes, and the limit is {MAX_MAIL_BYTES}")]
    TooLarge(usize),
    /// It is this very shard, or none that this one has heard of.
    #[error("there is no other shard {0}")]
    Unknown(Shard),
    /// The receiver has closed.
    #[error("shard {shard} has closed, and shard {heir} answers for it")]
    Closed {
        /// The receiver.
        shard: Shard,
        /// What [`ShardContext::resolve`] gives for it.
        heir: Shard,
    },
}

/// Why a founding or a closing was not begun. Every validator gets the same answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// The child's committee is invalid.
    #[error(transparent)]
    Invalid(#[from] CommitteeError),
    /// A founding or a closing waits. [`ShardContext::call_off`] ends it.
    #[error("a founding or a closing is under way")]
    Busy,
    /// A shard that closes into this one has yet to finish its mail.
    #[error("shard {0} is closing into this one")]
    Inheriting(Shard),
    /// The heir is this very shard, is unknown or has closed.
    #[error("there is no other open shard {0}")]
    NoHeir(Shard),
    /// This shard has begun 4,096 foundings, has no number left for a child, or knows of 16,384 shards.
    #[error("no more shards can be founded")]
    TooMany,
}

/// The engine's context, without its lifetime.
pub(super) trait Engine {
    fn committee(&self) -> &Committee;
    fn late_evidence(&self) -> Option<(&Committee, &Evidence)>;
    fn name(&mut self, spec: CommitteeSpec) -> Result<(), NamingError>;
}

impl Engine for Context<'_> {
    fn committee(&self) -> &Committee {
        Context::committee(self)
    }

    fn late_evidence(&self) -> Option<(&Committee, &Evidence)> {
        Context::late_evidence(self)
    }

    fn name(&mut self, spec: CommitteeSpec) -> Result<(), NamingError> {
        self.name_next_committee(spec)
    }
}

/// Comes with each transaction and each piece of mail.
pub struct ShardContext<'a> {
    pub(super) state: &'a mut State,
    pub(super) engine: &'a mut dyn Engine,
    pub(super) block: &'a BlockSummary,
    pub(super) outbox_bytes: usize,
    /// A copy of what is sent, while the simulator asks for one.
    pub(in crate::shards) sent: Option<Vec<(Shard, Vec<u8>)>>,
}

impl ShardContext<'_> {
    /// This shard.
    pub fn shard(&self) -> Shard {
        self.state.shard
    }

    /// The block that is being applied.
    pub fn block(&self) -> &BlockSummary {
        self.block
    }

    /// As [`Context::committee`].
    pub fn committee(&self) -> &Committee {
        self.engine.committee()
    }

    /// As [`Context::late_evidence`].
    pub fn late_evidence(&self) -> Option<(&Committee, &Evidence)> {
        self.engine.late_evidence()
    }

    /// The other shards that are open, as far as this one has heard.
    pub fn others(&self) -> Vec<Shard> {
        self.state.directory().others().collect()
    }

    /// The shard that answers for `shard`: itself, or its heir if it has closed, and so on.
    pub fn resolve(&self, shard: Shard) -> Shard {
        self.state.directory().resolve(shard)
    }

    /// Sends `bytes` to the application of shard `to`. They arrive once, after all that was sent
    /// there before, or come back once if that shard closes first.
    ///
    /// # Errors
    /// Nothing was sent then. That is an outcome of the block like any other, not a failure.
    pub fn send(&mut self, to: Shard, bytes: impl AsRef<[u8]>) -> Result<(), SendError> {
        let bytes = bytes.as_ref();
        if bytes.len() > MAX_MAIL_BYTES {
            return Err(SendError::TooLarge(bytes.len()));
        } else if to == self.shard() || !self.state.knows(to) {
            return Err(SendError::Unknown(to));
        } else if self.state.has_closed(to) {
            return Err(SendError::Closed { shard: to, heir: self.resolve(to) });
        }
        let size = Item::message_head(bytes.len()).len() + bytes.len();
        if !self.state.has_room(to, size as u64, self.outbox_bytes) {
            self.state.channel(to).was_full = true;
            return Err(SendError::Full(to));
        }
        self.state.draft(to).add_message(bytes);
        self.sent.iter_mut().for_each(|sent| sent.push((to, bytes.to_vec())));
        Ok(())
    }

    /// As [`Context::name_next_committee`]. The newcomers' hosts find out and start by themselves.
    /// It must have real addresses, and no placeholders, since other shards are told.
    ///
    /// # Errors
    /// If it is refused.
    pub fn name_next_committee(&mut self, spec: CommitteeSpec) -> Result<(), NamingError> {
        let next = fit(self.committee().successor(spec.clone())?)?;
        self.engine.name(spec)?;
        self.state.entry(self.state.shard).named = Some(next.clone());
        self.state.tell_all(&Item::Named(next));
        Ok(())
    }

    /// Begins to found a shard with the validators and settings of `spec`, and gives its number. The
    /// network, shard and epoch in `spec` are ignored. All else must be the same on every validator.
    ///
    /// Once the child's quorum commits blocks, the layer asks for its first state with
    /// [`state_for`](crate::shards::ShardApplication::state_for). Until then nothing changes here.
    ///
    /// # Errors
    /// If it is refused.
    pub fn found(&mut self, spec: CommitteeSpec) -> Result<Shard, PlanError> {
        self.require_idle()?;
        let (parent, directory) = (self.shard(), self.state.directory());
        let (network, entry) = (directory.genesis.network(), directory.entries.get(&parent));
        let own = directory.numbers(parent).ok_or(PlanError::TooMany)?;
        let mut plans = (entry.map_or(0, |entry| entry.plans) + 1..=MAX_PLANS)
            .filter_map(|plan| Some((plan, own.of_child(plan)?)));
        let free = plans.find(|(_, numbers)| !directory.has(numbers.shard()));
        let (plan, numbers) =
            free.filter(|_| directory.has_room_below(parent)).ok_or(PlanError::TooMany)?;
        let shard = numbers.shard();
        let spec = CommitteeSpec { network: network.into(), shard, epoch: Epoch(0), ..spec };
        let first = fit(Committee::new(spec)?)?;
        let founders = entry.and_then(|entry| entry.committee.clone());
        let charter = Charter { parent, founders, plan, numbers, first, at: self.block.timestamp };
        self.state.plan(Arc::new(charter));
        Ok(shard)
    }

    /// Begins to close this shard into `heir`. Once that has accepted, the layer asks for the state
    /// with [`state_for`](crate::shards::ShardApplication::state_for). Until then nothing changes.
    ///
    /// # Errors
    /// If it is refused.
    pub fn close_into(&mut self, heir: Shard) -> Result<(), PlanError> {
        self.require_idle()?;
        let own = self.state.own();
        if let Some(shard) = own.testator.or(own.wards.first().copied()) {
            return Err(PlanError::Inheriting(shard));
        } else if !self.state.directory().others().any(|other| other == heir) {
            return Err(PlanError::NoHeir(heir));
        }
        let own = self.state.own_mut();
        (own.stage, own.offers) = (Stage::Offering { heir, is_accepted: false }, own.offers + 1);
        let offer = Item::Offer(own.offers);
        self.state.tell(heir, offer);
        Ok(())
    }

    /// Ends the founding or closing that waits, and gives the shard that it waited for.
    pub fn call_off(&mut self) -> Option<Shard> {
        self.state.call_off()
    }

    fn require_idle(&self) -> Result<(), PlanError> {
        let is_idle =
            self.state.own().stage == Stage::Open && self.state.directory().planned().is_none();
        is_idle.then_some(()).ok_or(PlanError::Busy)
    }
}

fn fit(committee: Committee) -> Result<Listed, CommitteeError> {
    if let Some(place) =
        committee.spec().validators.iter().position(Validator::has_placeholder_address)
    {
        let cause = "other shards are told the addresses, so none may be a placeholder".into();
        return Err(CommitteeError { place: Place::Validator(place, "address"), cause });
    }
    if committee.spec().limits.max_transaction_bytes >= MIN_TRANSACTION_BYTES {
        return Ok(Listed(committee));
    }
    let setting = "limits.max_transaction_bytes";
    let cause = format!("{setting} must be at least 512 KiB in a network of shards");
    Err(CommitteeError { place: Place::Setting(setting), cause })
}
