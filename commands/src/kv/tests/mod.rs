mod approvals;
mod crashes;
mod damage;
mod files;
mod model;
mod rules;
mod snapshots;
mod space;
mod table;
mod upgrade;

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rota_engine::{
    Application, Applied, Committee, CommitteeSpec, Context, Digest, Height, SecretKey, Signer,
    Timestamp, Transaction, Validator, Weight,
};
use tempfile::TempDir;

use super::state::Head;
use super::*;

/// A transaction's kind and bytes.
type Raw = (u8, Vec<u8>);

/// A store, and the directory that goes with it.
struct Temporary(KvStore, TempDir);

impl Deref for Temporary {
    type Target = KvStore;

    fn deref(&self) -> &KvStore {
        &self.0
    }
}

impl DerefMut for Temporary {
    fn deref_mut(&mut self) -> &mut KvStore {
        &mut self.0
    }
}

/// The files that hold the state of the store in `dir`.
fn runs(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir.join("state")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn wait_for_merges(store: &mut KvStore) {
    store.with(|state| state.records().map(|records| records.table.wait_for_merges())).unwrap();
}

/// Whether a scrub of all its files finds nothing.
fn passes_a_scrub(store: &KvStore) -> bool {
    let reader = store.reader();
    std::iter::successors(Some(0), |offset| reader.scrub(*offset)).for_each(drop);
    !reader.is_damaged()
}

fn store() -> Temporary {
    let dir = tempfile::tempdir().unwrap();
    Temporary(KvStore::open(dir.path()).unwrap(), dir)
}

fn raw(operation: Operation) -> Raw {
    let list = operation.encode().unwrap();
    let transaction = list.iter().next().unwrap();
    (transaction.kind, transaction.bytes.to_vec())
}

/// The same write as release 0.1.0 encodes it.
fn in_format_1((kind, mut bytes): Raw) -> Raw {
    bytes[0] = 1;
    (kind, bytes)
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
    apply_in_format(context.block_format(), store, (local, now), block, context)
}

fn apply_in_format(
    format: u32,
    store: &mut KvStore,
    (local, now): (bool, u64),
    block: &[Raw],
    context: &mut Context<'_>,
) -> Result<Applied, KvError> {
    let list = block.iter().map(|(kind, bytes)| (Transaction { kind: *kind, bytes }, local));
    let head = Head { height: store.last_applied().0.next(), timestamp: Timestamp(now), format };
    store.with(|state| state.apply_block(head, list, context))
}

/// Applies the next block as one that release 0.1.0 proposed.
fn apply_old(store: &mut KvStore, now: u64, block: &[Raw]) {
    apply_in_format(1, store, (true, now), block, &mut Context::detached(&SOLO)).unwrap();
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

const LIFETIME: u64 =
    REQUEST_ID_LIFETIME.saturating_add(operation::CLOCK_MARGIN).as_millis() as u64;
