//! The journal, which alone is the truth: numbered segments of checksummed frames.

mod appender;
pub mod atoms;
pub mod directory;
pub mod files;
pub mod frame;
pub mod groups;
pub mod location;
pub mod manifest;
mod packing;
pub mod parity;
mod reader;
pub mod readers;
pub mod scan;
pub mod writer;

pub use location::{Keys, Location, SealId};
pub use reader::Journal;
