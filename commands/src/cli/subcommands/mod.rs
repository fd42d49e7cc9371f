//! One module for each subcommand, with its options. None imports another.

pub mod backup;
pub mod bench;
pub mod check;
pub mod committee;
pub mod completions;
pub mod demo;
pub mod init;
pub mod inspect;
pub mod log_level;
pub mod proof;
pub mod restore;
pub mod run;
pub mod signer;
pub mod simulate;
pub mod status;
pub mod testnet;
