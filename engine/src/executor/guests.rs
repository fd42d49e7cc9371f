//! The peers that the application admits.

use crate::api::{MAX_PEERS, Peer};
use crate::primitives::Height;

#[derive(Default)]
pub(super) struct Guests {
    /// The end of the stored chain at the start. An earlier state may admit those who have been cut off.
    from: Height,
    /// The list as the application last gave it, up to one past the limit.
    listed: Vec<Peer>,
}

impl Guests {
    pub fn new(from: Height) -> Self {
        Self { from, listed: Vec::new() }
    }

    /// Whom to admit, if the application's list at `height` is news.
    pub fn follow(&mut self, height: Height, listed: &[Peer]) -> Option<Vec<Peer>> {
        let seen = &listed[..listed.len().min(MAX_PEERS + 1)];
        if height < self.from || seen == self.listed {
            return None;
        }
        self.listed = seen.to_vec();
        let usable = seen.iter().take(MAX_PEERS).filter(|peer| peer.key.is_strong());
        let admitted: Vec<_> = usable.cloned().collect();
        #[cfg(feature = "driver")]
        if admitted.len() < listed.len() {
            tracing::warn!(
                event = "peers_left_out",
                listed = listed.len(),
                admitted = admitted.len(),
                "only the application's first {MAX_PEERS} peers are admitted, and none with a weak key"
            );
        }
        Some(admitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::primitives::{PublicKey, SecretKey, Signer};

    #[test]
    fn it_gives_each_change_once_within_the_limit_and_none_during_a_replay() {
        let peer = |key| Peer { name: "guest".into(), key, address: None };
        let sound = peer(SecretKey::from_seed([1; 32]).public_key());
        let (mut guests, listed) =
            (Guests::new(Height(5)), [peer(PublicKey([0; 32])), sound.clone()]);
        assert_eq!(guests.follow(Height(4), &listed), None);
        assert_eq!(guests.follow(Height(5), &listed), Some(vec![sound.clone()]));
        assert_eq!(guests.follow(Height(6), &listed), None);
        let crowd = vec![sound; 10 * MAX_PEERS];
        assert_eq!(guests.follow(Height(7), &crowd).map(|all| all.len()), Some(MAX_PEERS));
        assert_eq!(guests.follow(Height(8), &[]), Some(Vec::new()));
    }
}
