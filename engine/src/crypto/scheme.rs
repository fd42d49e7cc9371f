//! The arithmetic behind a signature check.

use std::convert::Infallible;

use ed25519_zebra::{VerificationKey, VerificationKeyBytes, batch};
use rand_core::{TryCryptoRng, TryRng};

use super::statement::Claim;
use crate::committee::Committee;
use crate::primitives::encode;

/// Below this many signatures, checking each against its prepared key is faster.
const WORTH_A_BATCH: usize = 3;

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
    Ed25519(Vec<VerificationKey>),
    #[cfg(any(test, feature = "sim"))]
    StandIn,
}

impl Keys {
    pub fn new(committee: &Committee, scheme: Scheme) -> Self {
        let keys = committee.spec().validators.iter().map(|validator| {
            VerificationKey::try_from(validator.key.0).expect("the committee checked its keys")
        });
        match scheme {
            Scheme::Ed25519 => Self::Ed25519(keys.collect()),
            #[cfg(any(test, feature = "sim"))]
            Scheme::StandIn => Self::StandIn,
        }
    }

    /// Whether all of `claims` hold. Their signers must be members.
    pub fn verify(&self, committee: &Committee, claims: &[Claim]) -> bool {
        let message = |claim: &Claim| claim.statement.message(committee);
        match self {
            Self::Ed25519(keys) if claims.len() < WORTH_A_BATCH => claims.iter().all(|claim| {
                keys[claim.signer.get()].verify(&claim.signature.0.into(), &message(claim)).is_ok()
            }),
            Self::Ed25519(keys) => {
                let mut verifier = batch::Verifier::new();
                for claim in claims {
                    let key = VerificationKeyBytes::from(keys[claim.signer.get()]);
                    verifier.queue((key, claim.signature.0.into(), &message(claim)));
                }
                verifier.verify(Coefficients::for_claims(committee, claims)).is_ok()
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

/// Batch verification needs coefficients that no signer can choose its signature to suit. A hash
/// of all that is being verified gives them without randomness (the Fiat-Shamir transform).
struct Coefficients(blake3::OutputReader);

impl Coefficients {
    fn for_claims(committee: &Committee, claims: &[Claim]) -> Self {
        let transcript = encode(&("rota coefficients", committee.id(), claims));
        Self(blake3::Hasher::new().update(&transcript).finalize_xof())
    }
}

impl TryRng for Coefficients {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.fill(bytes);
        Ok(())
    }
}

impl TryCryptoRng for Coefficients {}
