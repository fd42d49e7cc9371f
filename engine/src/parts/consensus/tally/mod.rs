//! What each validator has said, in a bounded space for each, and what that adds up to.

mod clocks;
mod early;
mod newviews;
mod proposals;
mod votes;

pub(super) use clocks::Clocks;
pub(super) use early::{Early, EarlyProposals};
pub(super) use newviews::NewViews;
pub(super) use proposals::{Proposals, Seen, Stage};
pub(super) use votes::Votes;
