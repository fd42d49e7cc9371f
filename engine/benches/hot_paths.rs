//! What a validator does for every message, request and block.
//!
//! Run with `cargo bench -p rota-engine --features sim --bench hot_paths`.

use std::hint::black_box;
use std::time::Duration;

use bytes::Bytes;
use criterion::{BatchSize, Criterion, Throughput};
use rota_engine::sim::{Setup, Signatures, Simulation};
use rota_engine::{SecretKey, Signer, Transactions};

/// Transactions of 512 bytes.
fn payload(count: usize) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..count).map(|_| (0..512).map(|_| random.u8(..)).collect()).collect()
}

fn list(items: &[Vec<u8>]) -> Transactions {
    Transactions::new(items.iter().map(Vec::as_slice)).unwrap()
}

fn signatures(criterion: &mut Criterion) {
    let (key, message) = (SecretKey::from_seed([7; 32]), [1; 96]);
    let (public, signature) = (key.public_key(), key.sign(&message).unwrap());
    let mut group = criterion.benchmark_group("signature");
    group.bench_function("sign", |bencher| bencher.iter(|| key.sign(black_box(&message))));
    // This includes unpacking the key, which a validator does only once for each member.
    group.bench_function("verify", |bencher| {
        bencher.iter(|| assert!(public.verifies(black_box(&message), &signature)));
    });
}

fn transactions(criterion: &mut Criterion) {
    let items = payload(512);
    let body = Bytes::from(borsh::to_vec(&items).unwrap());
    let wire = borsh::to_vec(&list(&items)).unwrap();
    let mut group = criterion.benchmark_group("transactions");
    group.throughput(Throughput::Elements(items.len() as u64));
    group.bench_function("build", |bencher| bencher.iter(|| list(black_box(&items))));
    group.bench_function("parse_request", |bencher| {
        bencher.iter(|| Transactions::from_borsh(black_box(body.clone())).unwrap());
    });
    group.bench_function("parse_wire", |bencher| {
        bencher.iter(|| borsh::from_slice::<Transactions>(black_box(&wire)).unwrap());
    });
}

/// The work of the whole committee and of the simulator's checks, with real signatures and
/// encoding. Each block brings one new transaction. Criterion's "elements" are blocks.
fn blocks(criterion: &mut Criterion) {
    const BLOCKS: usize = 16;
    let one = list(&payload(1));
    let advance = |simulation: &mut Simulation, blocks| {
        for _ in 0..blocks {
            let height = simulation.chain().len();
            simulation.submit(height % simulation.hosts(), one.clone());
            let has_grown = |now: &Simulation| now.chain().len() > height;
            assert!(simulation.run_until(Duration::from_secs(10), has_grown).unwrap());
        }
    };
    let mut group = criterion.benchmark_group("simulated_blocks");
    group.sample_size(10).throughput(Throughput::Elements(BLOCKS as u64));
    for validators in [4, 16] {
        let start = || {
            let setup = Setup { signatures: Signatures::Real, ..Setup::equal(validators) };
            let mut simulation = Simulation::new(setup).unwrap();
            advance(&mut simulation, 4);
            simulation
        };
        group.bench_function(format!("{validators}_validators"), |bencher| {
            bencher.iter_batched_ref(start, |run| advance(run, BLOCKS), BatchSize::PerIteration);
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    signatures(&mut criterion);
    transactions(&mut criterion);
    blocks(&mut criterion);
    criterion.final_summary();
}
