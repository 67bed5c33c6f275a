//! The turns that this process is running. Between turns a conversation is only in the store.

use std::collections::HashMap;
use std::sync::Arc;

use agent_loop::{CancellationToken, Event, RunOptions, Start};
use agent_session::store::{SessionId, Store};
use agent_session::{Session, SessionBuilder};
use futures_util::{Stream, StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use tokio_util::task::TaskTracker;

use crate::error::ApiError;
use crate::shop::Tenant;

/// The tenant is part of the key, so that no other can find the turn.
type Running = HashMap<(String, SessionId), LiveTurn>;

#[derive(Clone)]
pub struct Service {
    pub store: Arc<dyn Store>,
    pub stopping: CancellationToken,
    sessions: SessionBuilder,
    running: Arc<Mutex<Running>>,
    tasks: TaskTracker,
}

#[derive(Clone)]
pub struct LiveTurn {
    pub session: Session,
    released: CancellationToken,
}

impl Service {
    pub fn new(sessions: SessionBuilder, store: Arc<dyn Store>) -> Self {
        let sessions = sessions.store(store.clone());
        let (stopping, running, tasks) = Default::default();
        Self { store, stopping, sessions, running, tasks }
    }

    /// A tenant's sessions. Through this, those of any other do not exist.
    pub fn sessions_of(&self, tenant: &Tenant) -> SessionBuilder {
        self.sessions.clone().owner(&tenant.0).options(RunOptions::new().context(tenant.clone()))
    }

    /// Starts a turn and returns its events. The turn does not depend on their being read.
    pub async fn start(
        &self,
        tenant: &Tenant,
        id: &SessionId,
        start: Start,
    ) -> Result<impl Stream<Item = Event> + use<>, ApiError> {
        if self.live_turn(tenant, id).is_some() {
            return Err(ApiError::BUSY);
        }
        // The lease makes this the only turn of the conversation, here or on any other machine.
        let session = self.sessions_of(tenant).open(id).await?;
        let turn = LiveTurn { session, released: CancellationToken::new() };
        let events = turn.events();
        let options = RunOptions::new().cancellation(self.stopping.child_token());
        let run = turn.session.run_turn_with(start, options).map_err(|_| ApiError::BUSY)?;

        let (service, key) = (self.clone(), (tenant.0.clone(), id.clone()));
        self.running().insert(key.clone(), turn.clone());
        self.tasks.spawn(async move {
            run.await;
            service.running().remove(&key);
            if let Err(error) = turn.session.close().await {
                eprintln!("closing {}: {error}", key.1);
            }
            turn.released.cancel();
        });
        Ok(events)
    }

    pub fn live_turn(&self, tenant: &Tenant, id: &SessionId) -> Option<LiveTurn> {
        self.running().get(&(tenant.0.clone(), id.clone())).cloned()
    }

    /// Aborts every turn, and waits until each has saved its work and given up its lease.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn running(&self) -> MutexGuard<'_, Running> {
        self.running.lock()
    }
}

impl LiveTurn {
    /// The rest of the turn. A subscriber never slows it: one who falls behind is told so.
    pub fn events(&self) -> impl Stream<Item = Event> + use<> {
        let watching = Some((self.session.subscribe(), self.released.clone()));
        stream::unfold(watching, async |watching| {
            let (mut events, released) = watching?;
            let event = events.next().await?;
            if let Event::Result(_) = event {
                // Whoever reads the result may start the next turn at once.
                released.cancelled().await;
                return Some((event, None));
            }
            Some((event, Some((events, released))))
        })
        .fuse()
    }
}
