//! What the application's thread shows the relay of the state.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::state::{Stage, State};
use crate::shards::model::{Channel, Directory, Sealed, ShardProof, Steps, joint_root};
use crate::{Digest, Epoch, Fact, Height, Proof, Shard};

/// Validators must sign the same leaves, so a relay that lags a little skips none.
const UNREAD_LANES: usize = 16;
/// For how many changes of the state a result can be opened to the application's root.
const KEPT_ROOTS: usize = 4096;

/// All but the mail.
#[derive(Debug)]
pub struct Outlook {
    pub directory: Directory,
    pub stage: Stage,
    /// The last block of each epoch, and the first epoch whose end has yet to be recorded.
    pub ends: Vec<Height>,
    pub recorded: Epoch,
    pub steps: Arc<Steps>,
    /// Whether the shard has closed, and waits for nobody.
    pub is_finished: bool,
}

/// A channel after some block, with the batches that its leaf offers.
#[derive(Debug)]
pub struct Lane {
    pub to: Shard,
    pub channel: Channel,
    pub window: Vec<Sealed>,
}

/// What has happened since the relay last looked.
pub struct Update {
    pub outlook: Arc<Outlook>,
    pub lanes: Vec<Arc<Lane>>,
}

struct Shown {
    outlook: Arc<Outlook>,
    latest: BTreeMap<Shard, Arc<Lane>>,
    unread: BTreeMap<Shard, VecDeque<Arc<Lane>>>,
    /// The application's and the layer's.
    roots: VecDeque<(Digest, Digest)>,
    height: Height,
}

/// Clones show the same.
#[derive(Clone)]
pub struct Feed {
    shown: Arc<Mutex<Shown>>,
    /// Called after a change, with whether it was of the outlook.
    wake: Arc<dyn Fn(bool) + Send + Sync>,
}

fn is_finished(state: &State) -> bool {
    let waits = |(to, one): (&Shard, &Channel)| one.waits(state.epoch(), state.has_closed(*to));
    matches!(state.own().stage, Stage::Closed { is_settled: true, .. })
        && !state.channels.iter().any(waits)
}

fn outlook(state: &State) -> Arc<Outlook> {
    Arc::new(Outlook {
        directory: state.directory(),
        stage: state.own().stage,
        ends: state.own().ends.clone(),
        recorded: state.recorded().epoch(),
        steps: Arc::clone(&state.steps),
        is_finished: is_finished(state),
    })
}

impl Feed {
    pub(super) fn new(state: &State, wake: Arc<dyn Fn(bool) + Send + Sync>) -> Self {
        let (latest, unread, roots, height) = Default::default();
        let shown = Shown { outlook: outlook(state), latest, unread, roots, height };
        Self { shown: Arc::new(Mutex::new(shown)), wake }
    }

    /// Shows what has changed in `state` since its last flush.
    pub(super) fn publish(&self, state: &State) {
        let mut shown = self.lock();
        let has_news = state.has_news() || is_finished(state) != shown.outlook.is_finished;
        if has_news {
            shown.outlook = outlook(state);
            shown.latest.retain(|to, _| state.channels.contains_key(to));
        }
        for &to in state.channels.changed() {
            let Some(channel) = state.channels.get(&to).cloned() else { continue };
            let offered = channel.stated.as_ref().map_or(0, |(leaf, _)| leaf.offered);
            let count = offered.saturating_sub(channel.heard.acknowledged) as usize;
            let window = state.window(to, &channel).take(count).cloned().collect();
            let lane = Arc::new(Lane { to, channel, window });
            shown.latest.insert(to, lane.clone());
            let unread = shown.unread.entry(to).or_default();
            unread.push_back(lane);
            unread.drain(..unread.len().saturating_sub(UNREAD_LANES));
        }
        drop(shown);
        if has_news || !state.channels.changed().is_empty() {
            (self.wake)(has_news);
        }
    }

    pub(super) fn reach(&self, height: Height, roots: (Digest, Digest)) {
        let mut shown = self.lock();
        shown.height = height;
        let kept = &mut shown.roots;
        if kept.back() != Some(&roots) {
            kept.push_back(roots);
            kept.drain(..kept.len().saturating_sub(KEPT_ROOTS));
        }
    }

    /// That of the last block that was applied.
    pub fn height(&self) -> Height {
        self.lock().height
    }

    pub fn outlook(&self) -> Arc<Outlook> {
        self.lock().outlook.clone()
    }

    /// Whether the shard has reached `epoch`, and has heard that every other which needs to knows it.
    pub fn is_known_in(&self, epoch: Epoch) -> bool {
        let shown = self.lock();
        let directory = &shown.outlook.directory;
        let is_ignorant = |Lane { to, channel, .. }: &Lane| {
            channel.heard.epoch < epoch && channel.waits(epoch, directory.closure(*to).is_some())
        };
        directory.own_committee().epoch() >= epoch
            && !shown.latest.values().any(|lane| is_ignorant(lane))
    }

    /// The lanes that have changed since the last call, each one's versions in order.
    pub fn take(&self) -> Update {
        let mut shown = self.lock();
        let lanes = std::mem::take(&mut shown.unread).into_values().flatten().collect();
        Update { outlook: shown.outlook.clone(), lanes }
    }

    /// Every lane as it is now.
    pub fn all(&self) -> Update {
        let shown = self.lock();
        Update { outlook: shown.outlook.clone(), lanes: shown.latest.values().cloned().collect() }
    }

    /// Adds the shard's descent to a `proof` from its epoch 0. None if the shard lacks its first
    /// state, or the proof is of a result that this node has not reached, or has forgotten.
    pub fn vouch(&self, proof: Proof) -> Option<ShardProof> {
        let (steps, outlook) = (self.descent()?, self.outlook());
        let Directory { own, genesis, .. } = &outlook.directory;
        let founded = outlook.directory.charter(*own).map(|charter| &charter.first.0);
        let roots = match proof.verify(founded.or(genesis.committees().get(own))?).ok()?.fact {
            Fact::Committed(_) => None,
            Fact::Certified(result) => {
                let mut kept = self.lock().roots.clone().into_iter().rev();
                Some(kept.find(|(root, layer)| joint_root(*root, *layer) == result.root)?)
            }
        };
        Some(ShardProof { steps, proof, roots })
    }

    /// The steps from the genesis to the shard's epoch 0, once it has its first state.
    pub fn descent(&self) -> Option<Steps> {
        let outlook = Some(self.outlook()).filter(|outlook| outlook.stage != Stage::Awaiting)?;
        let mut steps = Steps::clone(&outlook.steps);
        steps.retain(|(shard, _), _| *shard != outlook.directory.own);
        Some(steps)
    }

    fn lock(&self) -> MutexGuard<'_, Shown> {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
