//! The inputs and outputs of the state machines. Nothing here touches a clock, socket or disk.

mod clock;
mod damage;
mod input;
mod intake;
mod job;
mod message;
mod outbox;
mod query;
mod stored;
mod task;
mod unsigned;

pub(crate) use clock::{Clock, Now};
pub(crate) use damage::{Damage, Finding, MAX_DAMAGE, Piece, Suspect};
pub(crate) use input::{COUNT_INTERVAL, DISTANCE_INTERVAL, Input};
pub(crate) use intake::{
    Authored, Candidate, Check, Checked, Forwarded, Handed, Intake, Ordered, Progress, Screened,
    Span, brief, weight,
};
pub(crate) use job::{Executed, Job};
pub(crate) use message::{
    ANSWER_BYTES, ChangeReport, MAX_ANSWERED_BLOCKS, MAX_LISTED_BATCHES, Message, NewViewMessage,
    Proposal, Report, RequestId, Run, RunId,
};
pub(crate) use outbox::{Held, Outbox, Output, SyncId, Ticket};
pub(crate) use query::{Prover, Query};
pub(crate) use stored::Stored;
pub(crate) use task::{FrozenState, Task, TaskDone};
pub(crate) use unsigned::Unsigned;
