//! Tables for the points that are multiplied most often, with which a product takes 32 additions and 7
//! doublings. They are the signed combs of Hamburg's "Fast and compact elliptic-curve cryptography" (2012).
//! The time depends on the scalar, so they are for checks only.

use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use curve25519_dalek::traits::Identity;
use curve25519_dalek::{EdwardsPoint, Scalar};

/// A comb takes one bit of each of 8 bytes of a scalar. Larger tables would not stay in the cache.
const COMBS: usize = 4;
/// Half of a comb's sums, since the others are their negatives.
const SUMS: usize = 128;
/// A key gets a table after this many checks, which take much longer than making one.
pub(super) const USES_PER_TABLE: u32 = 64;
/// A process keeps about this many tables at most. Each takes 80 KiB.
const MOST_TABLES: usize = 64;

/// For each comb, its last tooth plus or minus each of the other seven. The teeth are a point's multiples
/// by the powers of 256.
pub(super) struct Multiples(Vec<EdwardsPoint>);

impl Multiples {
    pub fn new(point: EdwardsPoint) -> Self {
        let times_256 = |point: &EdwardsPoint| Some((0..8).fold(*point, |one, _| one + one));
        let teeth: Vec<_> = successors(Some(point), times_256).take(8 * COMBS).collect();
        let with = |sums: Vec<EdwardsPoint>, tooth: &EdwardsPoint| {
            sums.iter().map(|sum| sum - tooth).chain(sums.iter().map(|sum| sum + tooth)).collect()
        };
        Self(teeth.chunks(8).flat_map(|comb| comb[..7].iter().fold(vec![comb[7]], with)).collect())
    }

    /// The sum of the two products, up to a point of small order if a table's point has such a part.
    pub fn sum(products: [(&Self, Scalar); 2]) -> EdwardsPoint {
        let products = products.map(|(table, scalar)| (table, signs(scalar)));
        let mut places = Vec::with_capacity(8 * 2 * COMBS);
        for bit in (0..8).rev() {
            for (table, signs) in &products {
                for (sums, bytes) in table.0.chunks(SUMS).zip(signs.chunks(8)) {
                    let bits = bytes
                        .iter()
                        .rfold(0, |bits, byte| bits << 1 | usize::from(byte >> bit & 1));
                    let is_negative = bits < SUMS;
                    places
                        .push((&sums[if is_negative { !bits } else { bits } % SUMS], is_negative));
                }
            }
        }
        // All are fetched in one go, so that the waits for memory overlap.
        let terms: Vec<_> = places.iter().map(|(term, _)| **term).collect();
        let mut sum = EdwardsPoint::identity();
        for (number, (term, (_, is_negative))) in terms.iter().zip(places).enumerate() {
            if number % (2 * COMBS) == 0 && number > 0 {
                sum += sum;
            }
            sum = if is_negative { sum - term } else { sum + term };
        }
        sum
    }
}

/// The scalar as 256 digits of 1 and -1, each of which is a bit that is set or not.
fn signs(scalar: Scalar) -> [u8; 32] {
    static HALF: LazyLock<Scalar> = LazyLock::new(|| Scalar::from(2u8).invert());
    static ONES: LazyLock<Scalar> = LazyLock::new(|| Scalar::from_bytes_mod_order([0xff; 32]));
    ((scalar + *ONES) * *HALF).to_bytes()
}

/// A key that gets its table once it has been used often. All shards of a process share it.
pub(super) struct SharedKey {
    point: EdwardsPoint,
    uses: AtomicU32,
    multiples: OnceLock<Multiples>,
}

impl SharedKey {
    /// `encoded` is the encoding of `point`.
    pub fn of(encoded: [u8; 32], point: EdwardsPoint) -> Arc<Self> {
        let mut keys = shared_keys();
        keys.get(&encoded).and_then(Weak::upgrade).unwrap_or_else(|| {
            let new = Arc::new(Self { point, uses: AtomicU32::new(0), multiples: OnceLock::new() });
            keys.retain(|_, key| key.strong_count() > 0);
            keys.insert(encoded, Arc::downgrade(&new));
            new
        })
    }

    /// Counts a use, and gives the table if there is one by now.
    pub fn multiples(&self) -> Option<&Multiples> {
        self.multiples.get().or_else(|| {
            let uses = self.uses.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
            (uses.is_multiple_of(USES_PER_TABLE) && tables() < MOST_TABLES)
                .then(|| self.multiples.get_or_init(|| Multiples::new(self.point)))
        })
    }
}

fn shared_keys() -> MutexGuard<'static, BTreeMap<[u8; 32], Weak<SharedKey>>> {
    static KEYS: Mutex<BTreeMap<[u8; 32], Weak<SharedKey>>> = Mutex::new(BTreeMap::new());
    KEYS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn tables() -> usize {
    let keys = shared_keys();
    keys.values().filter_map(Weak::upgrade).filter(|key| key.multiples.get().is_some()).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn point(number: u64) -> EdwardsPoint {
        EdwardsPoint::mul_base(&Scalar::from(number))
    }

    proptest! {
        #[test]
        fn a_sum_of_products_is_that_of_the_library(bytes: [u8; 32], others: [u8; 32]) {
            static TABLES: LazyLock<[Multiples; 2]> = LazyLock::new(|| [7, 11].map(point).map(Multiples::new));
            let [one, other] = [bytes, others].map(Scalar::from_bytes_mod_order);
            for one in [one, Scalar::ZERO, Scalar::ONE, -Scalar::ONE] {
                let sum = Multiples::sum([(&TABLES[0], one), (&TABLES[1], other)]);
                prop_assert_eq!(sum, point(7) * one + point(11) * other);
            }
        }
    }

    #[test]
    fn a_key_is_shared_and_only_so_many_get_a_table() {
        let key = |number| SharedKey::of(point(number).compress().0, point(number));
        let keys: Vec<_> = (1..=2 * MOST_TABLES as u64).map(key).collect();
        assert!(Arc::ptr_eq(&keys[0], &key(1)) && keys[0].multiples().is_none());
        let has_table =
            |key: &&Arc<SharedKey>| (0..USES_PER_TABLE).any(|_| key.multiples().is_some());
        assert!(keys.iter().filter(has_table).count() <= MOST_TABLES);
    }
}
