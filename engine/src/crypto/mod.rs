//! What keys sign, and how it is checked.

mod evidence;
mod scheme;
mod statement;
mod verifier;

pub(crate) use scheme::Scheme;
#[cfg(any(test, feature = "sim"))]
pub(crate) use scheme::stand_in_signature;
pub(crate) use statement::{Claim, Statement};
pub(crate) use verifier::{Along, Verifier};
