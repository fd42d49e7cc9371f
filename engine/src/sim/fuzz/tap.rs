//! Keeps the latest messages of each kind that a simulation sends.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::discriminant;
use std::rc::Rc;
use std::time::Duration;

use super::script::Script;
use crate::io::Message;
use crate::sim::simulation::Simulation;

const KEPT_PER_KIND: usize = 8;

#[derive(Default)]
pub(super) struct Tap {
    /// By kind, so that a rare kind is picked as often as a common one. Newest first.
    pub kinds: Vec<VecDeque<Message>>,
    /// A host whose messages are kept, but not delivered.
    pub gagged: Option<usize>,
    /// The last message of each kind that the gag has stopped, oldest first.
    pub stopped: Vec<Message>,
}

impl Tap {
    pub fn install(simulation: &mut Simulation) -> Rc<RefCell<Self>> {
        let tap = Rc::new(RefCell::new(Self::default()));
        let shared = tap.clone();
        simulation.filter = Some(Box::new(move |from, _, message| {
            shared.borrow_mut().passes(from, message).then_some(Duration::ZERO)
        }));
        tap
    }

    fn passes(&mut self, from: usize, message: &Message) -> bool {
        let is_alike = |other: &Message| discriminant(other) == discriminant(message);
        match self.kinds.iter_mut().find(|kept| is_alike(&kept[0])) {
            Some(kept) if kept[0] == *message => {}
            Some(kept) => {
                kept.truncate(KEPT_PER_KIND - 1);
                kept.push_front(message.clone());
            }
            None => self.kinds.push([message.clone()].into()),
        }
        if self.gagged == Some(from) {
            self.stopped.retain(|other| !is_alike(other));
            self.stopped.push(message.clone());
        }
        self.gagged != Some(from)
    }

    pub fn pick(&self, script: &mut Script) -> Option<Message> {
        let kept = self.kinds.get(script.below(self.kinds.len().max(1)))?;
        Some(kept[script.below(kept.len())].clone())
    }
}
