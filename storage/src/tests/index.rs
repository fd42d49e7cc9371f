//! Whatever happens to the index, answers come from the journal.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::*;

/// Right at once, right once sled has caught up, and right on the next start.
pub fn assert_heals(dir: &Path, model: &Model) {
    for _ in 0..2 {
        let store = DiskStore::open(dir).unwrap();
        assert_eq!(&contents(&store), model);
        wait_for_index(&store);
        assert_eq!(&contents(&store), model);
    }
}

fn replace_index(dir: &Path, from: &Path) {
    fs::remove_dir_all(dir.join("index")).unwrap();
    copy_into(&from.join("index"), &dir.join("index"));
}

#[test]
fn a_deleted_index_is_rebuilt() {
    for part in ["index", "index/sled"] {
        let (dir, model) = filled(60);
        fs::remove_dir_all(dir.path().join(part)).unwrap();
        assert_heals(dir.path(), &model);
    }
}

#[test]
fn a_garbled_index_is_rebuilt() {
    let (whole, model) = filled(60);
    let changes: [fn(&mut Vec<u8>); 6] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.fill(0),
        |bytes| bytes.fill(0xff),
        |bytes| bytes.iter_mut().skip(100).step_by(997).for_each(|byte| *byte ^= 0x10),
        |bytes| bytes.iter_mut().skip(2000).take(512).for_each(|byte| *byte = 0),
    ];
    for change in changes {
        for part in ["index", "index/sled/db"] {
            let dir = copy(whole.path());
            let all = files(dir.path());
            let chosen = all.keys().filter(|file| file.starts_with(dir.path().join(part)));
            chosen.for_each(|file| edit(file, change));
            assert_heals(dir.path(), &model);
        }
    }
}

#[test]
fn a_tree_that_opens_but_has_lost_a_write_is_not_believed() {
    let (whole, model) = filled(60);
    let dir = copy(whole.path());
    let edited = copy(&dir.path().join("index/sled"));
    let db = open_sled(edited.path());
    assert!(db.pop_max().unwrap().is_some());
    db.flush().unwrap();
    copy_into(edited.path(), &dir.path().join("index/sled"));
    assert_heals(dir.path(), &model);
}

#[test]
fn an_index_that_is_behind_ahead_or_from_another_history_is_not_believed() {
    let (past, past_model) = filled(30);
    let (present, mut model) = (copy(past.path()), past_model.clone());
    extend(present.path(), &mut model, 30..60);
    let (fork, mut fork_model) = (copy(past.path()), past_model.clone());
    extend(fork.path(), &mut fork_model, 100..160);
    let (other, _) = filled(20);

    for (journal, model, index) in [
        (&present, &model, &past),
        (&past, &past_model, &present),
        (&fork, &fork_model, &present),
        (&present, &model, &other),
    ] {
        let dir = copy(journal.path());
        replace_index(dir.path(), index.path());
        assert_heals(dir.path(), model);
    }
}

#[test]
fn an_intact_tree_is_used_again_and_a_read_needs_only_one_key_list() {
    let (whole, model) = filled(60);
    let dir = copy(whole.path());
    let list = dir.path().join("index/0000000003.keys");
    fs::remove_file(&list).unwrap();
    let store = DiskStore::open(dir.path()).unwrap();
    wait_for_index(&store);
    assert_eq!(store.get(&[0; 4]).unwrap().unwrap(), "value 0");
    assert!(!list.exists());
    assert_eq!(contents(&store), model);
}

#[test]
fn keys_that_grow_take_one_entry_in_sled_for_each_prefix_and_segment() {
    let dir = TempDir::new().unwrap();
    let limits = Limits { bytes: 1 << 20, keys: 300 };
    let store = DiskStore::create(dir.path()).unwrap().with_limits(limits);
    let key = |n: u32| [&[n as u8 % 2][..], &n.to_be_bytes()].concat();
    let mut model = Model::new();
    for n in 0..1000 {
        append(&store, &mut model, &[record(key(n), n.to_string()), record("vote", n.to_string())]);
    }
    wait_for_index(&store);
    assert_eq!(contents(&store), model);
    drop(store);
    assert_eq!(tree_entries(dir.path()).len(), 3 * 2 + 1);
}

#[test]
fn key_lists_of_many_pages_answer_alone_while_sled_cannot_start() {
    let dir = TempDir::new().unwrap();
    drop(DiskStore::create(dir.path()).unwrap());
    fs::create_dir(dir.path().join("index")).unwrap();
    fs::write(dir.path().join("index/sled"), "in the way").unwrap();
    let limits = Limits { bytes: 1 << 20, keys: 200 };
    let store = DiskStore::open(dir.path()).unwrap().with_limits(limits);
    let key = |n: u32| [&n.to_be_bytes()[..], &[0; 100]].concat();
    let mut model = Model::new();
    let records: Vec<_> = (0..700).map(|n| record(key(n * 14 % 1000), n.to_string())).collect();
    append(&store, &mut model, &records);
    for n in 0..1002 {
        model::ask(&store, &model, &key(n), &key(n + n % 150), n as usize % 90);
    }
    assert_eq!(store.index_backlog(), 3);
}

#[test]
fn readers_miss_nothing_while_keys_move_between_layers() {
    const COUNT: u32 = 1500;
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap().with_limits(SMALL);
    let written = AtomicU32::new(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for n in 1..=COUNT {
                let bytes = n.to_be_bytes();
                store.append(&[record(bytes, bytes), record("latest", bytes)]).unwrap();
                written.store(n, SeqCst);
            }
        });
        while !writer.is_finished() {
            let n = written.load(SeqCst);
            if n == 0 {
                continue;
            }
            let (now, earlier) = (n.to_be_bytes(), (n - n.min(30) + 1).to_be_bytes());
            assert!(store.get(b"latest").unwrap().unwrap()[..] >= now[..]);
            assert_eq!(store.get(&earlier).unwrap().unwrap()[..], earlier);
            assert_eq!(store.keys(&earlier..=&now, 99).unwrap().len() as u32, n.min(30));
            assert!(store.last_key(&[0]..=&[1]).unwrap().unwrap()[..] >= now[..]);
        }
    });
}
