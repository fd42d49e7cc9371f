//! Ends a link when the peer's session key expires, unless the peer has proved a newer one.
//!
//! Otherwise whoever stole a session key could keep its links for ever, and the validator itself
//! would be turned away as a twin.

use borsh::{BorshDeserialize, BorshSerialize};
use quinn::Connection;
use rota_engine::{Signature, Timestamp};

use crate::quic::certificate::{Certificate, Role, SessionKey, encode};
use crate::quic::tls::certificate_of;
use crate::wire::failure::Failure;

const LABEL: &[u8] = b"rota transport: a session key takes over a link";

/// Shows that the sender holds a session key. It is worth nothing on another connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Renewal {
    certificate: Certificate,
    signature: Signature,
}

pub(crate) struct Lease {
    /// A secret that only the two ends of the connection know.
    binding: [u8; 32],
    theirs: Certificate,
    ours: Option<Renewal>,
}

impl Lease {
    /// `None` if the handshake is not over.
    pub fn of(connection: &Connection) -> Option<Self> {
        let mut binding = [0; 32];
        connection.export_keying_material(&mut binding, LABEL, &[]).ok()?;
        Some(Self { binding, theirs: certificate_of(connection)?, ours: None })
    }

    /// What our hello says, while `key` is our newest.
    pub fn prove(&mut self, key: &SessionKey) -> Renewal {
        let certificate = key.certificate;
        let known = self.ours.filter(|ours| ours.certificate == certificate);
        let new = || Renewal { certificate, signature: key.sign(&self.message(&certificate)) };
        let renewal = known.unwrap_or_else(new);
        *self.ours.insert(renewal)
    }

    pub fn renew(&mut self, Renewal { certificate, signature }: Renewal) -> Result<(), Failure> {
        let holds = certificate == self.theirs
            || (certificate.holder == self.theirs.holder
                && certificate.is_signed_for(Role::Peer)
                && certificate.session.verifies(&self.message(&certificate), &signature));
        holds.then(|| self.theirs = certificate).ok_or(Failure::Malformed)
    }

    pub fn check(&self, now: Timestamp) -> Result<(), Failure> {
        if now > self.theirs.expires { Err(Failure::Expired) } else { Ok(()) }
    }

    fn message(&self, certificate: &Certificate) -> Vec<u8> {
        [LABEL, &self.binding, &encode(certificate)].concat()
    }
}

#[cfg(test)]
mod tests {
    use rota_engine::SecretKey;

    use super::*;

    #[test]
    fn only_the_peers_own_new_key_on_this_connection_renews_a_lease() {
        let key = |role, seed, expires| {
            SessionKey::new(role, &SecretKey::from_seed([seed; 32]), Timestamp(expires)).unwrap()
        };
        let theirs = key(Role::Peer, 1, 10).certificate;
        let on = |connection| Lease { binding: [connection; 32], theirs, ours: None };
        let (mut lease, next) = (on(0), key(Role::Peer, 1, 20));
        let stolen =
            Renewal { certificate: next.certificate, ..on(0).prove(&key(Role::Peer, 1, 10)) };
        let (other_holder, other_role) = (key(Role::Peer, 2, 20), key(Role::Signer, 1, 20));
        for bad in
            [stolen, on(1).prove(&next), on(0).prove(&other_holder), on(0).prove(&other_role)]
        {
            assert!(lease.renew(bad).is_err() && lease.check(Timestamp(11)).is_err());
        }
        lease.renew(on(0).prove(&next)).unwrap();
        assert!(lease.check(Timestamp(20)).is_ok() && lease.check(Timestamp(21)).is_err());
    }
}
