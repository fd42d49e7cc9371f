//! Real transports on loopback, through the public API.

mod links;
mod support;
