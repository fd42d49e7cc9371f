//! Numbers, hashes, keys and bytes. They depend on nothing else here.

mod digest;
pub(crate) mod ed25519;
mod encoding;
mod keys;
mod members;
mod multiples;
mod numbers;
mod transactions;

pub use digest::Digest;
pub(crate) use encoding::{encode, read_format, write_format};
pub use keys::{BoxError, MalformedKey, PublicKey, SecretKey, Signature, Signer};
pub use members::Members;
pub use numbers::{Epoch, Height, Shard, Timestamp, ValidatorIndex, View, Weight};
pub use transactions::{MalformedTransactions, Transaction, Transactions};
