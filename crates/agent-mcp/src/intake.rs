//! Bounds what a server can make us do unasked.
//!
//! rmcp starts a task for each request and notification, however many there are. So notifications
//! are handled here as they are read, which also puts them ahead of the reply that follows them,
//! and requests are let through only while few are unanswered.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::transport::Transport;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use crate::handler::Handler;
use crate::health::Fault;

/// How much the server's unanswered requests may hold. Past it, the connection is given up.
const MAX_UNANSWERED_BYTES: usize = 4 * 1024 * 1024;
/// The least that one counts for, since it also holds a task. This allows 256 small ones.
const MIN_REQUEST_BYTES: usize = 16 * 1024;
/// A server that sends more has to wait, so that it cannot keep a core busy.
const MAX_MESSAGES_PER_SECOND: usize = 5000;

pub(crate) struct Intake<T> {
    transport: T,
    handler: Handler,
    fault: Fault,
    room: Arc<Semaphore>,
    unanswered: HashMap<RequestId, OwnedSemaphorePermit>,
    second_began: Instant,
    messages_this_second: usize,
}

impl<T> Intake<T> {
    pub(crate) fn new(transport: T, handler: Handler, fault: Fault) -> Self {
        Self {
            transport,
            handler,
            fault,
            room: Arc::new(Semaphore::new(MAX_UNANSWERED_BYTES)),
            unanswered: HashMap::new(),
            second_began: Instant::now(),
            messages_this_second: 0,
        }
    }

    /// Deals with `message`, and says whether rmcp has to see it too.
    fn admit(&mut self, message: &ServerJsonRpcMessage) -> bool {
        match message {
            JsonRpcMessage::Request(request) if self.unanswered.contains_key(&request.id) => false,
            JsonRpcMessage::Request(request) => {
                let Some(permit) = self.room_for(message) else {
                    let _ = self.fault.set("it flooded us with requests".into());
                    return false;
                };
                self.unanswered.insert(request.id.clone(), permit);
                true
            }
            JsonRpcMessage::Notification(it) => match &it.notification {
                ServerNotification::CancelledNotification(it) => it
                    .params
                    .request_id
                    .as_ref()
                    .and_then(|id| self.unanswered.remove(id))
                    .is_some(),
                other => {
                    self.handler.hear(other);
                    false
                }
            },
            _ => true,
        }
    }

    fn room_for(&self, request: &ServerJsonRpcMessage) -> Option<OwnedSemaphorePermit> {
        let bytes = serde_json::to_vec(request).ok()?.len().max(MIN_REQUEST_BYTES);
        self.room.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Intake<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(reply) => Some(&reply.id),
            JsonRpcMessage::Error(reply) => reply.id.as_ref(),
            _ => None,
        };
        // An answer to a server that does not read stays in memory, so it counts until it is sent.
        let permit = answered.and_then(|id| self.unanswered.remove(id));
        let sending = self.transport.send(message);
        async move {
            let _permit = permit;
            sending.await
        }
    }

    // rmcp may drop this future at any wait, so none comes between reading a message and using it.
    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.fault.get().is_none() {
            if self.messages_this_second == MAX_MESSAGES_PER_SECOND {
                sleep_until(self.second_began + Duration::from_secs(1)).await;
                (self.second_began, self.messages_this_second) = (Instant::now(), 0);
            }
            // Lets answers go out during a burst of requests, which is then not taken for a flood.
            if self.room.available_permits() < MAX_UNANSWERED_BYTES {
                tokio::task::yield_now().await;
            }
            let message = self.transport.receive().await?;
            self.messages_this_second += 1;
            if self.admit(&message) {
                return Some(message);
            }
        }
        None
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}
