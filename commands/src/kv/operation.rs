//! What clients ask of the store, and its encoding as a transaction.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{Digest, Transaction, Transactions};

/// The longest key. The shortest is one byte.
pub const MAX_KEY_BYTES: usize = 1024;

/// The longest request id. The shortest is one byte.
pub const MAX_REQUEST_ID_BYTES: usize = 128;

/// How long a request id is remembered at least. No number of other requests shortens it, and no
/// faulty minority can (P9).
pub const REQUEST_ID_LIFETIME: Duration = Duration::from_secs(3600);

/// Ids expire by the blocks' timestamps. One block's may be behind real time and a later one's ahead,
/// together by twice `max_clock_drift` and two view timeouts: 40 s by default. Nodes may differ in
/// those settings, so the state cannot follow them.
pub(super) const CLOCK_MARGIN: Duration = Duration::from_secs(300);

const KIND: u8 = 1;
const VERSION: u8 = 1;
/// This, then [`EtagLists`] in borsh, and then a write of one of the other versions.
const VERSION_WITH_LISTS: u8 = 2;
/// Like [`VERSION`], for a write whose request id is kept for [`CLOCK_MARGIN`] longer. An expiry is
/// part of the state root, so the writes that a chain holds already must keep theirs.
const VERSION_WITH_MARGIN: u8 = 3;

/// The most hashes in each of [`EtagLists`].
pub(crate) const MAX_ETAGS: usize = 64;

/// One request to the store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    /// Reads a key in order with the writes around it. A [`KvReader`](super::KvReader) reads without
    /// a transaction.
    Get(Vec<u8>),
    /// Stores a value.
    Put(Write, &'a [u8]),
    /// Removes a key, if it is there.
    Delete(Write),
}

/// What a put and a delete have in common.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Write {
    /// The key to change.
    pub key: Vec<u8>,
    /// What must hold for the change to be made.
    pub condition: Condition,
    /// A repeat of the write with this id changes nothing, and gets the first one's reply.
    pub request_id: Option<Vec<u8>>,
}

/// What a write expects of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Condition {
    /// Nothing.
    Always = 0,
    /// That it has no value.
    Absent = 1,
    /// That it has a value.
    Present = 2,
    /// That its value has this blake3 hash: compare-and-swap.
    Matches(Digest) = 3,
}

impl Condition {
    pub(super) fn holds(self, current: Option<Digest>) -> bool {
        match self {
            Self::Always => true,
            Self::Absent => current.is_none(),
            Self::Present => current.is_some(),
            Self::Matches(expected) => current == Some(expected),
        }
    }
}

/// What a write expects of its key besides its [`Condition`], which has room for only one hash.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct EtagLists {
    /// If given, the key must have a value with one of these hashes.
    pub any_of: Option<Vec<Digest>>,
    /// It must not have a value with one of these.
    pub none_of: Vec<Digest>,
}

impl EtagLists {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn hold(&self, current: Option<Digest>) -> bool {
        let is_in = |list: &Vec<Digest>| current.is_some_and(|current| list.contains(&current));
        self.any_of.as_ref().is_none_or(is_in) && !is_in(&self.none_of)
    }

    /// `operation` under these lists, as a list of one transaction.
    pub fn encode(&self, operation: Operation<'_>) -> Result<Transactions, InvalidOperation> {
        operation.check()?;
        let mut bytes = Vec::new();
        if !self.is_empty() {
            (VERSION_WITH_LISTS, self).serialize(&mut bytes).expect("the lists are short");
        }
        operation.append_to(&mut bytes);
        Transactions::new([Transaction { kind: KIND, bytes: &bytes }])
            .map_err(|_| InvalidOperation::Value)
    }

    /// The operation in `transaction` with any lists, and how long to keep its request id, if it holds
    /// a valid one.
    pub(super) fn decode(transaction: Transaction<'_>) -> Option<(Self, Operation<'_>, Duration)> {
        let Some(mut bytes) = transaction.bytes.strip_prefix(&[VERSION_WITH_LISTS]) else {
            return Some((
                Self::default(),
                Operation::decode(transaction)?,
                lifetime(transaction.bytes),
            ));
        };
        let lists = Self::deserialize(&mut bytes).ok()?;
        let operation = Operation::decode(Transaction { bytes, ..transaction })?;
        let fit = lists.any_of.iter().chain([&lists.none_of]).all(|list| list.len() <= MAX_ETAGS);
        (fit && !matches!(operation, Operation::Get(_))).then_some((
            lists,
            operation,
            lifetime(bytes),
        ))
    }
}

