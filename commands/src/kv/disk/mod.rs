//! The store's files, below the database. Nothing here knows what the tables hold.

pub mod checked;
pub mod damage;
pub mod directory;
pub mod overlay;
