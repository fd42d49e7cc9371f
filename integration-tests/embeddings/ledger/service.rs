//! A shard that this process serves.

use rota::{BoxError, Epoch, Node, Shard, Transactions};

use crate::application::Ledger;
use crate::transaction::{Delivery, Request};

#[derive(Clone)]
pub struct Service {
    pub node: Node,
    pub ledger: Ledger,
}

impl Service {
    /// Gives the ledger's reason if the request was ordered and then refused.
    pub async fn submit(&self, request: &Request) -> Result<Option<String>, BoxError> {
        let transactions = Transactions::new([&borsh::to_vec(request)?[..]])?;
        let receipt = self.node.submit(transactions).await?;
        Ok(receipt.replies.get(&0).map(|reason| String::from_utf8_lossy(reason).into()))
    }

    /// What is news to shard `to`, which has `received` payments and trusts epoch `since`.
    pub async fn delivery(&self, to: Shard, received: u64, since: Epoch) -> Option<Delivery> {
        let certified = self.ledger.certified();
        let sent = certified.state.neighbours.get(&to)?.sent.len() as u64;
        if sent <= received && self.node.committee().epoch() <= since {
            return None;
        }
        let (page, path) = certified.state.open(to, received)?;
        let proof = self.node.result_proof(certified.height, since).await.ok()??;
        Some(Delivery { page, path, proof: proof.to_bytes() })
    }
}
