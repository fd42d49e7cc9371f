//! What the applications of a run have done that a failure may go back to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use crate::committee::Committee;
use crate::primitives::{Digest, Epoch, Height, PublicKey};

pub(super) type SharedConduct = Arc<Mutex<Conduct>>;

#[derive(Default)]
pub(super) struct Conduct {
    /// Those of the hosts.
    keys: BTreeSet<PublicKey>,
    /// The first that any gave for each height.
    roots: BTreeMap<Height, Digest>,
    /// The first height for which one gave another.
    pub differs_at: Option<Height>,
    /// The last committee for each epoch that the application itself named.
    pub named: BTreeMap<Epoch, Committee>,
    /// Whether one of those has a key that no host has.
    pub has_named_unknown: bool,
}

impl Conduct {
    pub fn shared(keys: impl Iterator<Item = PublicKey>) -> SharedConduct {
        Arc::new(Mutex::new(Self { keys: keys.collect(), ..Self::default() }))
    }

    /// An application has applied a block. It fails if the simulator cannot go on from there.
    pub fn note(
        &mut self,
        height: Height,
        root: Digest,
        named: Option<&Committee>,
    ) -> Result<(), String> {
        if *self.roots.entry(height).or_insert(root) != root {
            self.differs_at.get_or_insert(height);
        }
        let Some(named) = named else { return Ok(()) };
        if let Some(one) = named.spec().validators.iter().find(|one| !self.keys.contains(&one.key))
        {
            self.has_named_unknown = true;
            return Err(format!("it names the validator {:?}, whose key no host has", one.name));
        }
        self.named.insert(named.epoch(), named.clone());
        Ok(())
    }
}
