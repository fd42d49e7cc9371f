//! What blocks mean: pure functions of the chain, the same on every replica.

mod commands;
mod dispute;
mod epoch;
mod standings;
mod state;
mod timeout;
mod tree;
mod validity;

use dispute::Dispute;
pub(crate) use standings::Standings;
pub use standings::{Dummy, DummyReason, Standing};
pub(crate) use state::ChainState;
pub(crate) use tree::{Node, Tree};
pub(crate) use validity::BlockRoom;
pub use validity::InvalidBlock;
