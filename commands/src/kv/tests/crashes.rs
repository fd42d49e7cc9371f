//! What a crash can leave in the store's directory. A file is synced before it is renamed, so that is
//! part of a draft, or a new run beside those that it replaces.

use std::fs;
use std::io::{self, Read};

use rota_engine::Snapshots;

use super::snapshots::export;
use super::*;

fn block(height: u64) -> Vec<Raw> {
    let id = height.to_string();
    let own = raw(Operation::Put(write(&id, Some(&id)), &[height as u8; 9000]));
    let delete = raw(Operation::Delete(write(&(height / 2).to_string(), None)));
    vec![put("last", id.as_bytes()), own, delete]
}

#[test]
fn with_any_of_the_replaced_runs_and_a_draft_left_over_it_opens_at_its_last_checkpoint() {
    let (mut victim, mut ever) = (store(), std::collections::BTreeMap::new());
    for height in 1..=12 {
        apply(&mut victim, 0, &block(height));
        victim.flush().unwrap();
        wait_for_merges(&mut victim);
        let read = |path: PathBuf| (path.file_name().unwrap().to_owned(), fs::read(path).unwrap());
        ever.extend(runs(victim.1.path()).into_iter().map(read));
    }
    let (truth, in_use) = (export(&mut victim), runs(victim.1.path()));
    assert!(ever.len() > 2 * in_use.len(), "nothing was merged");
    let Temporary(victim, dir) = victim;
    drop(victim);
    for every in 1..4 {
        for (name, bytes) in ever.iter().step_by(every) {
            fs::write(dir.path().join("state").join(name), bytes).unwrap();
        }
        fs::write(dir.path().join("state/12-12.new"), "half a run").unwrap();
        assert_eq!(verify(dir.path()).unwrap(), Some(Height(12)));
        assert!(export(&mut KvStore::open(dir.path()).unwrap()) == truth);
        assert_eq!(runs(dir.path()), in_use);
    }
}

#[test]
fn after_a_checkpoint_has_failed_nothing_more_is_saved_or_read() {
    let mut victim = store();
    apply(&mut victim, 0, &block(1));
    victim.flush().unwrap();
    apply(&mut victim, 0, &block(2));
    let obstacle = victim.1.path().join("state/1-1.new");
    fs::create_dir(&obstacle).unwrap();
    assert!(victim.flush().is_err());
    fs::remove_dir(obstacle).unwrap();
    assert!(victim.flush().is_err() && victim.freeze().is_err());
    assert_eq!(last_checkpoint(victim.1.path()).unwrap().0, Height(1));
}

#[test]
fn an_import_that_breaks_off_leaves_the_old_state_or_none() {
    let mut source = store();
    let puts: Vec<_> = (0..12).map(|key| put(&key.to_string(), &vec![key; 1 << 20])).collect();
    apply(&mut source, 0, &puts);
    let (snapshot, empty) = (export(&mut source), export(&mut store()));
    for (megabytes, is_kept) in [(2, true), (10, false)] {
        let Temporary(mut victim, dir) = store();
        apply(&mut victim, 0, &[put("old", b"value")]);
        let old = export(&mut victim);
        assert!(
            victim
                .import(Height(4), &mut io::Cursor::new(&snapshot).take(megabytes << 20))
                .is_err()
        );
        drop(victim);
        let mut reopened = KvStore::open(dir.path()).unwrap();
        assert_eq!(reopened.last_applied().0, Height(is_kept.into()));
        assert!(export(&mut reopened) == *if is_kept { &old } else { &empty });

        reopened.import(Height(4), &mut &snapshot[..]).unwrap();
        drop(reopened);
        assert!(export(&mut KvStore::open(dir.path()).unwrap()) == snapshot);
    }
}
