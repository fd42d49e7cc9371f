//! Benchmarks of a node that runs for years. They print figures, and assert nothing about them:
//!
//! ```sh
//! cargo test --release -p rota-integration-tests --test longevity -- --ignored --nocapture
//! ```
//!
//! `ROTA_BENCH_PERCENT=10` runs them at a tenth of their size.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rota::config::NodeConfig;
use rota::kv::KvStore;
use rota::{DataDir, Host, Transactions};
use rota_integration_tests::{Node, Setup};
use tempfile::TempDir;

const ROTA: Setup = Setup(env!("CARGO_BIN_EXE_rota-under-test"));
const DAY: Duration = Duration::from_secs(24 * 3600);

fn scaled(size: u64) -> u64 {
    size * env::var("ROTA_BENCH_PERCENT").map_or(100, |text| text.parse().unwrap()) / 100
}

/// What the files under `path` take, leaving out any that go while it counts.
fn disk_use(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| disk_use(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

#[test]
#[ignore = "a benchmark"]
fn joining_a_gibibyte_from_a_snapshot() {
    const WRITERS: u64 = 4;
    let (values, mut cluster) = (scaled(2048), ROTA.quiet_cluster(1));
    let joiner = cluster.add_follower();
    // So that the snapshot is the only way in.
    cluster[0].configure("retain = '1s'");
    cluster[0].log_routine();
    cluster.configure(|spec| spec.timing.snapshot_interval = DAY);
    cluster[0].start();
    let value = |number: u64| {
        let mut bytes = vec![0; 512 << 10];
        blake3::Hasher::new().update(&number.to_le_bytes()).finalize_xof().fill(&mut bytes);
        bytes
    };
    thread::scope(|scope| {
        for first in 0..WRITERS {
            let (client, numbers) =
                (cluster[0].client(), (first..values).step_by(WRITERS as usize));
            scope.spawn(move || numbers.for_each(|n| _ = client.put(&n.to_string(), &value(n))));
        }
    });
    // One snapshot of the full state, and no other while it is fetched.
    cluster[0].stop();
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(1));
    cluster[0].start();
    let chunks = cluster[0].wait_for_event("snapshot_taken", "")["chunks"].clone();
    cluster[0].wait_for_event("pruned", "");
    cluster[0].stop();
    cluster.configure(|spec| spec.timing.snapshot_interval = DAY);
    cluster[0].start();

    let started = Instant::now();
    cluster[joiner].start();
    cluster[joiner].wait_for_event("snapshot_restored", "");
    let restored = started.elapsed();
    assert!(cluster[joiner].client().get(&(values - 1).to_string()) == Some(value(values - 1)));
    println!(
        "join: a snapshot of {chunks} MiB from one peer is restored in {restored:.1?} and read at \
         {:.1?}; peak memory {} MiB, and {} MiB at the peer",
        started.elapsed(),
        cluster[joiner].peak_memory() >> 20,
        cluster[0].peak_memory() >> 20,
    );
}

/// Runs the lone validator within this process until it has `height` blocks, each submission
/// following the last. Its data is in memory meanwhile, since syncs would take most of the time.
fn grow_chain(node: &Node, height: u64) {
    let (shard, NodeConfig { key, listen, .. }) = (node.shard(), node.config());
    let memory = TempDir::with_prefix_in("rota-bench-", "/dev/shm").unwrap();
    let data = memory.path().join("data");
    let relocate = |from: &Path, to: &Path| {
        assert!(Command::new("mv").args([from, to]).status().unwrap().success());
    };
    relocate(&shard.data, &data);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let host = Host::bind(listen, Arc::new(key)).unwrap();
        let (store, kv) = (DataDir::open(&data).unwrap(), KvStore::open(&data.join("kv")).unwrap());
        let node = host.add_shard(shard.committee, store, kv).await.unwrap();
        let transaction = || Transactions::new([&b"opaque"[..]]).unwrap();
        while node.submit(transaction()).await.unwrap().height.0 < height {}
        host.shutdown().await.unwrap();
    });
    relocate(&data, &shard.data);
    // Or the first restart would pay for writing the copy.
    assert!(Command::new("sync").arg("-f").arg(&shard.data).status().unwrap().success());
}

#[test]
#[ignore = "a benchmark"]
fn restarting_on_a_long_chain() {
    let mut cluster = ROTA.quiet_cluster(1);
    let mut medians = Vec::new();
    for height in [100_000, 1_000_000].map(scaled) {
        let (node, started) = (&mut cluster[0], Instant::now());
        grow_chain(node, height);
        let grown = started.elapsed();
        let (mut times, mut peaks) = (Vec::new(), Vec::new());
        for _ in 0..7 {
            let (client, started) = (node.client(), Instant::now());
            node.spawn();
            while !client.send("PUT", "kv/key", &[], b"value").is_ok_and(|it| it.status == 200) {
                assert!(started.elapsed() < rota_integration_tests::PATIENCE);
                thread::sleep(Duration::from_millis(1));
            }
            times.push(started.elapsed());
            peaks.push(node.peak_memory());
            node.kill();
        }
        times.sort();
        peaks.sort();
        println!(
            "restart: {height} blocks ({} MiB, grown in {grown:.0?}): first write after {:.0?} \
             (median of 7, from {:.0?} to {:.0?}, warm cache); peak memory {:.1} MiB",
            disk_use(&node.shard().data) >> 20,
            times[3],
            times[0],
            times[6],
            peaks[3] as f64 / f64::from(1 << 20),
        );
        medians.push([times[3].as_secs_f64(), peaks[3] as f64]);
    }
    let [time, memory] = [0, 1].map(|figure| medians[1][figure] / medians[0][figure]);
    println!(
        "restart: ten times the blocks take {time:.2} times the time and {memory:.2} times the memory"
    );
}

#[test]
#[ignore = "a benchmark"]
fn disk_use_with_retain() {
    const PACE: Duration = Duration::from_millis(25);
    let mut cluster = ROTA.quiet_cluster(1);
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(2));
    cluster[0].configure("retain = '3s'");
    cluster[0].start();
    let (client, data, started) = (cluster[0].client(), cluster[0].shard().data, Instant::now());
    for megabytes in 1..=scaled(1000) as u32 {
        client.order_megabyte();
        thread::sleep((PACE * megabytes).saturating_sub(started.elapsed()));
        if megabytes % 50 == 0 {
            let (time, used) = (started.elapsed(), disk_use(&data) / 1_000_000);
            println!(
                "retain 3s: after {time:4.1?}, {megabytes:4} MB ordered and {used:3} MB on disk"
            );
        }
    }
}
