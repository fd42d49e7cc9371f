//! How transactions get from clients into blocks (X1, X2).

mod intake;
mod pool;

pub(crate) use intake::Submissions;
pub(crate) use pool::{Pool, REPORTED_BATCHES};
