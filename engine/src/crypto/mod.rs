//! Keys, what they sign, and how it is checked.

mod keys;

pub use keys::{MalformedKey, PublicKey, SecretKey, Signature, Signer};
