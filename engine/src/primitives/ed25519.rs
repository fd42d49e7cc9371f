//! The Ed25519 verification equation, by the rules of ZIP-215.
//!
//! Those rules multiply by the cofactor and take any encoding of a point, so a check of one signature
//! and a check of many agree on every input, and no signature can split a committee.

use std::sync::{Arc, LazyLock};

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::edwards::{CompressedEdwardsY, VartimeEdwardsPrecomputation};
use curve25519_dalek::traits::{IsIdentity, VartimePrecomputedMultiscalarMul};
use curve25519_dalek::{EdwardsPoint, Scalar};
use sha2::{Digest, Sha512};

use super::multiples::{Multiples, SharedKey};

/// Only a committee this small gets a table for each key. Larger ones check their signatures together.
const FEW_KEYS: usize = 7;

/// `[s]B = R + [k]A`, for a key `A` and the base point `B`.
pub(crate) struct Equation {
    r: CompressedEdwardsY,
    s: Scalar,
    k: Scalar,
}

impl Equation {
    /// Gives nothing for a signature whose `s` is not reduced.
    pub fn new(key: &[u8; 32], message: &[u8], signature: &[u8; 64]) -> Option<Self> {
        let ([r, s], []) = signature.as_chunks() else { return None };
        let challenge = Sha512::new().chain_update(r).chain_update(key).chain_update(message);
        Some(Self {
            r: CompressedEdwardsY(*r),
            s: Scalar::from_canonical_bytes(*s).into_option()?,
            k: Scalar::from_bytes_mod_order_wide(&challenge.finalize().into()),
        })
    }

    pub fn holds(&self, key: &EdwardsPoint) -> bool {
        let r = EdwardsPoint::vartime_double_scalar_mul_basepoint(&self.k, &-key, &self.s);
        self.r.decompress().is_some_and(|stated| (stated - r).mul_by_cofactor().is_identity())
    }
}

pub(crate) fn point(bytes: &[u8; 32]) -> Option<EdwardsPoint> {
    CompressedEdwardsY(*bytes).decompress()
}

/// Keys that sign often, with tables that cut the cost of checking their signatures.
pub(crate) struct KeyTable {
    keys: Vec<EdwardsPoint>,
    /// Of the keys, and then the base point.
    multiples: VartimeEdwardsPrecomputation,
    /// The same keys, if they are few.
    shared: Vec<Arc<SharedKey>>,
}

impl KeyTable {
    /// Gives nothing if a key is no point.
    pub fn new(encoded: &[[u8; 32]]) -> Option<Self> {
        let keys: Vec<_> = encoded.iter().map(point).collect::<Option<_>>()?;
        let few = encoded.iter().zip(&keys).filter(|_| keys.len() <= FEW_KEYS);
        let shared = few.map(|(encoded, point)| SharedKey::of(*encoded, *point)).collect();
        let points = keys.iter().chain([&ED25519_BASEPOINT_POINT]);
        Some(Self { multiples: VartimeEdwardsPrecomputation::new(points), keys, shared })
    }

    /// Whether each equation holds for the key at its place.
    pub fn all_hold(&self, equations: &[(usize, Equation)]) -> bool {
        let table = |place: usize| self.shared.get(place)?.multiples();
        let tabled: Vec<_> =
            equations.iter().filter_map(|(place, one)| Some((table(*place)?, one))).collect();
        equations.is_empty()
            || (tabled.len() == equations.len() && hold_exactly(&tabled))
            || self.hold_together(equations)
    }

    /// It checks their sum, with coefficients that no signer can choose its signature to suit. A hash
    /// of all the equations gives those without randomness (the Fiat-Shamir transform).
    fn hold_together(&self, equations: &[(usize, Equation)]) -> bool {
        if equations.len() < 2 {
            return equations.iter().all(|(place, one)| one.holds(&self.keys[*place]));
        }
        // `k` is a hash of the rest: `R`, the key and the message.
        let mut transcript = blake3::Hasher::new_derive_key("rota batch coefficients");
        for (_, Equation { s, k, .. }) in equations {
            transcript.update(s.as_bytes()).update(k.as_bytes());
        }
        let mut random = vec![[0; 16]; equations.len()];
        transcript.finalize_xof().fill(random.as_flattened_mut());
        let coefficients = random.iter().map(|bytes| Scalar::from(u128::from_le_bytes(*bytes)));

        let mut factors = vec![Scalar::ZERO; self.keys.len() + 1];
        for ((place, one), coefficient) in equations.iter().zip(coefficients.clone()) {
            factors[*place] += coefficient * one.k;
            factors[self.keys.len()] -= coefficient * one.s;
        }
        let commitments = equations.iter().map(|(_, one)| one.r.decompress());
        let sum = self.multiples.optional_mixed_multiscalar_mul(factors, coefficients, commitments);
        sum.is_some_and(|sum| sum.mul_by_cofactor().is_identity())
    }
}

