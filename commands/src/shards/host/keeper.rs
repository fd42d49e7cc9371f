//! Starts the shards that a host's key is called to, and stops those that are over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;

use super::calling::{Calling, Hearsay};
use super::contacts::{Contacts, committees};
use super::driver::Driver;
use super::ending::{Doubt, judges};
use super::handle::{Maker, Running, ShardHostError, Shared};
use super::home::{Duty, Home};
use super::letter::Letter;
use super::trial::{Rumours, Trials};
use crate::shards::chain::{Outlook, ShardApplication, Stage, Wrapper};
use crate::shards::model::{Directory, Genesis};
use crate::{AsyncSigner, Committee, Epoch, Height, Host, Options, PublicKey, Shard};

/// How often a host without an open shard asks for one, and any host about a rumour.
const TICK: Duration = Duration::from_millis(250);
/// How often it looks over its shards when nothing has changed.
const REVIEW: Duration = Duration::from_secs(1);
/// How soon a shard that did not start is tried again.
const RETRY: Duration = Duration::from_secs(10);
const QUEUED_NOTES: usize = 64;
/// No committee can call a host back to a shard that has ended with this.
const FOR_GOOD: Epoch = Epoch(u64::MAX);

/// What another host has answered.
pub enum Answer {
    Callings(Vec<Calling>),
    Testimony(Vec<u8>),
}

struct Served {
    calling: Calling,
    is_idle: Arc<AtomicBool>,
    /// Since when the host has had no part in it.
    over: Option<Instant>,
    /// Its last block, and when to ask whether it is over if no other has come by then.
    doubt: Option<(Height, Instant)>,
    /// When it last asked its successors whether it may go.
    asked: Option<Instant>,
}

pub struct Keeper<A> {
    pub host: Host,
    pub signer: Arc<dyn AsyncSigner>,
    pub genesis: Genesis,
    pub guides: Vec<Committee>,
    pub home: Home,
    pub max_shards: usize,
    pub next_key: Option<PublicKey>,
    pub options: Options,
    pub make: Maker<A>,
    pub shared: Arc<Shared>,
    pub work: Work,
}

/// What a keeper starts without.
#[derive(Default)]
pub struct Work {
    served: BTreeMap<Shard, Served>,
    failed: BTreeMap<Shard, Instant>,
    relays: JoinSet<()>,
    hearsay: Hearsay,
    trials: Trials,
    changed: Arc<Notify>,
}

impl<A: ShardApplication> Keeper<A> {
    /// Starts the shards of the roll, and those of the genesis that have yet to be entered in it.
    pub async fn resume(&mut self) -> Result<(), ShardHostError> {
        let entries = Arc::default();
        let first = Directory { own: Shard(0), genesis: self.genesis.clone(), entries };
        let mut callings = Calling::all(&first, &self.signer.public_key());
        callings.retain(|calling| !self.home.duties().contains_key(&calling.shard));
        callings.extend(self.home.serving().cloned());
        let over =
            self.home.duties().iter().filter(|(_, duty)| matches!(duty, Duty::Ended(FOR_GOOD)));
        self.shared.over().extend(over.map(|(shard, _)| *shard));
        for calling in callings {
            // Any shard can found one that lists the key, so no founded one may keep the host down.
            if calling.charter.is_some() && calling.committee(&self.genesis).is_some() {
                self.follow(calling).await;
            } else {
                self.start(calling).await?;
            }
        }
        Ok(())
    }

    /// Runs until `answers` is closed, and gives the host back.
    pub async fn run(mut self, mut answers: mpsc::Receiver<(PublicKey, Answer)>) -> (Host, Home) {
        let (mut contacts, changed) =
            (Contacts::new(self.host.messenger()), self.work.changed.clone());
        loop {
            let outlooks = self.shared.outlooks();
            let known = outlooks.iter().flat_map(|outlook| committees(&outlook.directory));
            let is_lost = outlooks.iter().all(|outlook| outlook.stage == Stage::Awaiting);
            let guides = self.guides.iter().filter(|_| is_lost);
            contacts.keep(known.chain(guides.map(|guide| (guide.spec().shard, guide))));
            self.shared.is_asking.store(is_lost, Relaxed);
            if is_lost {
                let inquiry = Letter::Inquiry {
                    guides: self.guides.iter().map(|it| it.spec().shard).collect(),
                    served: outlooks.iter().map(|outlook| outlook.directory.own).collect(),
                };
                let members = self.guides.iter().flat_map(|guide| &guide.spec().validators);
                members.for_each(|one| inquiry.send(&self.host.messenger(), &one.key));
            }
            self.review(&outlooks).await;
            let is_asking = is_lost || self.work.trials.is_on();
            let mut pause =
                std::pin::pin!(tokio::time::sleep(if is_asking { TICK } else { REVIEW }));
            loop {
                tokio::select! {
                    () = changed.notified() => break,
                    () = &mut pause => break,
                    answer = answers.recv() => {
                        let Some((key, answer)) = answer else {
                            self.work.relays.shutdown().await;
                            return (self.host, self.home);
                        };
                        let proved = match answer {
                            Answer::Callings(all) => self.work.hearsay.add(&self.guides, key, all),
                            Answer::Testimony(bytes) => self.work.trials.hear(key, &bytes),
                        };
                        for calling in proved {
                            self.follow(calling).await;
                        }
                    }
                }
            }
        }
    }

