//! Measures the store on the disk that holds `DIR`. Memory figures need Linux.
//!
//! `write DIR BLOCKS BYTES BLOCKS_PER_SYNC` makes a store and appends, for each block, a value of
//! `BYTES`, a small one and a voting record. `restart DIR` opens that store again.

use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rota_engine::{BoxError, Record, Store};
use rota_storage::DiskStore;

fn main() -> Result<(), BoxError> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["write", dir, blocks, bytes, per_sync] => {
            write(dir.as_ref(), blocks.parse()?, bytes.parse()?, per_sync.parse()?)
        }
        ["restart", dir] => restart(dir.as_ref()),
        _ => Err("usage: measure write DIR BLOCKS BYTES BLOCKS_PER_SYNC | restart DIR".into()),
    }
}

fn by_height(height: u64) -> Vec<u8> {
    [&b"h"[..], &height.to_be_bytes()].concat()
}

fn by_id(height: u64) -> Vec<u8> {
    [&b"i"[..], blake3::hash(&height.to_be_bytes()).as_bytes()].concat()
}

fn write(dir: &Path, blocks: u64, bytes: usize, per_sync: u64) -> Result<(), BoxError> {
    let store = DiskStore::create(dir)?;
    let (small, large) = (Bytes::from(vec![1; 300]), Bytes::from(vec![2; bytes]));
    let mut times = Vec::new();
    let start = Instant::now();
    for height in 1..=blocks {
        let records = [
            Record { key: by_id(height), value: large.clone() },
            Record { key: by_height(height), value: small.clone() },
            Record { key: b"vote".into(), value: small.clone() },
        ];
        let begun = Instant::now();
        store.append(&records)?;
        if height.is_multiple_of(per_sync) {
            store.sync()?;
            times.push(begun.elapsed());
        }
    }
    let rate = blocks as f64 / start.elapsed().as_secs_f64();
    times.sort();
    let at = |percent: usize| times.get(times.len() * percent / 100).copied().unwrap_or_default();
    println!("{rate:.0} blocks/s, {:.0} MB/s", rate * bytes as f64 / 1e6);
    println!("append and sync: p50 {:.1?}, p99 {:.1?}", at(50), at(99));
    settle(&store, start)
}

fn restart(dir: &Path) -> Result<(), BoxError> {
    let start = Instant::now();
    let store = DiskStore::open(dir)?;
    println!("open after {:.0?}", start.elapsed());
    store.last_key(&by_height(0)..=&by_height(u64::MAX))?;
    reads(&store)?;
    settle(&store, start)?;
    reads(&store)
}

fn reads(store: &DiskStore) -> Result<(), BoxError> {
    let start = Instant::now();
    for n in 0..20 {
        store.get(&by_id(u64::MAX - n))?;
    }
    println!("get of an absent key: {:.0?}", start.elapsed() / 20);
    Ok(())
}

fn settle(store: &DiskStore, start: Instant) -> Result<(), BoxError> {
    while store.index_backlog() > 0 {
        std::thread::sleep(Duration::from_millis(5));
    }
    println!("sled complete after {:.1?}", start.elapsed());
    let status = std::fs::read_to_string("/proc/self/status")?;
    status.lines().filter(|line| line.starts_with("VmHWM")).for_each(|line| println!("{line}"));
    Ok(())
}
