//! A disk that dies at any step, and keeps any part of what was not synced.

use std::io;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use redb::BackendError;

use super::*;

const SECTOR: usize = 512;

#[derive(Debug, Default)]
struct Platters {
    cached: Vec<u8>,
    synced: Vec<u8>,
    steps_left: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<Platters>>);

impl Disk {
    fn step(&self, change: impl FnOnce(&mut Platters)) -> Result<(), BackendError> {
        let mut platters = self.0.lock().unwrap();
        if let Some(left) = &mut platters.steps_left {
            *left = left.checked_sub(1).ok_or(io::Error::other("the power is out"))?;
        }
        change(&mut platters);
        Ok(())
    }

    fn after_cut(&self, survives: &[bool]) -> Self {
        let platters = self.0.lock().unwrap();
        let mut image = platters.synced.clone();
        image.resize(image.len().max(platters.cached.len()), 0);
        let sectors = image.chunks_mut(SECTOR).zip(platters.cached.chunks(SECTOR));
        for ((old, new), _) in sectors.zip(survives.iter().cycle()).filter(|(_, kept)| **kept) {
            old.copy_from_slice(new);
        }
        let platters = Platters { cached: image.clone(), synced: image, steps_left: None };
        Self(Arc::new(Mutex::new(platters)))
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().unwrap().cached.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        out.copy_from_slice(&self.0.lock().unwrap().cached[offset as usize..][..out.len()]);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.step(|disk| disk.cached.resize(length as usize, 0))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.step(|disk| disk.synced = disk.cached.clone())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.step(|disk| disk.cached[offset as usize..][..data.len()].copy_from_slice(data))
    }
}

fn block(height: u64) -> Vec<Raw> {
    let id = height.to_string();
    let own = raw(Operation::Put(write(&id, Some(&id)), &[height as u8; 9000]));
    vec![put("last", id.as_bytes()), own]
}

#[test]
fn a_power_cut_during_an_import_leaves_the_old_state_or_none_or_the_new() {
    let mut source = store();
    (1..=4).for_each(|height| drop(apply(&mut source, 0, &block(height))));
    let snapshot = snapshots::export(&mut source);
    let mut heights = std::collections::BTreeSet::new();
    for steps in (0..).step_by(3) {
        let disk = Disk::default();
        let mut victim = store_on(disk.clone());
        apply(&mut victim, 0, &[put("old", b"value")]);
        victim.flush().unwrap();
        let old = snapshots::export(&mut victim);
        disk.0.lock().unwrap().steps_left = Some(steps);
        let outcome = victim.with(|state| state.import(Height(4), &mut &snapshot[..], 15_000));
        let mut reopened = store_on(disk.after_cut(&[true, false, steps % 2 == 0]));
        let Height(height) = reopened.last_applied().0;
        let expected = match height {
            0 => snapshots::export(&mut store()),
            1 => old,
            _ => snapshot.clone(),
        };
        assert!(snapshots::export(&mut reopened) == expected, "height {height}, step {steps}");
        heights.insert(height);
        if outcome.is_ok() {
            assert_eq!(height, 4);
            break;
        }
    }
    assert_eq!(heights, [0, 1, 4].into());
}

proptest! {
    #[test]
    fn after_a_power_cut_it_opens_whole_and_no_earlier_than_its_last_flush(
        steps in 0..250usize,
        survives in prop::collection::vec(any::<bool>(), 1..40),
    ) {
        let disk = Disk::default();
        let (mut victim, mut peer) = (store_on(disk.clone()), store());
        victim.flush().unwrap();
        disk.0.lock().unwrap().steps_left = Some(steps);
        let (mut roots, mut flushed) = (vec![root(&peer)], 0);
        for height in 1.. {
            let block = block(height);
            apply(&mut peer, 0, &block);
            roots.push(root(&peer));
            if try_apply(&mut victim, true, 0, &block, &mut Context::detached(&SOLO)).is_err() {
                break;
            }
            if height % 3 == 0 {
                if victim.flush().is_err() {
                    break;
                }
                flushed = height;
            }
        }
        let image = disk.after_cut(&survives);
        disk.0.lock().unwrap().steps_left = None;
        prop_assert!(victim.flush().is_err(), "half a block must never be saved");

        let mut reopened = store_on(image);
        let Height(height) = reopened.last_applied().0;
        prop_assert!(height >= flushed);
        prop_assert!(passes_a_scrub(&reopened), "a torn write is no damage");
        prop_assert_eq!(root(&reopened), roots[height as usize]);
        for key in 1..roots.len() as u64 {
            let found = apply(&mut reopened, 0, &[get(&key.to_string())]).remove(0).value;
            prop_assert_eq!(found, vec![key as u8; if key <= height { 9000 } else { 0 }]);
        }
    }
}
