mod approvals;
mod damage;
mod files;
mod model;
mod power_cut;
mod rules;
mod snapshots;
mod upgrade;

use std::sync::LazyLock;

use redb::backends::InMemoryBackend;
use redb::{Database, StorageBackend};
use rota_engine::{
    Application, Applied, Committee, CommitteeSpec, Context, Digest, Height, SecretKey, Signer,
    Timestamp, Transaction, Validator, Weight,
};

use super::disk::damage::Damage;
use super::files::Loaded;
use super::*;

/// A transaction's kind and bytes.
type Raw = (u8, Vec<u8>);

fn try_store_on(backend: impl StorageBackend) -> Result<KvStore, KvError> {
    let mut builder = Database::builder();
    // So small that pages are written between checkpoints too.
    builder.set_cache_size(64 << 10);
    builder.set_repair_callback(|_| panic!("opening must not read the whole file"));
    Ok(KvStore::new(Loaded::new(&builder, backend, &Damage::default())?, None))
}

fn store_on(backend: impl StorageBackend) -> KvStore {
    try_store_on(backend).unwrap()
}

/// Whether a scrub of its whole file finds nothing.
fn passes_a_scrub(store: &KvStore) -> bool {
    let reader = store.reader();
    std::iter::successors(Some(0), |offset| reader.scrub(*offset)).for_each(drop);
    !reader.is_damaged()
}

fn store() -> KvStore {
    store_on(InMemoryBackend::new())
}

fn raw(operation: Operation) -> Raw {
    let list = operation.encode().unwrap();
    let transaction = list.iter().next().unwrap();
    (transaction.kind, transaction.bytes.to_vec())
}

fn write(key: &str, id: Option<&str>) -> Write {
    Write { key: key.into(), condition: Condition::Always, request_id: id.map(Into::into) }
}

fn put(key: &str, value: &[u8]) -> Raw {
    raw(Operation::Put(write(key, None), value))
}

fn get(key: &str) -> Raw {
    raw(Operation::Get(key.into()))
}

fn hash(value: &[u8]) -> Digest {
    Digest(blake3::hash(value).into())
}

fn root(store: &KvStore) -> Digest {
    store.last_applied().1
}

fn key(index: u8) -> SecretKey {
    SecretKey::from_seed([index; 32])
}

fn committee(weights: &[u64]) -> Committee {
    let validators = weights.iter().zip(0..).map(|(weight, index)| Validator {
        name: format!("node{index}"),
        key: key(index).public_key(),
        address: format!("127.0.0.1:700{index}"),
        weight: Weight(*weight),
    });
    Committee::new(CommitteeSpec::new("test", validators.collect())).unwrap()
}

static SOLO: LazyLock<Committee> = LazyLock::new(|| committee(&[1]));

fn try_apply(
    store: &mut KvStore,
    local: bool,
    now: u64,
    block: &[Raw],
    context: &mut Context<'_>,
) -> Result<Applied, KvError> {
    let list = block.iter().map(|(kind, bytes)| (Transaction { kind: *kind, bytes }, local));
    store.with(|state| state.apply_block(state.height.next(), Timestamp(now), list, context))
}

/// Applies the next block, and gives the reply to each of its transactions.
fn apply_as(store: &mut KvStore, local: bool, now: u64, block: &[Raw]) -> Vec<Option<Reply>> {
    let height = store.last_applied().0.next();
    let applied = try_apply(store, local, now, block, &mut Context::detached(&SOLO)).unwrap();
    assert_eq!(store.last_applied(), (height, applied.root));
    let reply = |position| applied.replies.get(&position).map(|one| Reply::decode(one).unwrap());
    (0..block.len()).map(reply).collect()
}

fn apply(store: &mut KvStore, now: u64, block: &[Raw]) -> Vec<Reply> {
    apply_as(store, true, now, block).into_iter().flatten().collect()
}

const LIFETIME: u64 = REQUEST_ID_LIFETIME.as_millis() as u64;