/// Whether release 0.1.0 knew this encoding. It counted any other as malformed, and its blocks must
/// keep their roots.
pub(super) fn is_of_format_1(operation: Transaction<'_>) -> bool {
    operation.bytes.starts_with(&[VERSION])
}

/// By the blocks' timestamps, for the request id of an encoded operation.
fn lifetime(operation: &[u8]) -> Duration {
    match operation {
        [VERSION_WITH_MARGIN, ..] => REQUEST_ID_LIFETIME + CLOCK_MARGIN,
        _ => REQUEST_ID_LIFETIME,
    }
}

/// An operation that the store would ignore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidOperation {
    /// The key has this length.
    #[error("a key has 1 to {MAX_KEY_BYTES} bytes, and this one has {0}")]
    Key(usize),
    /// The request id has this length.
    #[error("a request id has 1 to {MAX_REQUEST_ID_BYTES} bytes, and this one has {0}")]
    RequestId(usize),
    /// The value is longer than any transaction.
    #[error("the value does not fit in a transaction")]
    Value,
}

/// A transaction is a version, this in borsh, and then a put's value, which is read in place.
#[derive(BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
enum Head {
    Get(Vec<u8>) = 0,
    Put(Write) = 1,
    Delete(Write) = 2,
}

impl<'a> Operation<'a> {
    /// The operation as a list of one transaction, ready to submit.
    ///
    /// # Errors
    /// If a part of it has a length outside its limits.
    pub fn encode(self) -> Result<Transactions, InvalidOperation> {
        EtagLists::default().encode(self)
    }

    fn append_to(self, bytes: &mut Vec<u8>) {
        let version = if self.request_id().is_some() { VERSION_WITH_MARGIN } else { VERSION };
        let (head, value) = match self {
            Self::Get(key) => (Head::Get(key), &[][..]),
            Self::Put(write, value) => (Head::Put(write), value),
            Self::Delete(write) => (Head::Delete(write), &[][..]),
        };
        (version, head).serialize(bytes).expect("the lengths were checked");
        bytes.extend_from_slice(value);
    }

    /// The operation in `transaction`, if it holds a valid one.
    pub fn decode(transaction: Transaction<'a>) -> Option<Self> {
        let (KIND, [version @ (VERSION | VERSION_WITH_MARGIN), rest @ ..]) =
            (transaction.kind, transaction.bytes)
        else {
            return None;
        };
        let mut rest = rest;
        let operation = match Head::deserialize(&mut rest).ok()? {
            Head::Put(write) => Self::Put(write, rest),
            _ if !rest.is_empty() => return None,
            Head::Get(key) => Self::Get(key),
            Head::Delete(write) => Self::Delete(write),
        };
        let has_its_version = *version == VERSION || operation.request_id().is_some();
        (has_its_version && operation.check().is_ok()).then_some(operation)
    }

    fn request_id(&self) -> Option<&[u8]> {
        match self {
            Self::Get(_) => None,
            Self::Put(write, _) | Self::Delete(write) => write.request_id.as_deref(),
        }
    }

    pub(crate) fn check_key(key: &[u8]) -> Result<(), InvalidOperation> {
        let fits = (1..=MAX_KEY_BYTES).contains(&key.len());
        if fits { Ok(()) } else { Err(InvalidOperation::Key(key.len())) }
    }

    fn check(&self) -> Result<(), InvalidOperation> {
        let (Self::Get(key) | Self::Put(Write { key, .. }, _) | Self::Delete(Write { key, .. })) =
            self;
        Self::check_key(key)?;
        match self.request_id() {
            Some(id) if !(1..=MAX_REQUEST_ID_BYTES).contains(&id.len()) => {
                Err(InvalidOperation::RequestId(id.len()))
            }
            _ => Ok(()),
        }
    }
}
