//! Requests that arrive together share one call to the node.
//!
//! A group is what the server has read by the time that it runs out of other work. So a lone request
//! waits for nothing, groups grow with the load, and none waits for an earlier one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rota_engine::Shard;
use tokio::sync::oneshot;

use super::error::ApiError;
use super::stalls;
use crate::kv::Reply;

type Answer = Result<Reply, ApiError>;
type Group<T> = (Vec<T>, Askers);

/// The open group of each shard.
pub struct Groups<T> {
    open: Arc<Mutex<BTreeMap<Shard, Group<T>>>>,
    answer_time: Duration,
}

/// The requests of a group that have no answer yet, in order.
#[derive(Default)]
pub struct Askers(VecDeque<oneshot::Sender<Answer>>);

impl Askers {
    pub fn answer_next(&mut self, answer: Answer) {
        self.0.pop_front().map(|asker| asker.send(answer));
    }

    /// Gives all that are left the same error.
    pub fn fail(self, error: ApiError) {
        let error = Arc::new(error);
        self.0.into_iter().for_each(|asker| _ = asker.send(Err(ApiError::Shared(error.clone()))));
    }
}

impl<T: Send + 'static> Groups<T> {
    pub fn new(answer_time: Duration) -> Self {
        Self { open: Arc::default(), answer_time }
    }

    /// Adds `request` to the open group. The `serve` of its first request answers for all, and is
    /// called only once the group is closed, and so after each of its requests has come.
    pub async fn join<F: Future<Output = ()> + Send>(
        &self,
        shard: Shard,
        request: T,
        serve: impl FnOnce(Vec<T>, Askers) -> F + Send + 'static,
    ) -> Answer {
        let (asker, answer) = oneshot::channel();
        let is_first = {
            let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
            let (requests, askers) = open.entry(shard).or_default();
            requests.push(request);
            askers.0.push_back(asker);
            requests.len() == 1
        };
        if is_first {
            let (open, time) = (self.open.clone(), self.answer_time);
            // A task of its own, since the first client may leave.
            tokio::spawn(async move {
                tokio::task::yield_now().await;
                let group = open.lock().unwrap_or_else(PoisonError::into_inner).remove(&shard);
                let (requests, askers) = group.unwrap_or_default();
                tokio::time::timeout(time, serve(requests, askers)).await.ok();
            });
        }
        stalls::on_server_time(answer).await.unwrap_or(Err(ApiError::Timeout(self.answer_time)))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_group_is_one_shards_requests_that_came_before_it_was_served() {
        let (groups, served) =
            (Groups::new(Duration::from_secs(60)), Arc::new(Mutex::new(Vec::new())));
        let join = |(shard, request)| {
            let served = served.clone();
            groups.join(Shard(shard), request, async move |requests, askers: Askers| {
                served.lock().unwrap().push(requests);
                askers.fail(ApiError::DiskFull);
            })
        };
        let answers = join_all([(0, 'a'), (1, 'b'), (0, 'c')].map(join)).await;
        assert!(answers.iter().all(|answer| matches!(answer, Err(ApiError::Shared(_)))));
        join((0, 'd')).await.unwrap_err();
        served.lock().unwrap().sort();
        assert_eq!(*served.lock().unwrap(), [&['a', 'c'][..], &['b'], &['d']]);
    }
}
