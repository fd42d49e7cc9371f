//! Ed25519 keys and signatures.

use std::fmt;
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};
use ed25519_dalek::SigningKey;

use super::ed25519::{Equation, point};

/// An error from a store, a signer or an application.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A validator's identity. It parses from and displays as 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct PublicKey(pub [u8; 32]);

impl PublicKey {
    /// Whether `signature` is this key's signature of `message`, by the rules of ZIP-215.
    pub fn verifies(&self, message: &[u8], signature: &Signature) -> bool {
        let equation = Equation::new(&self.0, message, &signature.0);
        equation.zip(point(&self.0)).is_some_and(|(equation, key)| equation.holds(&key))
    }

    /// Whether this is a key that key generation can give. Anyone can sign for a point of small
    /// order, and a point with a small-order part lets one secret pass for several validators.
    pub fn is_strong(&self) -> bool {
        point(&self.0).is_some_and(|point| {
            !point.is_small_order() && point.is_torsion_free() && point.compress().0 == self.0
        })
    }
}

/// Text that is not a key. It leaves the text out, since that may be most of a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a key is 64 hex digits")]
pub struct MalformedKey;

impl FromStr for PublicKey {
    type Err = MalformedKey;

    fn from_str(text: &str) -> Result<Self, MalformedKey> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| MalformedKey)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..4]))
    }
}

/// An Ed25519 signature.
#[derive(Clone, Copy, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Signature(pub [u8; 64]);

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..4]))
    }
}

/// Signs for a validator. Implement it to keep the key somewhere else than in a [`SecretKey`].
pub trait Signer: Send + Sync + 'static {
    /// The key that the committee lists for this validator.
    fn public_key(&self) -> PublicKey;

    /// The deterministic Ed25519 signature (RFC 8032) of `message`.
    ///
    /// # Errors
    /// If the key cannot be used. The node then stops.
    fn sign(&self, message: &[u8]) -> Result<Signature, BoxError>;
}

/// A signing key held in memory. It parses from 64 hex digits, and never shows its secret.
#[derive(Clone)]
pub struct SecretKey {
    key: SigningKey,
    /// Gives the same signatures.
    #[cfg(feature = "aws-lc")]
    faster: std::sync::Arc<aws_lc_rs::signature::Ed25519KeyPair>,
}

impl SecretKey {
    /// The key for `seed`, which must come from a secure source of randomness.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self {
            key: SigningKey::from(seed),
            #[cfg(feature = "aws-lc")]
            faster: aws_lc_rs::signature::Ed25519KeyPair::from_seed_unchecked(&seed)
                .expect("any 32 bytes are a seed")
                .into(),
        }
    }
}

impl FromStr for SecretKey {
    type Err = MalformedKey;

    fn from_str(text: &str) -> Result<Self, MalformedKey> {
        hex::FromHex::from_hex(text).map(Self::from_seed).map_err(|_| MalformedKey)
    }
}

impl Signer for SecretKey {
    fn public_key(&self) -> PublicKey {
        PublicKey(self.key.verifying_key().to_bytes())
    }

    fn sign(&self, message: &[u8]) -> Result<Signature, BoxError> {
        #[cfg(feature = "aws-lc")]
        return Ok(Signature(self.faster.try_sign(message)?.as_ref().try_into()?));
        #[cfg(not(feature = "aws-lc"))]
        Ok(Signature(ed25519_dalek::Signer::sign(&self.key, message).to_bytes()))
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the secret of {:?}", self.public_key())
    }
}
