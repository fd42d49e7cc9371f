//! The journal and its indexes.
