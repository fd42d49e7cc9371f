//! Whole transports on modelled links, in virtual time. `--nocapture` shows what each test measured.

mod endings;
mod flows;
mod log;
pub(crate) mod network;
mod plain_quic;
mod tests;
mod windows;
