//! The arithmetic behind a signature check.

use super::statement::Claim;
use crate::committee::Committee;
use crate::primitives::ed25519::{Equation, KeyTable};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Scheme {
    Ed25519,
    /// Forgeable and fast. Only the simulator can choose it.
    #[cfg(any(test, feature = "sim"))]
    StandIn,
}

impl Scheme {
    /// Whether the claim of a member holds, without making all the committee's keys ready.
    pub(super) fn verify(self, committee: &Committee, claim: &Claim) -> bool {
        let (key, message) =
            (committee.validator(claim.signer).key, claim.statement.message(committee));
        match self {
            Self::Ed25519 => key.verifies(&message, &claim.signature),
            #[cfg(any(test, feature = "sim"))]
            Self::StandIn => stand_in_signature(&key, &message) == claim.signature,
        }
    }
}

/// A committee's keys, made ready for a scheme.
pub(super) enum Keys {
    Ed25519(KeyTable),
    #[cfg(any(test, feature = "sim"))]
    StandIn,
}

impl Keys {
    pub fn new(committee: &Committee, scheme: Scheme) -> Self {
        let keys: Vec<_> = committee.spec().validators.iter().map(|one| one.key.0).collect();
        match scheme {
            Scheme::Ed25519 => {
                Self::Ed25519(KeyTable::new(&keys).expect("the committee checked its keys"))
            }
            #[cfg(any(test, feature = "sim"))]
            Scheme::StandIn => Self::StandIn,
        }
    }

    /// Whether all of `claims` hold. Their signers must be members.
    pub fn verify(&self, committee: &Committee, claims: &[Claim]) -> bool {
        let message = |claim: &Claim| claim.statement.message(committee);
        match self {
            Self::Ed25519(keys) => {
                let equations = claims.iter().map(|claim| {
                    let key = committee.validator(claim.signer).key;
                    let equation = Equation::new(&key.0, &message(claim), &claim.signature.0)?;
                    Some((claim.signer.get(), equation))
                });
                equations.collect::<Option<Vec<_>>>().is_some_and(|all| keys.all_hold(&all))
            }
            #[cfg(any(test, feature = "sim"))]
            Self::StandIn => claims.iter().all(|claim| {
                let key = committee.validator(claim.signer).key;
                stand_in_signature(&key, &message(claim)) == claim.signature
            }),
        }
    }
}

#[cfg(any(test, feature = "sim"))]
pub(crate) fn stand_in_signature(key: &crate::PublicKey, message: &[u8]) -> crate::Signature {
    let mut signature = [0; 64];
    signature[..32].copy_from_slice(blake3::keyed_hash(&key.0, message).as_bytes());
    crate::Signature(signature)
}
