//! Connection ids that a restarted node still knows for its own.

use std::time::Duration;

use quinn_proto::{ConnectionId, ConnectionIdGenerator, InvalidCid};

/// An id's reset token stays valid for as long as the validator's key, so ids must never repeat
/// (RFC 9000, section 10.3.2). The 3 random bytes of quinn's hashed ids are too few for that.
const RANDOM_BYTES: usize = 8;
/// Enough that garbage does not use up the resets that a restarted node may send.
const TAG_BYTES: usize = 2;

/// Random bytes, and then a keyed hash of them.
pub(super) struct ConnectionIds {
    pub key: [u8; 32],
}

impl ConnectionIds {
    fn with_tag(&self, random: &[u8]) -> ConnectionId {
        let tag = blake3::keyed_hash(&self.key, random);
        ConnectionId::new(&[random, &tag.as_bytes()[..TAG_BYTES]].concat())
    }
}

impl ConnectionIdGenerator for ConnectionIds {
    fn generate_cid(&mut self) -> ConnectionId {
        self.with_tag(&quinn_proto::RandomConnectionIdGenerator::new(RANDOM_BYTES).generate_cid())
    }

    fn validate(&self, id: &ConnectionId) -> Result<(), InvalidCid> {
        let is_ours = id.get(..RANDOM_BYTES).is_some_and(|random| self.with_tag(random) == *id);
        is_ours.then_some(()).ok_or(InvalidCid)
    }

    fn cid_len(&self) -> usize {
        RANDOM_BYTES + TAG_BYTES
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        None
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn ids_do_not_repeat_and_only_their_key_knows_them() {
        let generator = |byte| ConnectionIds { key: [byte; 32] };
        // With 3 random bytes, about 27 of these would repeat.
        let ids: HashSet<_> = (0..30_000).map(|_| generator(1).generate_cid()).collect();
        assert_eq!(ids.len(), 30_000);
        let known = |byte| ids.iter().filter(|id| generator(byte).validate(id).is_ok()).count();
        assert_eq!(known(1), 30_000);
        assert!(known(2) < 30);
        assert!(generator(1).validate(&ConnectionId::new(&[1, 2])).is_err());
    }
}
