//! Keeps the UDP port open for as long as a public handle needs it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use crate::queues::limits::FLUSH_TIME;
use crate::state::context::Context;
use crate::state::registry::Registry;
use crate::util::lock;
use crate::wire::failure::GOODBYE;

/// How long closing waits for QUIC to see its goodbyes through.
const LINGER: Duration = Duration::from_millis(500);

/// Closes the transport when dropped. It is apart from the context, which the tasks hold too.
pub(super) struct Port {
    pub context: Arc<Context>,
    port_free: watch::Sender<bool>,
}

impl Port {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, port_free: watch::Sender::new(false) }
    }

    /// Returns once the port is free.
    pub async fn close(&self) {
        self.start_closing();
        let _ = self.port_free.subscribe().wait_for(|free| *free).await;
    }

    fn start_closing(&self) {
        let Some(endpoint) = lock(&self.context.endpoint).take() else { return };
        let mut registry = Registry { closed: true, ..Registry::default() };
        self.context.registry.send_modify(|current| {
            // Before any peer's task can see that they are gone.
            current.shards.values().for_each(|joined| joined.close());
            std::mem::swap(current, &mut registry);
        });
        drop(registry);
        self.context.mailbox.close();
        // A task of its own, so that closing ends even if nobody waits for it.
        let (tasks, port_free) = (self.context.tasks.clone(), SetOnDrop(self.port_free.clone()));
        let peer_tasks = self.context.peer_tasks.clone();
        self.context.tasks.runtime.spawn(async move {
            // Each closes its own link as soon as that is flushed.
            let _ = timeout(FLUSH_TIME, peer_tasks.closed()).await;
            endpoint.close(GOODBYE, &[]);
            let _ = timeout(LINGER, endpoint.wait_idle()).await;
            drop(endpoint);
            tasks.stop().await;
            drop(port_free);
        });
    }
}

/// Also sets the flag if the runtime has shut down, and has dropped every task by itself.
struct SetOnDrop(watch::Sender<bool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.send_replace(true);
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.start_closing();
    }
}
