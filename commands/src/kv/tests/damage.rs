//! Bytes of the store's file that change, while it is closed and while it is open.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rota_engine::Snapshots;

use super::power_cut::Disk;
use super::*;
use crate::kv::disk::directory::{DAMAGED, STATE};

const KEYS: usize = 150;

fn value(key: usize) -> Vec<u8> {
    vec![key as u8; if key == 0 { 9000 } else { key }]
}

fn once(key: usize) -> Raw {
    raw(Operation::Put(write(&format!("key{key}"), Some(&format!("id{key}"))), &value(key)))
}

/// Puts something in every table, and enough that they have branches.
pub fn fill(store: &mut KvStore) {
    let pair = committee(&[1, 1]);
    let next = CommitteeSpec { epoch: rota_engine::Epoch(1), ..pair.spec().clone() };
    let approval = Approval::sign(&pair, next, 0, &key(0)).unwrap().to_bytes();
    let block: Vec<_> = (0..KEYS).map(once).chain([(2, approval)]).collect();
    try_apply(store, true, 0, &block, &mut Context::detached(&pair)).unwrap();
    store.flush().unwrap();
}

/// Reads, retries, expires and exports all that [`fill`] stored, and gives what each step showed.
/// It ends at the first error.
fn exercise(store: &mut KvStore) -> (Vec<Digest>, Result<(), KvError>) {
    let mut seen = vec![root(store)];
    let gets: Vec<_> = (0..KEYS + 5).map(|key| get(&format!("key{key}"))).collect();
    let retries: Vec<_> = (0..KEYS).step_by(7).map(once).collect();
    let mut run = || {
        for (now, block) in [(1, &gets[..]), (1, &retries), (LIFETIME, &[])] {
            let applied = try_apply(store, true, now, block, &mut Context::detached(&SOLO))?;
            seen.push(applied.root);
            seen.extend(applied.replies.values().map(|reply| hash(reply)));
        }
        let mut snapshot = Vec::new();
        let exported = store.export().and_then(|export| export(&mut snapshot));
        exported.map_err(|error| *error.downcast::<KvError>().unwrap())?;
        seen.push(hash(&snapshot));
        Ok(())
    };
    let outcome = run();
    (seen, outcome)
}

/// A closed store, and its file's bytes.
fn filled() -> (tempfile::TempDir, Vec<u8>) {
    let dir = tempfile::tempdir().unwrap();
    fill(&mut KvStore::open(dir.path()).unwrap());
    let image = fs::read(dir.path().join(STATE)).unwrap();
    (dir, image)
}

fn in_memory(image: &[u8]) -> Disk {
    let backend = Disk::default();
    backend.set_len(image.len() as u64).unwrap();
    backend.write(0, image).unwrap();
    backend
}

pub fn flip(file: &Path, offset: u64) {
    let file = fs::File::options().read(true).write(true).open(file).unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << (offset % 8)], offset).unwrap();
}

/// One in each page: by turns near its start, where its structure is, and anywhere.
fn offsets(image: &[u8]) -> impl Iterator<Item = usize> {
    let pages = image.chunks(4608).enumerate();
    let written = pages.filter(|(_, page)| page[..512] != [0; 512]).map(|(number, _)| number);
    written.map(|page| page * 4608 + if page % 2 == 0 { page % 13 } else { page * 769 % 4608 })
}

#[test]
fn a_changed_byte_anywhere_gives_no_wrong_answer_and_is_found() {
    let (_, image) = filled();
    let (truth, outcome) = exercise(&mut store_on(in_memory(&image)));
    outcome.unwrap();
    let (mut at_open, mut in_use, mut by_scrub) = (0, 0, 0);
    for (case, offset) in offsets(&image).chain((0..320).step_by(9)).enumerate() {
        let file = in_memory(&image);
        let open = (case % 3 > 0).then(|| store_on(file.clone()));
        let mut byte = [0];
        file.read(offset as u64, &mut byte).unwrap();
        file.write(offset as u64, &[byte[0] ^ 1 << (offset % 8)]).unwrap();
        let mut store = match open.map_or_else(|| try_store_on(file), Ok) {
            Err(KvError::Damaged(_)) => {
                at_open += 1;
                continue;
            }
            store => store.unwrap(),
        };
        let (seen, outcome) = exercise(&mut store);
        assert!(truth.starts_with(&seen), "offset {offset}");
        match outcome {
            Err(KvError::Damaged(_)) => in_use += 1,
            // Nothing read the page, and it may have been written anew since.
            Ok(()) => by_scrub += usize::from(!passes_a_scrub(&store)),
            Err(error) => panic!("offset {offset}: {error}"),
        }
    }
    assert!(at_open > 10 && in_use > 10 && by_scrub > 0, "{at_open}, {in_use}, {by_scrub}");
}

