//! The layer's bounds. Every shard of a network must have the same.

/// The [kind](crate::Transaction::kind) of the layer's own transactions. An application never sees one.
pub const RESERVED_KIND: u8 = 15;

/// The longest message from one shard to another.
pub const MAX_MAIL_BYTES: usize = 64 << 10;

/// The largest state that goes to a child or an heir.
pub const MAX_STATE_BYTES: usize = 256 << 20;

/// The least `max_transaction_bytes` of a committee, so that any parcel can be ordered.
pub const MIN_TRANSACTION_BYTES: u64 = 512 << 10;

/// A batch is cut once it has this much, at the latest.
pub(in crate::shards) const BATCH_BYTES: usize = 64 << 10;
/// From this size on, a batch is worth a parcel and a carrier of its own.
pub(in crate::shards) const LARGE_BATCH_BYTES: usize = 4 << 10;
/// A parcel has no more than this, or else one batch.
pub(in crate::shards) const PARCEL_BYTES: usize = 256 << 10;

/// How much of an outbox may be under way at once, which is also what a receiver holds out of order.
pub(in crate::shards) const WINDOW_BYTES: usize = 8 << 20;
pub(in crate::shards) const WINDOW_BATCHES: u64 = 256;

/// An outbox with this many batches is full, however small they are.
pub(in crate::shards) const OUTBOX_BATCHES: u64 = 4096;

/// How many foundings one shard may begin.
pub(in crate::shards) const MAX_PLANS: u32 = 4096;
/// How many shards a directory holds, closed ones included. No line of descent gets all of them.
pub(in crate::shards) const MAX_ENTRIES: usize = 16384;
