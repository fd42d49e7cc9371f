//! Every task of one transport, quinn's included, so that closing can end them all.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{io, net};

use quinn::{AsyncTimer, AsyncUdpSocket, Runtime, TokioRuntime};
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, JoinSet};

use crate::util::lock;

#[derive(Debug)]
pub(crate) struct Tasks {
    pub runtime: Handle,
    /// `None` once stopped.
    running: Mutex<Option<JoinSet<()>>>,
}

/// A task that ends when this is dropped.
pub(crate) struct Task(Option<AbortHandle>);

impl Tasks {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, running: Mutex::new(Some(JoinSet::new())) }
    }

    /// Runs `work` for as long as the result is kept.
    #[must_use]
    pub fn scoped(&self, work: impl Future<Output = ()> + Send + 'static) -> Task {
        Task(self.start(work))
    }

    /// Runs `work` to its end, or until the transport closes.
    pub fn detached(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.start(work);
    }

    fn start(&self, work: impl Future<Output = ()> + Send + 'static) -> Option<AbortHandle> {
        let mut running = lock(&self.running);
        let running = running.as_mut()?;
        while running.try_join_next().is_some() {}
        Some(running.spawn_on(work, &self.runtime))
    }

    /// Ends all tasks, and returns once what they held has been dropped.
    pub async fn stop(&self) {
        let running = lock(&self.running).take();
        if let Some(mut running) = running {
            running.shutdown().await;
        }
    }
}

impl Task {
    pub fn is_finished(&self) -> bool {
        self.0.as_ref().is_none_or(AbortHandle::is_finished)
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(task) = &self.0 {
            task.abort();
        }
    }
}

impl Runtime for Tasks {
    fn new_timer(&self, at: Instant) -> Pin<Box<dyn AsyncTimer>> {
        TokioRuntime.new_timer(at)
    }

    fn spawn(&self, work: Pin<Box<dyn Future<Output = ()> + Send>>) {
        self.detached(work);
    }

    fn wrap_udp_socket(&self, socket: net::UdpSocket) -> io::Result<Arc<dyn AsyncUdpSocket>> {
        TokioRuntime.wrap_udp_socket(socket)
    }

    fn now(&self) -> Instant {
        TokioRuntime.now()
    }
}
