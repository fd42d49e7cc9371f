//! The store's files. Nothing here knows what their rows mean.

pub mod damage;
pub mod directory;
pub mod table;
