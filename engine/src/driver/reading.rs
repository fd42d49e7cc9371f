//! Reading committed blocks with their transactions.
