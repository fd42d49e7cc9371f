//! The state behind the lock that the store and its readers share.

use std::sync::{Arc, Mutex, PoisonError};

use super::error::KvError;
use super::state::State;

/// The state, which readers get between blocks. It is `None` once the store is dropped.
#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<Option<State>>>);

impl Shared {
    pub fn new(state: State) -> Self {
        Self(Arc::new(Mutex::new(Some(state))))
    }

    pub fn close(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    pub fn with<T>(
        &self,
        act: impl FnOnce(&mut State) -> Result<T, KvError>,
    ) -> Result<T, KvError> {
        // A panic in a block leaves the state without its transaction, which it reports itself.
        act(self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_mut()
            .ok_or(KvError::Closed)?)
    }
}
