//! Parity packets, from which a receiver rebuilds one lost packet of a group without a round trip.
//!
//! They are not authenticated, and need not be: QUIC checks a rebuilt packet as it does any other.
//! The parity of full packets would not fit a packet beside its header, so it goes in two halves.

use std::collections::{HashMap, VecDeque};

use crate::congestion::MAX_PACKET_BYTES;

/// How a parity packet begins.
const MAGIC: &[u8; 8] = b"\0parity1";
const GROUP_PACKETS: usize = 12;
/// Shorter packets hold acknowledgements or votes, and are left out.
const LEAST_BYTES: usize = 256;
/// How many packets a receiver remembers, from all its peers together.
const REMEMBERED: usize = 1024;
/// It stops remembering once this many have come without any parity.
const PATIENCE: usize = 16 * REMEMBERED;

/// The last bytes of a packet, which encryption makes as good as random.
type Tag = [u8; 4];

/// The packets to one address that the next parity will cover.
#[derive(Debug, Default)]
pub(super) struct Group {
    tags: Vec<Tag>,
    /// The XOR of their lengths, and of their bytes.
    length: u16,
    bytes: Vec<u8>,
}

impl Group {
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    /// Takes a packet that has been sent, and tells whether the group is full.
    pub fn add(&mut self, packet: &[u8]) -> bool {
        if let Some(tag) = tag_of(packet) {
            self.tags.push(tag);
            self.bytes.resize(self.bytes.len().max(packet.len()), 0);
            self.mix(packet);
        }
        self.tags.len() >= GROUP_PACKETS
    }

    /// Ends the group, and gives its two parity packets. A lone packet is not worth them.
    pub fn close(&mut self) -> Option<[Vec<u8>; 2]> {
        let Self { tags, length, bytes } = std::mem::take(self);
        let (front, back) = bytes.split_at(bytes.len() / 2);
        let link = front.last_chunk::<4>().filter(|_| tags.len() > 1)?;
        let header = [&[tags.len() as u8][..], link, &length.to_le_bytes()].concat();
        Some([
            [MAGIC, &[0][..], front].concat(),
            [MAGIC, &header[..], tags.as_flattened(), back].concat(),
        ])
    }

    fn mix(&mut self, packet: &[u8]) {
        self.length ^= packet.len() as u16;
        self.bytes.iter_mut().zip(packet).for_each(|(sum, byte)| *sum ^= byte);
    }
}

/// Remembers the latest packets while parity comes, and rebuilds those that are missing.
#[derive(Debug, Default)]
pub(super) struct Rebuilder {
    packets: HashMap<Tag, Vec<u8>>,
    order: VecDeque<Tag>,
    /// How many more packets it remembers if no parity comes.
    patience: usize,
}

pub(super) enum Received {
    /// One for QUIC.
    Ordinary,
    /// Parity, and the packet that it has rebuilt.
    Parity(Option<Vec<u8>>),
}

impl Rebuilder {
    pub fn receive(&mut self, packet: &[u8]) -> Received {
        let Some((count, rest)) = packet.strip_prefix(MAGIC).and_then(<[u8]>::split_first) else {
            if self.patience > 0 && packet.len() >= LEAST_BYTES {
                self.patience -= 1;
                self.remember(packet);
            }
            return Received::Ordinary;
        };
        self.patience = PATIENCE;
        if *count == 0 {
            self.remember(rest);
            return Received::Parity(None);
        }
        Received::Parity(self.rebuild(usize::from(*count), rest))
    }

    fn remember(&mut self, packet: &[u8]) {
        let Some(tag) = packet.last_chunk().filter(|_| packet.len() <= MAX_PACKET_BYTES.into())
        else {
            return;
        };
        if self.packets.insert(*tag, packet.to_vec()).is_none() {
            self.order.push_back(*tag);
        }
        if self.order.len() > REMEMBERED {
            self.order.pop_front().and_then(|oldest| self.packets.remove(&oldest));
        }
    }

    /// The one packet of the group that has not come.
    fn rebuild(&self, count: usize, parity: &[u8]) -> Option<Vec<u8>> {
        let (link, parity) = parity.split_first_chunk::<4>().filter(|_| count <= GROUP_PACKETS)?;
        let (length, parity) = parity.split_first_chunk()?;
        let (tags, back) = parity.split_at_checked(count * size_of::<Tag>())?;
        let here = tags.as_chunks().0.iter().filter_map(|tag: &Tag| self.packets.get(tag));
        let front = self.packets.get(link).filter(|_| here.clone().count() + 1 == count)?;
        let (length, bytes) = (u16::from_le_bytes(*length), [front, back].concat());
        let mut rest = Group { tags: Vec::new(), length, bytes };
        here.for_each(|packet| rest.mix(packet));
        rest.bytes.truncate(rest.length.min(MAX_PACKET_BYTES).into());
        tag_of(&rest.bytes).map(|_| rest.bytes)
    }
}

fn tag_of(packet: &[u8]) -> Option<Tag> {
    packet.last_chunk().copied().filter(|_| packet.len() >= LEAST_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(number: usize, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        blake3::Hasher::new().update(&number.to_le_bytes()).finalize_xof().fill(&mut bytes);
        bytes
    }

    /// What is rebuilt of three packets and their parity, if those at the places `lost` do not come.
    fn rebuilt(lost: &[usize]) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
        let (mut group, mut rebuilder) = (Group::default(), Rebuilder::default());
        let sent = vec![packet(0, 1451), packet(1, 300), packet(2, 1200)];
        assert!(sent.iter().all(|packet| !group.add(packet)));
        let parity = group.close().unwrap();
        assert!(parity.iter().all(|half| half.len() < 1200));
        rebuilder.receive(&[MAGIC, &[0][..]].concat());
        let came = sent.iter().chain(&parity).enumerate().filter(|(at, _)| !lost.contains(at));
        let rebuilt = came.filter_map(|(_, packet)| match rebuilder.receive(packet) {
            Received::Parity(rebuilt) => rebuilt,
            Received::Ordinary => None,
        });
        (rebuilt.collect(), sent)
    }

    #[test]
    fn one_lost_packet_is_rebuilt_and_nothing_else_is() {
        for lost in 0..3 {
            let (rebuilt, sent) = rebuilt(&[lost]);
            assert_eq!(rebuilt, sent[lost..=lost]);
        }
        for lost in [&[][..], &[0, 2], &[0, 3], &[0, 4]] {
            assert!(rebuilt(lost).0.is_empty());
        }
    }

    #[test]
    fn false_parity_causes_no_panic_and_takes_bounded_memory() {
        let mut rebuilder = Rebuilder::default();
        for number in 0..20_000 {
            let count = [(number % 14) as u8];
            rebuilder.receive(&[MAGIC, &count[..], &packet(number, number % 101)].concat());
            rebuilder.receive(&packet(number, LEAST_BYTES));
        }
        rebuilder.receive(&packet(0, 60_000));
        assert!(rebuilder.packets.values().all(|packet| packet.len() <= LEAST_BYTES));
        assert_eq!((rebuilder.packets.len(), rebuilder.order.len()), (REMEMBERED, REMEMBERED));
    }
}
