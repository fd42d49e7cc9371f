//! A list of transactions in one buffer, so that nothing is allocated for each.

use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

/// Each transaction follows a little-endian `u32`: its length in these low bits, its kind above.
const LENGTH_BITS: u32 = 28;
const PREFIX: usize = 4;

/// One transaction. The engine orders it and never looks inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transaction<'a> {
    /// A label below 16 for an application that takes several formats. Plain bytes have kind 0.
    pub kind: u8,
    /// The content.
    pub bytes: &'a [u8],
}

impl<'a> From<&'a [u8]> for Transaction<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { kind: 0, bytes }
    }
}

/// Bytes or parts that do not make a list of transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a list of transactions: {0}")]
pub struct MalformedTransactions(&'static str);

/// A list of transactions. Cloning it copies no bytes.
#[derive(Clone, Default)]
pub struct Transactions {
    packed: Bytes,
    count: usize,
    /// The length of the longest, if it was noted on the way in.
    longest: Option<u32>,
    /// Whether these are the content of a batch in format 1, whose digest covers no index.
    pub(crate) lacks_index: bool,
}

impl Transactions {
    /// Copies `items` into a list.
    ///
    /// # Errors
    /// If one has a kind of 16 or more, or a length of 256 MiB or more.
    pub fn new<'a>(
        items: impl IntoIterator<Item = impl Into<Transaction<'a>>>,
    ) -> Result<Self, MalformedTransactions> {
        let mut packed = Vec::new();
        let (mut count, mut longest) = (0, 0);
        for item in items {
            let Transaction { kind, bytes } = item.into();
            if kind >= 16 || bytes.len() >> LENGTH_BITS != 0 {
                return Err(MalformedTransactions("a kind or a length is too large"));
            }
            let prefix = u32::from(kind) << LENGTH_BITS | bytes.len() as u32;
            packed.extend_from_slice(&prefix.to_le_bytes());
            packed.extend_from_slice(bytes);
            count += 1;
            longest = longest.max(bytes.len() as u32);
        }
        Ok(Self { longest: Some(longest), ..Self::of(packed.into(), count) })
    }

    /// Reads a borsh `Vec<Vec<u8>>` as transactions of kind 0, without copying.
    ///
    /// # Errors
    /// If `encoded` is anything else, or has bytes left over.
    pub fn from_borsh(encoded: Bytes) -> Result<Self, MalformedTransactions> {
        let Some(count) = encoded.first_chunk::<PREFIX>() else {
            return Err(MalformedTransactions("it is shorter than its count"));
        };
        let mut kinds = 0;
        let list = Self::walk(encoded.slice(PREFIX..), |_, _, one| kinds |= one.kind)?;
        if list.count != u32::from_le_bytes(*count) as usize {
            return Err(MalformedTransactions("its count differs from its content"));
        }
        if kinds != 0 {
            return Err(MalformedTransactions("a length runs past the end"));
        }
        Ok(list)
    }

    pub(crate) fn from_packed(packed: Bytes) -> Result<Self, MalformedTransactions> {
        Self::walk(packed, |_, _, _| ())
    }

    /// Reads `packed`, and shows `visit` the place, the offset and the content of each transaction.
    /// A walk waits for each length before it can find the next, so a little more work is free.
    pub(crate) fn walk(
        packed: Bytes,
        mut visit: impl FnMut(usize, usize, Transaction<'_>),
    ) -> Result<Self, MalformedTransactions> {
        let mut rest = &packed[..];
        let (mut count, mut longest) = (0, 0);
        while !rest.is_empty() {
            let offset = packed.len() - rest.len();
            let one = take(&mut rest).ok_or(MalformedTransactions("a length runs past the end"))?;
            visit(count, offset, one);
            count += 1;
            longest = longest.max(one.bytes.len());
        }
        Ok(Self { longest: Some(longest as u32), ..Self::of(packed, count) })
    }

    fn of(packed: Bytes, count: usize) -> Self {
        Self { packed, count, longest: None, lacks_index: false }
    }

    /// The transactions, in order.
    pub fn iter(&self) -> impl Iterator<Item = Transaction<'_>> {
        Self::unpack(&self.packed)
    }

    /// The whole transactions at the front of `packed`.
    pub(crate) fn unpack(mut packed: &[u8]) -> impl Iterator<Item = Transaction<'_>> {
        std::iter::from_fn(move || take(&mut packed))
    }

    /// What `count` transactions of `bytes` in all take when they are packed.
    pub(crate) fn packed_len(count: usize, bytes: usize) -> usize {
        bytes.saturating_add(count.saturating_mul(PREFIX))
    }

    /// How many transactions there are.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The sum of their lengths, which is what the committee's limits count.
    pub fn bytes(&self) -> usize {
        self.packed.len() - PREFIX * self.count
    }

    /// The length of the longest, if there are any.
    pub(crate) fn longest(&self) -> Option<usize> {
        let noted = self.longest.filter(|_| !self.is_empty()).map(|longest| longest as usize);
        noted.or_else(|| self.iter().map(|transaction| transaction.bytes.len()).max())
    }

    pub(crate) fn packed(&self) -> &Bytes {
        &self.packed
    }

    /// Removes and returns the longest front part within both limits.
    pub(crate) fn split_front(&mut self, max_bytes: usize, max_count: usize) -> Self {
        if self.bytes() <= max_bytes && self.count <= max_count {
            return std::mem::take(self);
        }
        let (mut bytes, mut count) = (0, 0);
        for transaction in self.iter().take(max_count) {
            if bytes + transaction.bytes.len() > max_bytes {
                break;
            }
            bytes += transaction.bytes.len();
            count += 1;
        }
        (self.count, self.longest) = (self.count - count, None);
        Self::of(self.packed.split_to(Self::packed_len(count, bytes)), count)
    }

    pub(crate) fn concat(parts: &[Self]) -> Self {
        if let [only] = parts {
            return Self { lacks_index: false, ..only.clone() };
        }
        let packed = parts.iter().map(|part| &part.packed[..]).collect::<Vec<_>>().concat();
        Self::of(packed.into(), parts.iter().map(Self::len).sum())
    }
}

