//! Requests that arrive together share one call to the node.
//!
//! A group is what the server has read by the time that requests stop coming. So a lone request
//! waits for nothing, groups grow with the load, and none waits for an earlier one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rota_engine::Shard;
use tokio::sync::oneshot;

use super::error::ApiError;
use super::stalls;
use crate::kv::Reply;

/// A group is closed after this many turns of the runtime in a row that bring it no request, each of which
/// takes about a microsecond if there is no other work,
const QUIET_TURNS: usize = 2;
/// or after this many in all.
const MOST_TURNS: usize = 32;

type Answer = Result<Reply, ApiError>;
/// Its requests, those who wait for them, and their bytes.
type Group<T> = (Vec<T>, Askers, usize);

pub struct Groups<T> {
    /// Each shard's groups that have yet to be served. Only the last takes more requests.
    open: Arc<Mutex<BTreeMap<Shard, VecDeque<Group<T>>>>>,
    answer_time: Duration,
    /// A group with this many bytes is full.
    most_bytes: usize,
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
    pub fn new(answer_time: Duration, most_bytes: usize) -> Self {
        Self { open: Arc::default(), answer_time, most_bytes }
    }

    /// Adds `request` to the open group. The `serve` of a group's first request answers for all of one
    /// group of that shard, and is called only once that is closed, and so after each of its requests has come.
    pub async fn join<F: Future<Output = ()> + Send>(
        &self,
        shard: Shard,
        (request, bytes): (T, usize),
        serve: impl FnOnce(Vec<T>, Askers) -> F + Send + 'static,
    ) -> Answer {
        let (asker, answer) = oneshot::channel();
        let is_first = {
            let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
            let groups = open.entry(shard).or_default();
            if groups.back().is_none_or(|(.., size)| *size >= self.most_bytes) {
                groups.push_back(Default::default());
            }
            let (requests, askers, size) = groups.back_mut().expect("there is one by now");
            *size += bytes;
            requests.push(request);
            askers.0.push_back(asker);
            requests.len() == 1
        };
        if is_first {
            let (open, time) = (self.open.clone(), self.answer_time);
            // A task of its own, since the first client may leave.
            tokio::spawn(async move {
                let lock = || open.lock().unwrap_or_else(PoisonError::into_inner);
                gather(|| {
                    lock().get(&shard).and_then(VecDeque::front).map_or(0, |group| group.0.len())
                })
                .await;
                let group = lock().get_mut(&shard).and_then(VecDeque::pop_front);
                let (requests, askers, _) = group.unwrap_or_default();
                tokio::time::timeout(time, serve(requests, askers)).await.ok();
            });
        }
        stalls::on_server_time(answer).await.unwrap_or(Err(ApiError::Timeout(self.answer_time)))
    }
}

/// Lets the server read on for as long as requests keep coming, which `count` tells.
async fn gather(count: impl Fn() -> usize) {
    let (mut last, mut quiet) = (1, 0);
    for _ in 0..MOST_TURNS {
        tokio::task::yield_now().await;
        let now = count();
        quiet = if now == std::mem::replace(&mut last, now) { quiet + 1 } else { 0 };
        if now <= 1 || quiet == QUIET_TURNS {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_group_is_one_shards_requests_that_came_before_it_was_served_or_full() {
        let (groups, served) =
            (Groups::new(Duration::from_secs(60), 20), Arc::new(Mutex::new(Vec::new())));
        let join = |(shard, request)| {
            let served = served.clone();
            groups.join(Shard(shard), (request, 10), async move |requests, askers: Askers| {
                served.lock().unwrap().push(requests);
                askers.fail(ApiError::DiskFull);
            })
        };
        let answers = join_all([(0, 'a'), (1, 'b'), (0, 'c'), (0, 'e')].map(join)).await;
        assert!(answers.iter().all(|answer| matches!(answer, Err(ApiError::Shared(_)))));
        join((0, 'd')).await.unwrap_err();
        served.lock().unwrap().sort();
        assert_eq!(*served.lock().unwrap(), [&['a', 'c'][..], &['b'], &['d'], &['e']]);
    }
}
