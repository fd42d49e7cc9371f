//! The ledger as Rota sees it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use rota::{Application, Applied, BoxError, CommittedBlock, Context, Digest, Gate, Height};

use crate::state::State;

/// One shard's states, from the last that was certified to the latest. Clones share them. It keeps
/// nothing on disk, so a restart replays the chain.
#[derive(Clone)]
pub struct Ledger(Arc<Mutex<BTreeMap<Height, Version>>>);

#[derive(Clone)]
pub struct Version {
    pub height: Height,
    pub root: Digest,
    pub state: Arc<State>,
}

impl Ledger {
    pub fn new(state: State) -> Self {
        let genesis = Version { height: Height(0), root: state.root(), state: state.into() };
        Self(Arc::new(Mutex::new([(genesis.height, genesis)].into())))
    }

    pub fn latest(&self) -> Version {
        self.versions().values().next_back().expect("there is always one").clone()
    }

    /// The latest that other shards can be convinced of.
    pub fn certified(&self) -> Version {
        self.versions().values().next().expect("there is always one").clone()
    }

    fn versions(&self) -> MutexGuard<'_, BTreeMap<Height, Version>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Application for Ledger {
    fn last_applied(&self) -> (Height, Digest) {
        let latest = self.latest();
        (latest.height, latest.root)
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let Version { mut state, mut root, .. } = self.latest();
        let mut replies = BTreeMap::new();
        for (place, transaction) in block.transactions().enumerate() {
            let effect = state.check(transaction.bytes);
            let done = effect.and_then(|effect| Arc::make_mut(&mut state).perform(effect, context));
            // A refusal is an outcome, and not an error: that would stop every honest node.
            if let Err(refusal) = done {
                replies.insert(place, refusal.to_string().into());
            }
        }
        if block.summary.transactions > 0 {
            root = state.root();
        }
        let (height, mut versions) = (block.summary.height, self.versions());
        versions.insert(height, Version { height, root, state });
        versions.retain(|height, _| *height >= block.summary.result.height);
        Ok(Applied { root, replies })
    }

    fn gate(&self) -> Option<Gate> {
        let ledger = self.clone();
        Some(Arc::new(move |transaction| {
            let checked = ledger.latest().state.check(transaction.bytes);
            checked.map(drop).map_err(|refusal| refusal.to_string())
        }))
    }
}
