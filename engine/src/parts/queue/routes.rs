//! Which validator a transaction is handed over to.

use std::collections::BTreeMap;
use std::time::Duration;

use super::entries::Stage;
use super::inbox::HANDED_OVER;
use crate::api::Priority;
use crate::io::{Handed, Message, Outbox};
use crate::parts::common::{ChainInfo, EpochConfig, carriers};
use crate::primitives::{Digest, Epoch, Members, PublicKey, Transactions, ValidatorIndex};

/// A validator tries this many others before it orders a transaction itself.
const TRIES: u8 = 2;
/// Each gets this many link periods. A follower goes on trying, and doubles that up to 4 times.
const PATIENCE: u32 = 3;
/// A message takes no further transaction that would bring it past this.
const MESSAGE_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub carrier: PublicKey,
    /// How many places after the home that is in the committee.
    offset: usize,
    tries: u8,
    /// The validators of that epoch that have handed it back.
    pub refusers: (Epoch, Members),
    /// When it was handed over, or when its turn came if that is later.
    pub since: Duration,
}

impl Route {
    pub fn is_overdue(&self, config: &EpochConfig, now: Duration) -> bool {
        now >= self.since
            + config.link_period() * (PATIENCE << self.tries.saturating_sub(TRIES).min(4))
    }
}

/// The validators as they are at one moment.
#[derive(Clone, Copy)]
pub(super) struct Routes<'a> {
    pub config: &'a EpochConfig,
    carriers: Members,
    /// A suspended validator takes nobody's transactions, so it passes its own on too.
    is_active: bool,
    pub now: Duration,
}

impl<'a> Routes<'a> {
    pub fn new(chain: ChainInfo<'a>, now: Duration) -> Self {
        let is_active = chain.config.me.is_some_and(|me| !chain.tree.root().after.of(me).suspended);
        Self { config: chain.config, carriers: carriers(chain), is_active, now }
    }

    /// Where a transaction goes at first, or after the `last` route has failed.
    ///
    /// All nodes try the validators in the same order, and none passes a transaction to one that comes
    /// after itself. A follower without links has a route to nobody, and tries again.
    pub fn next(&self, id: Digest, priority: &Priority, last: Option<Route>) -> Stage {
        let Self { config, carriers, now, .. } = *self;
        if priority.is_local && config.me.is_some() {
            return Stage::Here;
        }
        let key = priority.slot.map_or(id, |(sender, _)| sender);
        let size = config.committee.size();
        let home = key.0.iter().fold(0, |home, byte| (home * 257 + usize::from(*byte)) % size);
        let member = |offset| ValidatorIndex(((home + offset) % size) as u16);
        let (first, tries) = last.map_or((0, 0), |last| (last.offset + 1, last.tries));
        let takes = |offset: &usize| {
            carriers.contains(member(*offset))
                || (self.is_active && config.me == Some(member(*offset)))
        };
        let offset = (first..first + size).find(takes);
        if config.me.is_some()
            && (tries >= TRIES || offset.is_none_or(|one| config.me == Some(member(one))))
        {
            return Stage::Here;
        }
        Stage::HandedOver(Route {
            carrier: offset.map_or(NOBODY, |offset| config.key_of(member(offset))),
            offset: offset.unwrap_or(first) % size,
            tries: tries.saturating_add(offset.is_some().into()),
            refusers: last.map(|last| last.refusers).unwrap_or_default(),
            since: now,
        })
    }

    /// Notes that the carrier has handed it back. Tells whether a follower has now been refused by
    /// someone honest, or by everyone whom it can ask.
    pub fn note_refusal(&self, route: &mut Route) -> bool {
        let (committee, (epoch, refusers)) = (&self.config.committee, &mut route.refusers);
        if std::mem::replace(epoch, committee.epoch()) != committee.epoch() {
            *refusers = Members::default();
        }
        refusers.extend(committee.index_of(&route.carrier));
        self.config.me.is_none()
            && (!committee.is_under_third(committee.weight_of(*refusers))
                || self.carriers.without(*refusers).is_empty())
    }

    /// Whether `route` leads nowhere.
    pub fn is_broken(&self, route: &Route) -> bool {
        !self
            .config
            .committee
            .index_of(&route.carrier)
            .is_some_and(|one| self.carriers.contains(one))
    }
}

const NOBODY: PublicKey = PublicKey([0; 32]);

/// What is to be handed over at the end of the step, by carrier and by whether it is to keep it.
#[derive(Default)]
pub(super) struct Outgoing(BTreeMap<(PublicKey, bool), Vec<Transactions>>);

impl Outgoing {
    /// Tells whether `stage` has it go to anyone.
    pub fn add(&mut self, stage: Stage, transaction: &Transactions) -> bool {
        match stage {
            Stage::HandedOver(Route { carrier, tries, .. }) if carrier != NOBODY => {
                self.0.entry((carrier, tries > 1)).or_default().push(transaction.clone());
                true
            }
            _ => false,
        }
    }

    pub fn flush(&mut self, outbox: &mut Outbox) {
        for ((carrier, keep), all) in std::mem::take(&mut self.0) {
            let mut rest = &all[..];
            while !rest.is_empty() {
                let mut bytes = 0;
                let fitting = rest.iter().take(HANDED_OVER).take_while(|one| {
                    bytes += one.packed().len();
                    bytes <= MESSAGE_BYTES
                });
                let (some, later) = rest.split_at(fitting.count().max(1));
                let over = Handed::Over { keep, transactions: Transactions::concat(some) };
                outbox.send_to(vec![carrier], Message::Handed(over));
                rest = later;
            }
        }
    }
}
