//! Reading and proving transactions.
