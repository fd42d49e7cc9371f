//! A stand-in for Ed25519, hundreds of times cheaper.

use crate::{PublicKey, Signature};

/// A hash of the key and the message. Anyone could forge it, but no simulated validator does.
pub(crate) fn stand_in_signature(key: &PublicKey, message: &[u8]) -> Signature {
    let mut signature = [0; 64];
    signature[..32].copy_from_slice(blake3::keyed_hash(&key.0, message).as_bytes());
    Signature(signature)
}
