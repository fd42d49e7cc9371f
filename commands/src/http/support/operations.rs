//! The way of key-value operations to a node and its store.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rota_engine::{Node, SubmitError, Transactions};

use super::error::ApiError;
use super::groups::{Askers, Groups};
use crate::kv::{KvReader, Reply};

/// A longer write has a submission of its own. It would gain nothing by sharing, and a group of
/// such writes might not fit in the queue.
const MAX_SHARING_BYTES: u64 = 4 << 10;
/// A submission is closed once it has this much. With one more write, a follower of any committee takes it.
const MAX_GROUP_BYTES: usize = 56 << 10;

pub struct Operations {
    gets: Groups<Bytes>,
    writes: Groups<Transactions>,
}

impl Operations {
    pub fn new(answer_time: Duration) -> Self {
        Self {
            gets: Groups::new(answer_time, MAX_GROUP_BYTES),
            writes: Groups::new(answer_time, MAX_GROUP_BYTES),
        }
    }

    /// A linearizable read. If `reader` is not of the store that `node` runs, one of the two has
    /// stopped, and the read fails.
    pub async fn get(
        &self,
        node: Arc<Node>,
        reader: KvReader,
        key: Bytes,
    ) -> Result<Reply, ApiError> {
        let shard = node.committee().spec().shard;
        let serve = async move |keys, mut askers| {
            if let Err(error) = read(&node, &reader, keys, &mut askers).await {
                askers.fail(error);
            }
        };
        self.gets.join(shard, (key, 0), serve).await
    }

    /// Whether `operation` may share a submission, which the node takes or refuses as a whole.
    pub fn may_share(node: &Node, operation: &Transactions) -> bool {
        let limit = node.committee().spec().limits.max_transaction_bytes;
        operation.bytes() as u64 <= MAX_SHARING_BYTES.min(limit)
    }

    /// Orders `operation` together with others.
    pub async fn share(&self, node: Arc<Node>, operation: Transactions) -> Result<Reply, ApiError> {
        let shard = node.committee().spec().shard;
        let serve =
            async move |operations: Vec<_>, mut askers: Askers| match order(&node, &operations)
                .await
            {
                Ok(replies) => replies.for_each(|reply| askers.answer_next(reply)),
                Err(error) => askers.fail(error),
            };
        let bytes = operation.bytes() + size_of::<u32>();
        self.writes.join(shard, (operation, bytes), serve).await
    }
}

async fn read(
    node: &Node,
    reader: &KvReader,
    keys: Vec<Bytes>,
    askers: &mut Askers,
) -> Result<(), ApiError> {
    node.barrier().await?;
    let mut rest = &keys[..];
    while !rest.is_empty() {
        let replies = reader.get_some(rest.to_vec()).await?;
        rest = &rest[replies.len()..];
        replies.into_iter().for_each(|reply| askers.answer_next(Ok(reply)));
    }
    Ok(())
}

/// Orders `operations`, each of which is one transaction, and gives their replies.
pub async fn order(
    node: &Node,
    operations: &[Transactions],
) -> Result<impl Iterator<Item = Result<Reply, ApiError>> + use<>, ApiError> {
    let all = match operations {
        [one] => one.clone(),
        _ => Transactions::new(operations.iter().flat_map(Transactions::iter))
            .expect("each was a list"),
    };
    let receipt = node.submit(all).await.map_err(|error| match error {
        // Each says that some will never be ordered, and not which.
        SubmitError::NotOrdered | SubmitError::Displaced if operations.len() > 1 => {
            ApiError::Unknown(error)
        }
        error => error.into(),
    })?;
    let reply =
        move |place| receipt.replies.get(&place).and_then(Reply::decode).ok_or(ApiError::NoReply);
    Ok((0..operations.len()).map(reply))
}
