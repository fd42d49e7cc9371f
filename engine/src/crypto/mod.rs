//! Keys, what they sign, and how it is checked.

mod keys;
mod scheme;
mod statement;
mod verifier;

pub use keys::{MalformedKey, PublicKey, SecretKey, Signature, Signer};
pub(crate) use scheme::Scheme;
pub(crate) use statement::{Claim, Statement};
pub(crate) use verifier::Verifier;