#[test]
fn verifying_finds_any_changed_byte_and_changes_none() {
    let (dir, image) = filled();
    let file = dir.path().join(STATE);
    for offset in offsets(&image).chain([image.len() - 1]) {
        flip(&file, offset as u64);
        assert!(matches!(verify(dir.path()), Err(KvError::Damaged(_))), "offset {offset}");
        flip(&file, offset as u64);
    }
    assert_eq!(verify(dir.path()).unwrap(), Some(Height(1)));
    assert!(fs::read(file).unwrap() == image);
}

#[test]
fn a_sector_that_is_lost_or_misplaced_is_not_taken_for_data() {
    let (_, image) = filled();
    let at = image.windows(100).position(|bytes| bytes == value(100)).unwrap() / 512 * 512;
    for other in [&[0; 512], &image[at + 512..][..512]] {
        let file = in_memory(&image);
        let mut store = store_on(file.clone());
        file.write(at as u64, other).unwrap();
        let (_, outcome) = exercise(&mut store);
        assert!(matches!(outcome, Err(KvError::Damaged("a sector fails its checksum"))));
    }
}

#[tokio::test]
async fn a_store_that_was_found_damaged_refuses_everything_and_opens_empty() {
    let (dir, image) = filled();
    let mut open = KvStore::open(dir.path()).unwrap();
    let (reader, export) = (open.reader(), open.export().unwrap());
    assert!(passes_a_scrub(&open) && reader.is_sound());
    flip(&dir.path().join(STATE), image.len() as u64 / 2);
    assert!(!passes_a_scrub(&open) && !reader.is_sound());
    reader.damaged().await;
    assert!(matches!(reader.get("key1".into()).await, Err(KvError::Damaged(_))));
    assert!(export(&mut Vec::new()).is_err() && open.flush().is_err());
    drop(open);
    assert!(dir.path().join(DAMAGED).exists());
    assert_eq!(KvStore::open(dir.path()).unwrap().last_applied(), store().last_applied());
}

#[test]
fn a_file_that_was_cut_short_or_overwritten_opens_empty() {
    let (dir, image) = filled();
    let cuts = [0, 100, 4608, image.len() - 4608, image.len() - 1].map(|end| image[..end].to_vec());
    for bytes in cuts.into_iter().chain([vec![0; image.len()], vec![7; image.len()]]) {
        fs::write(dir.path().join(STATE), &bytes).unwrap();
        assert_eq!(KvStore::open(dir.path()).unwrap().last_applied(), store().last_applied());
        assert!(fs::read(dir.path().join(DAMAGED)).unwrap() == bytes);
        fs::remove_file(dir.path().join(DAMAGED)).unwrap();
    }
}

#[test]
fn a_store_whose_format_file_is_garbled_opens_empty() {
    for garbled in [&b""[..], b"0\n", b"r\n", b"\xb2\n"] {
        let (dir, image) = filled();
        fs::write(dir.path().join("format"), garbled).unwrap();
        KvStore::check_format(dir.path()).unwrap();
        assert!(matches!(verify(dir.path()), Err(KvError::Damaged(_))));
        assert_eq!(KvStore::open(dir.path()).unwrap().last_applied(), store().last_applied());
        assert!(fs::read(dir.path().join(DAMAGED)).unwrap() == image);
        assert_eq!(fs::read_to_string(dir.path().join("format")).unwrap(), "2\n");
    }
}

/// As when the disk drops a write, and an earlier page stays with its true checksum.
#[test]
fn a_stale_value_is_neither_read_nor_exported() {
    let stale = || {
        let mut store = store();
        apply(&mut store, 0, &[put("k", b"new")]);
        store.with(|state| state.records()?.import_value(b"k", b"old")).unwrap();
        store
    };
    let read = try_apply(&mut stale(), true, 0, &[get("k")], &mut Context::detached(&SOLO));
    assert!(matches!(read, Err(KvError::Damaged(_))), "{read:?}");
    let mut store = stale();
    assert!(store.export().unwrap()(&mut Vec::new()).is_err() && store.reader().is_damaged());
}