fn take<'a>(rest: &mut &'a [u8]) -> Option<Transaction<'a>> {
    let (prefix, tail) = rest.split_first_chunk::<PREFIX>()?;
    let prefix = u32::from_le_bytes(*prefix);
    let (bytes, tail) = tail.split_at_checked((prefix & ((1 << LENGTH_BITS) - 1)) as usize)?;
    *rest = tail;
    Some(Transaction { kind: (prefix >> LENGTH_BITS) as u8, bytes })
}

impl PartialEq for Transactions {
    fn eq(&self, other: &Self) -> bool {
        self.packed == other.packed
    }
}

impl Eq for Transactions {}

impl fmt::Debug for Transactions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} transactions of {} bytes", self.count, self.bytes())
    }
}

impl BorshSerialize for Transactions {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        self.packed[..].serialize(writer)
    }
}

impl BorshDeserialize for Transactions {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        Self::from_packed(Vec::<u8>::deserialize_reader(reader)?.into())
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn contents(list: &Transactions) -> Vec<Vec<u8>> {
        list.iter().map(|transaction| transaction.bytes.to_vec()).collect()
    }

    #[test]
    fn a_borsh_body_cannot_choose_a_kind() {
        let labelled = Transactions::new([Transaction { kind: 1, bytes: b"x" }]).unwrap();
        let body = [&1u32.to_le_bytes()[..], labelled.packed()].concat();
        assert!(Transactions::from_borsh(body.into()).is_err());
    }

    proptest! {
        #[test]
        fn it_reads_exactly_what_borsh_reads(
            items in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..6), 0..5),
            damage in prop::option::of((any::<prop::sample::Index>(), any::<u8>())),
        ) {
            let mut body = borsh::to_vec(&items).unwrap();
            if let Some((place, byte)) = damage {
                *place.get_mut(&mut body) = byte;
            }
            let ours = Transactions::from_borsh(body.clone().into()).ok();
            prop_assert_eq!(ours.as_ref().map(contents), borsh::from_slice(&body).ok());
        }

        #[test]
        fn splitting_keeps_everything_in_order(
            items in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..9), 0..9),
            max_bytes in 0..40usize,
            max_count in 0..9usize,
        ) {
            let mut back = Transactions::new(items.iter().map(Vec::as_slice)).unwrap();
            prop_assert_eq!(back.longest(), items.iter().map(Vec::len).max());
            let front = back.split_front(max_bytes, max_count);
            for part in [&front, &back] {
                prop_assert_eq!(part.longest(), contents(part).iter().map(Vec::len).max());
            }
            prop_assert!(front.bytes() <= max_bytes && front.len() <= max_count);
            prop_assert_eq!(contents(&Transactions::concat(&[front, back])), items);
        }
    }
}
