//! The simulated validators' keys, and a stand-in for Ed25519 that is hundreds of times cheaper.

use std::sync::Arc;

use crate::committee::Validator;
use crate::crypto::{Scheme, stand_in_signature};
use crate::primitives::{BoxError, Digest, PublicKey, SecretKey, Signature, Signer, Weight};

/// Which signatures a simulation uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Signatures {
    /// A hash of the key and the message. Anyone could forge it, but no simulated validator does.
    #[default]
    StandIn,
    /// Ed25519. Every message is then also encoded and decoded, as on a real network.
    Real,
}

impl Signatures {
    pub(super) fn signer(self, number: usize) -> Arc<dyn Signer> {
        match self {
            Self::StandIn => Arc::new(StandIn(secret_key(number).public_key())),
            Self::Real => Arc::new(secret_key(number)),
        }
    }

    pub(super) fn scheme(self) -> Scheme {
        match self {
            Self::StandIn => Scheme::StandIn,
            Self::Real => Scheme::Ed25519,
        }
    }
}

/// The validator that the host of this number can be.
pub(super) fn validator(number: usize, weight: u64) -> Validator {
    Validator {
        name: format!("node{number}"),
        key: secret_key(number).public_key(),
        address: format!("node{number}.invalid:1"),
        weight: Weight(weight),
    }
}

/// The key of the simulated host of this number. Anyone can derive it, so it is only for tests.
pub fn secret_key(index: usize) -> SecretKey {
    SecretKey::from_seed(Digest::of("rota simulated key", &(index as u64)).0)
}

struct StandIn(PublicKey);

impl Signer for StandIn {
    fn public_key(&self) -> PublicKey {
        self.0
    }

    fn sign(&self, message: &[u8]) -> Result<Signature, BoxError> {
        Ok(stand_in_signature(&self.0, message))
    }
}
