//! The layer's replicated state, and what applying a block does to it.

mod application;
mod context;
mod draft;
#[cfg(all(test, feature = "sim"))]
mod fault_tests;
mod feed;
mod handover;
mod inbox;
mod lifecycle;
mod outbox;
mod screen;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod wrapper;

pub use application::{Changes, Mail, Records, ShardApplication, ShardSnapshots, Stored};
pub use context::{PlanError, SendError, ShardContext};
pub(super) use feed::{Feed, Lane, Outlook, Update};
pub(super) use screen::RELAYING;
pub(super) use state::Stage;
pub(super) use wrapper::Wrapper;