    async fn review(&mut self, outlooks: &[Arc<Outlook>]) {
        while self.work.relays.try_join_next().is_some() {}
        let key = self.signer.public_key();
        let open = outlooks.iter().filter(|outlook| outlook.stage != Stage::Awaiting);
        let (mut called, mut rumours) = Rumours::sift(open.map(|it| &it.directory), &key);
        called.extend(self.home.serving().cloned());
        for calling in called {
            self.follow(calling).await;
        }
        rumours.retain(|calling| self.is_news(calling));
        for (key, question) in self.work.trials.ask(&rumours, &self.genesis, Instant::now()) {
            Letter::Question(question).send(&self.host.messenger(), &key);
        }
        let mut heirs = BTreeMap::new();
        for outlook @ Outlook { directory, is_finished, .. } in outlooks.iter().map(|it| &**it) {
            let (shard, committee) = (directory.own, directory.own_committee());
            let is_final = *is_finished || self.is_said_to_be_over(outlook);
            // A replay may pass an old rotation, and a hostile shard can state any heir.
            let is_present = |served: &Served| committee.epoch() >= served.calling.epoch;
            let heir = committee.heir_of(&key).map(|heir| heir.key).filter(|heir| {
                Some(*heir) == self.next_key && self.work.served.get(&shard).is_some_and(is_present)
            });
            heirs.insert(shard, heir.filter(|_| self.pass_on(shard, committee.epoch())));
            let has_left = heir.is_none() && self.may_leave(directory);
            let Some(served) = self.work.served.get_mut(&shard) else { continue };
            if !(is_final || has_left) {
                served.over = None;
                continue;
            }
            // Others may still lack its last blocks, or its last acknowledgements.
            let timing = self.options.timing(&committee.spec().timing);
            let linger = 10 * timing.view_timeout + 2 * timing.max_view_timeout;
            if served.over.get_or_insert_with(Instant::now).elapsed() >= linger {
                self.end(shard, if is_final { FOR_GOOD } else { committee.epoch() }).await;
            }
        }
        let all = self.work.served.keys().map(|shard| *heirs.get(shard)?);
        let common = all.reduce(|one, other| one.filter(|_| one == other));
        self.shared.heir.send_replace(common.flatten());
    }

    /// Enters in the roll that the shard goes on under another key from `epoch`, and tells whether that
    /// worked. The new key would otherwise take itself for a leaver while it replays earlier epochs.
    fn pass_on(&mut self, shard: Shard, epoch: Epoch) -> bool {
        if let Some(Duty::Serving(calling)) = self.home.duties().get(&shard)
            && calling.epoch < epoch
            && let duty = Duty::Serving(Calling { epoch, ..calling.clone() })
            && let Err(error) = self.home.set_duty(shard, duty)
        {
            let shard = shard.0;
            tracing::error!(event = "shard_not_passed_on", shard, %error, "it is tried again");
            return false;
        }
        true
    }

    /// Whether the key has left the shard, and every other shard knows its successors. It asks those
    /// for as long as its relay has not heard so.
    fn may_leave(&mut self, directory: &Directory) -> bool {
        let (shard, committee, key) =
            (directory.own, directory.own_committee(), self.signer.public_key());
        let Some(served) = self.work.served.get_mut(&shard) else { return false };
        let mut listing = directory.named(shard).into_iter().chain([committee]);
        // A naming can be replaced by one for the same epoch, so it is over only when that begins.
        if committee.epoch() < served.calling.epoch || listing.any(|it| it.index_of(&key).is_some())
        {
            return false;
        }
        let is_done = served.is_idle.load(Relaxed)
            || self.shared.running().get(&shard).is_some_and(|it| it.relief.suffices(committee));
        let pause = 10 * self.options.timing(&committee.spec().timing).view_timeout;
        if !is_done && served.asked.is_none_or(|at| at.elapsed() >= pause) {
            served.asked = Some(Instant::now());
            let (letter, messenger) =
                (Letter::Leaving(shard, committee.epoch()), self.host.messenger());
            committee.spec().validators.iter().for_each(|one| letter.send(&messenger, &one.key));
        }
        is_done
    }

