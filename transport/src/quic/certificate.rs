//! Session keys, which sign handshakes in place of the long-lived key that certifies them.

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{
    AsyncSigner, BoxError, PublicKey, SecretKey, SignRequest, Signature, Signer, Timestamp,
};

/// What a session key may pass for. A certificate for one role is worth nothing in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Role {
    Peer = 0,
    Signer = 1,
    SignerClient = 2,
}

impl Role {
    fn message(self, key: PublicKey, expires: Timestamp) -> Vec<u8> {
        // No request gives this text, so no node can get a certificate to pass for its signer.
        const LABEL: &[u8] = b"rota transport: a session key for the link to a signer";
        match self {
            Self::Peer => SignRequest::SessionKey { key, expires }.message(),
            Self::Signer | Self::SignerClient => [LABEL, &encode(&(self, key, expires))].concat(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Certificate {
    /// The long-lived key.
    pub holder: PublicKey,
    pub session: PublicKey,
    pub expires: Timestamp,
    signature: Signature,
}

impl Certificate {
    pub fn is_signed_for(&self, role: Role) -> bool {
        self.holder.verifies(&role.message(self.session, self.expires), &self.signature)
    }
}

/// A new key that lives only in memory, and its certificate.
pub(crate) struct SessionKey {
    pub role: Role,
    pub certificate: Certificate,
    secret: SecretKey,
}

impl SessionKey {
    pub fn new(role: Role, holder: &dyn Signer, expires: Timestamp) -> Result<Self, BoxError> {
        let secret = random_key()?;
        let signature = holder.sign(&role.message(secret.public_key(), expires))?;
        Ok(Self::certified(role, holder.public_key(), secret, expires, signature))
    }

    /// One for a peer.
    pub async fn request(holder: &dyn AsyncSigner, expires: Timestamp) -> Result<Self, BoxError> {
        let secret = random_key()?;
        let request = SignRequest::SessionKey { key: secret.public_key(), expires };
        let signature = holder.sign(request).await?;
        Ok(Self::certified(Role::Peer, holder.public_key(), secret, expires, signature))
    }

    fn certified(
        role: Role,
        holder: PublicKey,
        secret: SecretKey,
        expires: Timestamp,
        signature: Signature,
    ) -> Self {
        let certificate = Certificate { holder, session: secret.public_key(), expires, signature };
        Self { role, certificate, secret }
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        self.secret.sign(message).expect("a key in memory always signs")
    }
}

fn random_key() -> Result<SecretKey, BoxError> {
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed).map_err(|_| "the system gives no randomness")?;
    Ok(SecretKey::from_seed(seed))
}

pub(crate) fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("it is far below borsh's limit")
}
