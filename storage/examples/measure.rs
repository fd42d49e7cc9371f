//! Measures the store on the disk that holds `DIR`. Memory figures need Linux.
//!
//! - `write DIR BLOCKS BYTES BLOCKS_PER_SYNC` makes a store and appends what the engine does for
//!   each block, with a batch of `BYTES`.
//! - `prune DIR BLOCKS BYTES BLOCKS_PER_SYNC RETAIN` does the same while another thread prunes all
//!   but the last `RETAIN` blocks.
//! - `restart DIR...` opens those stores again, all in one process.

use std::path::Path;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rota_engine::{BoxError, Record, Store};
use rota_storage::DiskStore;

const AUTHORS: u64 = 4;

fn main() -> Result<(), BoxError> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["write", dir, blocks, bytes, per_sync] => {
            write(dir.as_ref(), blocks.parse()?, bytes.parse()?, per_sync.parse()?, None)
        }
        ["prune", dir, blocks, bytes, per_sync, retain] => {
            let retain = Some(retain.parse()?);
            write(dir.as_ref(), blocks.parse()?, bytes.parse()?, per_sync.parse()?, retain)
        }
        ["restart", ref dirs @ ..] if !dirs.is_empty() => restart(dirs),
        _ => Err("usage: measure write DIR BLOCKS BYTES BLOCKS_PER_SYNC \
            | prune DIR BLOCKS BYTES BLOCKS_PER_SYNC RETAIN | restart DIR..."
            .into()),
    }
}

/// A table, a group within it, a height and a digest, in the manner of the engine's keys.
fn key(table: u8, group: u64, height: u64) -> Vec<u8> {
    let height = height.to_be_bytes();
    [&[table][..], &group.to_be_bytes(), &height, blake3::hash(&height).as_bytes()].concat()
}

fn write(
    dir: &Path,
    blocks: u64,
    bytes: usize,
    per_sync: u64,
    retain: Option<u64>,
) -> Result<(), BoxError> {
    let store = &DiskStore::create(dir)?;
    // A batch that does not compress.
    let mut large = vec![0; bytes];
    blake3::Hasher::new().finalize_xof().fill(&mut large);
    let (small, large) = (Bytes::from(vec![1; 300]), Bytes::from(large));
    let mut times = Vec::new();
    let start = Instant::now();
    std::thread::scope(|scope| {
        let (horizons, due) = sync_channel::<u64>(1);
        let pruner = scope.spawn(move || {
            due.iter().try_for_each(|horizon| {
                let horizon = horizon.to_be_bytes();
                store.prune(&|key| b"tbc".contains(&key[0]) && key[9..17] < horizon[..])
            })
        });
        for height in 1..=blocks {
            let mut records = vec![
                Record { key: key(b't', height % AUTHORS, height), value: large.clone() },
                Record { key: key(b'b', 0, height), value: small.clone() },
                Record { key: key(b'c', 0, height), value: small.clone() },
                Record { key: b"q".into(), value: small.clone() },
                Record { key: b"v".into(), value: small.clone() },
            ];
            if height.is_multiple_of(10_000) {
                records.push(Record { key: key(b'e', 0, height), value: small.clone() });
            }
            let begun = Instant::now();
            store.append(&records)?;
            if height.is_multiple_of(per_sync) {
                store.sync()?;
                times.push(begun.elapsed());
            }
            let Some(retain) = retain else { continue };
            if height.is_multiple_of(retain.div_ceil(10)) {
                horizons.send(height.saturating_sub(retain))?;
            }
            if height.is_multiple_of(blocks.div_ceil(10)) {
                let (all, sled) = (size(dir) >> 10, size(&dir.join("index/sled")) >> 10);
                println!("after {height} blocks: {all} KiB on disk, {sled} KiB of it sled");
            }
        }
        drop(horizons);
        pruner.join().expect("pruning does not panic")
    })?;
    let rate = blocks as f64 / start.elapsed().as_secs_f64();
    times.sort();
    let at = |percent: usize| times.get(times.len() * percent / 100).copied().unwrap_or_default();
    let longest = times.last().copied().unwrap_or_default();
    println!("{rate:.0} blocks/s, {:.0} MB/s", rate * bytes as f64 / 1e6);
    println!("append and sync: p50 {:.1?}, p99 {:.1?}, max {longest:.1?}", at(50), at(99));
    settle(store);
    memory()
}

/// Files that are removed meanwhile count for nothing.
fn size(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

fn restart(dirs: &[&str]) -> Result<(), BoxError> {
    let start = Instant::now();
    let stores: Result<Vec<_>, _> = dirs.iter().map(|dir| DiskStore::open(dir.as_ref())).collect();
    let stores = stores?;
    println!("open after {:.1?}", start.elapsed());
    stores.iter().for_each(settle);
    println!("sled checked after {:.1?}", start.elapsed());
    for (number, store) in stores.iter().enumerate() {
        let last = store.last_key(&key(b'c', 0, 0)..=&key(b'c', 0, u64::MAX))?;
        let blocks = u64::from_be_bytes(last.ok_or("the store is empty")?[9..17].try_into()?);
        for (order, step) in [("consecutive", 1), ("scattered", 7_368_787)] {
            let start = Instant::now();
            for n in 0..1000 {
                store.get(&key(b'b', 0, 1 + n * step % blocks))?;
            }
            if number == 0 {
                println!("get of {order} old blocks: {:.0?}", start.elapsed() / 1000);
            }
        }
    }
    memory()
}

fn settle(store: &DiskStore) {
    while store.index_backlog() > 0 {
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn memory() -> Result<(), BoxError> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let wanted = |line: &&str| line.starts_with("VmHWM") || line.starts_with("VmRSS");
    status.lines().filter(wanted).for_each(|line| println!("{line}"));
    Ok(())
}