/// Whether each `R` is the very encoding of `[s]B - [k]A`, as an honest signer's is. The equation then
/// holds, and otherwise it still may.
fn hold_exactly(equations: &[(&Multiples, &Equation)]) -> bool {
    static BASE: LazyLock<Multiples> = LazyLock::new(|| Multiples::new(ED25519_BASEPOINT_POINT));
    let solved: Vec<_> = equations
        .iter()
        .map(|(key, one)| Multiples::sum([(&BASE, one.s), (key, -one.k)]))
        .collect();
    let stated = equations.iter().map(|(_, one)| one.r);
    EdwardsPoint::compress_batch_alloc(&solved).into_iter().eq(stated)
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::EIGHT_TORSION;
    use ed25519_dalek::{Signer, SigningKey};
    use proptest::prelude::*;

    use super::super::multiples::USES_PER_TABLE;
    use super::*;

    type Signed = ([u8; 32], Vec<u8>, [u8; 64]);

    fn signed(seed: u8, message: &[u8]) -> Signed {
        let key = SigningKey::from([seed; 32]);
        (key.verifying_key().to_bytes(), message.to_vec(), key.sign(message).to_bytes())
    }

    fn hold(all: &[Signed]) -> bool {
        let mut keys: Vec<_> = all.iter().map(|(key, ..)| *key).collect();
        keys.dedup();
        let equation = |(key, message, signature): &Signed| {
            Some((keys.iter().position(|one| one == key)?, Equation::new(key, message, signature)?))
        };
        let equations = all.iter().map(equation).collect::<Option<Vec<_>>>();
        let table = KeyTable::new(&keys);
        table.zip(equations).is_some_and(|(table, equations)| table.all_hold(&equations))
    }

    fn holds_exactly((key, message, signature): &Signed) -> bool {
        let parts = point(key).map(Multiples::new).zip(Equation::new(key, message, signature));
        parts.is_some_and(|(key, equation)| hold_exactly(&[(&key, &equation)]))
    }

    /// The verdict on `one`, which is the same alone and among good signatures.
    fn verdict(one: Signed) -> bool {
        let alone = hold(std::slice::from_ref(&one));
        assert_eq!(alone, hold(&[signed(1, b"a"), signed(1, b"b"), one, signed(2, b"a")]));
        alone
    }

    fn with_s(mut one: Signed, change: impl FnOnce(Scalar) -> Scalar) -> Signed {
        let s = change(Scalar::from_bytes_mod_order(one.2[32..].try_into().unwrap()));
        one.2[32..].copy_from_slice(s.as_bytes());
        one
    }

    #[test]
    fn the_second_vector_of_rfc_8032_holds() {
        let key = "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c";
        let signature = "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da\
                         085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00";
        let (key, signature) = (hex::FromHex::from_hex(key), hex::FromHex::from_hex(signature));
        let (key, signature) = (key.unwrap(), signature.unwrap());
        assert!(verdict((key, vec![0x72], signature)));
        assert!(holds_exactly(&(key, vec![0x72], signature)));
        let secret = "4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb";
        let secret: crate::SecretKey = secret.parse().unwrap();
        assert_eq!(crate::Signer::sign(&secret, &[0x72]).unwrap().0, signature);
    }

    #[test]
    fn the_196_cases_of_zip_215_hold() {
        let mut encodings = EIGHT_TORSION.map(|point| point.compress().0).to_vec();
        // y = 1 and y = -1 with the sign of an x that is zero, and y = p and y = p + 1 with either sign.
        let near_p = |first, last| [&[first][..], &[0xff; 30], &[last]].concat();
        let mut others = vec![[&[1][..], &[0; 30], &[0x80]].concat(), near_p(0xec, 0xff)];
        others.extend([0xed, 0xee].into_iter().flat_map(|y| [near_p(y, 0x7f), near_p(y, 0xff)]));
        encodings.extend(others.into_iter().map(|one| <[u8; 32]>::try_from(one).unwrap()));
        assert_eq!(encodings.len().pow(2), 196);
        for key in &encodings {
            for r in &encodings {
                let signature = [*r, [0; 32]].as_flattened().try_into().unwrap();
                assert!(verdict((*key, b"Zcash".to_vec(), signature)));
            }
        }
    }

    #[test]
    fn an_s_that_is_not_reduced_is_refused() {
        let mut one = signed(3, b"m");
        let order_less_one = (-Scalar::ONE).to_bytes();
        let mut carry = 1;
        for (byte, more) in one.2[32..].iter_mut().zip(order_less_one) {
            carry += u16::from(*byte) + u16::from(more);
            (*byte, carry) = (carry as u8, carry >> 8);
        }
        assert!(verdict(with_s(one.clone(), |s| s)));
        assert!(!verdict(one));
    }

    #[test]
    fn two_false_signatures_do_not_cancel_out() {
        let more = with_s(signed(1, b"m"), |s| s + Scalar::ONE);
        assert!(!hold(&[more, with_s(signed(2, b"m"), |s| s - Scalar::ONE)]));
    }

    #[test]
    fn a_verdict_stays_the_same_once_the_keys_have_tables() {
        let (good, other) = (signed(8, b"a"), signed(9, b"b"));
        let bad = with_s(other.clone(), |s| s + Scalar::ONE);
        // A signature by ZIP-215 only: its `R` has a part of small order.
        let (secret, r) = (SigningKey::from([9; 32]).to_scalar(), EIGHT_TORSION[1].compress().0);
        let odd = (other.0, vec![], [r, [0; 32]].as_flattened().try_into().unwrap());
        let k = Equation::new(&odd.0, &[], &odd.2).unwrap().k;
        let odd = with_s(odd, |_| k * secret);
        assert!(!holds_exactly(&odd));
        let _in_use = KeyTable::new(&[good.0, other.0]);
        for _ in 0..USES_PER_TABLE {
            for (second, expected) in [(&other, true), (&bad, false), (&odd, true)] {
                assert_eq!(hold(&[good.clone(), second.clone()]), expected);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn a_signature_holds_until_any_bit_is_changed(seed: u8, message: [u8; 32], bit in 0..1024usize) {
            let mut one = signed(seed, &message);
            prop_assert!(holds_exactly(&one) && verdict(one.clone()));
            let mut bytes = one.0.iter_mut().chain(&mut one.1).chain(&mut one.2);
            *bytes.nth(bit / 8).unwrap() ^= 1 << (bit % 8);
            prop_assert!(!holds_exactly(&one) && !verdict(one));
        }
    }
}
