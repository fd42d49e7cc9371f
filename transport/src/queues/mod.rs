//! The queues of frames, and their bounds.

pub(crate) mod budget;
pub(crate) mod inbox;
pub(crate) mod limits;
pub(crate) mod outbox;
