//! The values that the protocol speaks of.

mod digest;
mod members;
mod numbers;
mod transactions;

pub use digest::Digest;
pub use members::Members;
pub use numbers::{Epoch, Height, Shard, Timestamp, ValidatorIndex, View, Weight};
pub use transactions::{MalformedTransactions, Transaction, Transactions};
