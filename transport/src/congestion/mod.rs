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

/// quinn sends ten packets in one call, and the ten must fit in 64 KiB.
pub(crate) const MAX_PACKET_BYTES: u16 = 6000;
