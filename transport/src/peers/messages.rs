//! The application's own messages: one more stream on each link, whatever shards it carries.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use quinn::Connection;
use rota_engine::PublicKey;

use crate::queues::limits::MESSAGES;
use crate::queues::outbox::Outbox;
use crate::quic::tasks::Task;
use crate::state::context::Context;
use crate::state::peer_handle::PeerHandle;
use crate::util::lock;
use crate::wire::label::Label;
use crate::wire::reader::{Reader, Stream};
use crate::wire::writer::{self, Sending};

/// Moves messages over one link, until it is dropped.
pub(crate) struct MessageStreams {
    context: Arc<Context>,
    handle: Arc<PeerHandle>,
    pub writer: Sending,
    reader: Option<Task>,
}

impl MessageStreams {
    pub fn start(context: Arc<Context>, handle: Arc<PeerHandle>, connection: &Connection) -> Self {
        let (connection, outbox) = (connection.clone(), Arc::new(Outbox::default()));
        *lock(&handle.outgoing_messages) = Some(outbox.clone());
        let writer = Sending::start(&context.tasks, outbox.clone(), async move {
            // Most links never carry a message, and need no stream for them.
            outbox.wait().await;
            // The sender of a message that found no room has been told.
            writer::write(&connection, Label::MESSAGES, &outbox, MESSAGES.in_flight, || ()).await
        });
        Self { context, handle, writer, reader: None }
    }

    pub fn read(&mut self, peer: PublicKey, stream: Stream) {
        let (context, handle) = (self.context.clone(), self.handle.clone());
        self.reader = Some(self.context.tasks.scoped(async move {
            let max_frame = &AtomicUsize::new(MESSAGES.max_frame);
            let (budget, inbox) = (&handle.unread_messages, &context.mailbox.inbox);
            Reader { peer, max_frame, budget, inbox, received: None, follower: None }
                .run(stream)
                .await;
        }));
    }
}

impl Drop for MessageStreams {
    fn drop(&mut self) {
        *lock(&self.handle.outgoing_messages) = None;
    }
}
