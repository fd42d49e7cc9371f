//! Byzantine validators. Each runs an honest replica, and lies about what that replica says.

mod batches;
mod hiding;
mod lies;
mod means;
mod old_keys;
mod proposals;
mod stalling;
mod votes;
