//! Signing an approval with a key that may be at a remote signer.

use borsh::BorshDeserialize;
use tokio::runtime::Builder;

use crate::config::KeyConfig;
use crate::{AsyncSigner, BoxError, PublicKey, RemoteSigner, SignRequest, Signature, Signer};

pub struct Approver(pub KeyConfig);

impl Signer for Approver {
    fn public_key(&self) -> PublicKey {
        self.0.public_key
    }

    /// `message` begins with its purpose, as an approval does.
    fn sign(&self, mut message: &[u8]) -> Result<Signature, BoxError> {
        let KeyConfig { public_key, signer, secret, .. } = &self.0;
        let Some(address) = signer else { return secret.sign(message) };
        let purpose = String::deserialize(&mut message)?;
        let request = SignRequest::Application { purpose, content: message.into() };
        Builder::new_current_thread().enable_all().build()?.block_on(async {
            Ok(RemoteSigner::new(address, *public_key, secret)?.sign(request).await?)
        })
    }
}
