//! Signing approvals of committees. They need no record, and are refused unless the operator allows them.

use tracing::info;

use super::keeper::Keeper;
use crate::{AsyncSigner, PublicKey, SecretKey, SignError, SignRequest, Signer, Signing};

/// What the key-value store puts in front of an approval.
const PURPOSE: &str = "rota kv approval";

pub struct WithApprovals {
    pub keeper: Keeper,
    /// Only if approvals are allowed.
    pub key: Option<SecretKey>,
}

impl AsyncSigner for WithApprovals {
    fn public_key(&self) -> PublicKey {
        self.keeper.public_key()
    }

    fn sign(&self, request: SignRequest) -> Signing<'_> {
        if !matches!(&request, SignRequest::Application { purpose, .. } if purpose == PURPOSE) {
            return self.keeper.sign(request);
        }
        Box::pin(async move {
            let cause = "it approves committees only while it runs with --sign-approvals";
            let key = self.key.as_ref().ok_or(SignError::Refused(cause.into()))?;
            info!(event = "approval_signed", "signing the approval of a committee");
            key.sign(&request.message()).map_err(|error| SignError::Unavailable(error.to_string()))
        })
    }
}
