//! The state behind the lock that the store and its readers share.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rota_engine::{Export, Height};

use super::disk::damage::Damage;
use super::disk::table::Scrubber;
use super::error::KvError;
use super::state::State;

#[derive(Clone)]
pub(super) struct Shared {
    /// Readers get it between blocks. It is `None` once the store is dropped.
    state: Arc<Mutex<Option<State>>>,
    pub damage: Damage,
    pub scrubber: Scrubber,
}

// The note of damage is set once, so no panic can leave it half written.
impl UnwindSafe for Shared {}
impl RefUnwindSafe for Shared {}

impl Shared {
    pub fn new(state: State, damage: Damage) -> Self {
        let scrubber = state.scrubber();
        Self { state: Arc::new(Mutex::new(Some(state))), damage, scrubber }
    }

    /// Fails from the moment that any damage is known.
    pub fn with<T>(
        &self,
        act: impl FnOnce(&mut State) -> Result<T, KvError>,
    ) -> Result<T, KvError> {
        let mut state = self.lock();
        let state = state.as_mut().ok_or(KvError::Closed)?;
        self.damage.guard(|| act(state))
    }

    /// The height of the present state, and the means to write it out while blocks go on.
    pub fn export(&self) -> Result<(Height, Export), KvError> {
        let (frozen, damage) = (self.with(|state| state.freeze())?, self.damage.clone());
        Ok((frozen.height, Box::new(move |out| Ok(damage.guard(|| frozen.contents().write(out))?))))
    }

    /// Reads what is held in memory, unless the store is closed.
    pub fn peek<T>(&self, read: impl FnOnce(&State) -> T) -> Option<T> {
        self.lock().as_ref().map(read)
    }

    pub fn close(&self) {
        self.lock().take();
    }

    fn lock(&self) -> MutexGuard<'_, Option<State>> {
        // A panic in a block leaves the state torn, which it reports itself.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
