//! Congestion control: how fast bulk may be sent on one connection.
//!
//! quinn sends nothing while its window is full, not even a vote or an acknowledgement. So bulk is
//! held back above quinn, by the pacer, and quinn's own window is only a backstop.

pub(crate) mod controller;
mod delay;
mod loss;
pub(crate) mod pacer;
mod parity;
pub(crate) mod redundancy;
pub(crate) mod timestamps;
mod window;
