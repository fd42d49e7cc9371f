//! The embedding examples, run as their users would run them.

mod guestbook;
mod ledger;
mod ledger_rules;
#[path = "../../src/ports.rs"]
mod ports;
mod process;

// The ledger's own modules, for the tests of its rules.
#[path = "../../embeddings/ledger/application.rs"]
mod application;
#[path = "../../embeddings/ledger/merkle.rs"]
mod merkle;
#[path = "../../embeddings/ledger/service.rs"]
mod service;
#[path = "../../embeddings/ledger/state.rs"]
mod state;
#[path = "../../embeddings/ledger/transaction.rs"]
mod transaction;
