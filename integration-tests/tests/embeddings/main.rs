//! The embedding examples, run as their users would run them.

mod guestbook;
mod ledger;
mod ledger_rules;
mod ledger_staking;
#[path = "../../src/ports.rs"]
mod ports;
mod process;

// The ledger's own modules, for the tests of its rules.
#[path = "../../embeddings/ledger/application.rs"]
mod application;
#[path = "../../embeddings/ledger/book.rs"]
mod book;
#[path = "../../embeddings/ledger/crossing.rs"]
mod crossing;
#[path = "../../embeddings/ledger/staking.rs"]
mod staking;
#[path = "../../embeddings/ledger/store.rs"]
mod store;
#[path = "../../embeddings/ledger/transaction.rs"]
mod transaction;