    /// It asks about a shard that has no state yet, or that has missed its idle block.
    fn is_said_to_be_over(&mut self, outlook: &Outlook) -> bool {
        let (shard, running) = (outlook.directory.own, self.shared.running());
        let Some((served, running)) = self.work.served.get_mut(&shard).zip(running.get(&shard))
        else {
            return false;
        };
        let timing = self.options.timing(&outlook.directory.own_committee().spec().timing);
        let (now, pause, height) =
            (Instant::now(), 10 * timing.view_timeout, running.feed.height());
        match served.doubt.filter(|(last, _)| *last == height || outlook.stage == Stage::Awaiting) {
            Some((_, at)) if at <= now => {
                let (letter, messenger) =
                    (Letter::Doubt(Doubt::of(outlook)), self.host.messenger());
                let members = judges(outlook).flat_map(|committee| &committee.spec().validators);
                members.for_each(|member| letter.send(&messenger, &member.key));
                served.doubt = Some((height, now + pause));
            }
            Some(_) => {}
            None if outlook.stage == Stage::Awaiting => served.doubt = Some((height, now + pause)),
            None => served.doubt = Some((height, now + timing.idle_interval + pause)),
        }
        running.witnesses.suffice(outlook)
    }

    /// It is not if the shard runs or has just failed to start, or if it is from before the host left.
    fn is_news(&self, Calling { shard, epoch, .. }: &Calling) -> bool {
        let is_stale =
            matches!(self.home.duties().get(shard), Some(Duty::Ended(left)) if epoch <= left);
        let is_resting = self.work.failed.get(shard).is_some_and(|at| at.elapsed() < RETRY);
        !(is_stale || is_resting || self.work.served.contains_key(shard))
    }

    /// Starts the shard if the calling is news.
    async fn follow(&mut self, calling: Calling) {
        let shard = calling.shard;
        if let Some(served) = self.work.served.get_mut(&shard) {
            served.calling.epoch = served.calling.epoch.max(calling.epoch);
        }
        if !self.is_news(&calling) {
            return;
        }
        let serving = || self.home.serving().map(|calling| calling.shard);
        let has_room = serving().count() < self.max_shards || serving().any(|own| own == shard);
        let outcome = match has_room {
            true => self.start(calling).await,
            false => Err(ShardHostError::TooMany(self.max_shards)),
        };
        if let Err(error) = outcome {
            tracing::error!(event = "shard_not_started", shard = shard.0, %error, "the shard is tried again");
            self.work.failed.retain(|_, at| at.elapsed() < RETRY);
            self.work.failed.insert(shard, Instant::now());
        }
    }

    async fn start(&mut self, calling: Calling) -> Result<(), ShardHostError> {
        let shard = calling.shard;
        let committee = calling.committee(&self.genesis).ok_or(ShardHostError::Foreign(shard))?;
        let data = self.home.enter(&calling)?;
        let (changed, keeper) = (Arc::new(Notify::new()), self.work.changed.clone());
        let relay = changed.clone();
        let wake = Arc::new(move |is_news: bool| {
            relay.notify_one();
            if is_news {
                keeper.notify_one();
            }
        });
        let (make, path) = (self.make.clone(), self.home.path_of(shard));
        let (genesis, identity) = (self.genesis.clone(), (shard, calling.charter.clone()));
        let made = move || Wrapper::new(make(shard, &path)?, genesis, identity, wake);
        let made = tokio::task::spawn_blocking(made).await.unwrap_or_else(|it| Err(it.into()));
        let wrapper = made.map_err(|error| ShardHostError::Application { shard, error })?;

        let (feed, options) = (wrapper.feed.clone(), self.options.clone());
        let node =
            self.host.add_shard_with(committee.clone(), data, wrapper, options.clone()).await?;
        // It fails only if the node has stopped, which the host reports when the shard is removed.
        node.set_next_key(self.next_key).await.ok();
        let ((sender, notes), is_idle) =
            (mpsc::channel(QUEUED_NOTES), Arc::<AtomicBool>::default());
        let (witnesses, relief) = Default::default();
        let running = Running { feed: feed.clone(), notes: sender, witnesses, relief };
        self.shared.running().insert(shard, running);
        let (messenger, signer) = (self.host.messenger(), self.signer.clone());
        let driver = Driver {
            node,
            feed,
            changed,
            notes,
            messenger,
            signer,
            options,
            is_idle: is_idle.clone(),
        };
        self.work.relays.spawn(driver.run());
        tracing::info!(
            event = "shard_started",
            shard = shard.0,
            epoch = calling.epoch.0,
            "the host serves a shard"
        );
        let (over, doubt, asked) = Default::default();
        self.work.served.insert(shard, Served { calling, is_idle, over, doubt, asked });
        self.work.changed.notify_one();
        Ok(())
    }

    async fn end(&mut self, shard: Shard, epoch: Epoch) {
        self.work.served.remove(&shard);
        self.work.failed.clear();
        self.shared.running().remove(&shard);
        self.shared.over().extend((epoch == FOR_GOOD).then_some(shard));
        let removed = self.host.remove_shard(shard).await.map_err(ShardHostError::from);
        match self.home.set_duty(shard, Duty::Ended(epoch)).and(removed) {
            Ok(()) => tracing::info!(
                event = "shard_ended",
                shard = shard.0,
                "its directory may be deleted"
            ),
            Err(error) => {
                tracing::error!(event = "shard_ended", shard = shard.0, %error, "it ended badly")
            }
        }
    }
}
