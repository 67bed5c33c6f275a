//! The calls that a service's routes make.

use std::fmt;
use std::sync::Arc;

use agent_loop::{CallId, CancellationToken, Decision, HookError, Input, Start};
use agent_session::SessionBuilder;
use agent_session::store::{Header, SessionId, StoreError};
use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio_util::sync::DropGuard;
use tokio_util::task::TaskTracker;

use crate::conversations::Conversations;
use crate::engine::{Engine, Row};
use crate::error::{Result, ServiceError};
use crate::follow::Until;
use crate::signals::{Signal, Signals};
use crate::state::{Accepted, Destination, Turn};
use crate::{Follower, Page, ServiceBuilder, Snapshot, Status, dispatch, replay};

/// One copy of a service. Clones are handles to the same one, and dropping the last begins its
/// [shutdown](Self::shut_down).
///
/// Every call names a tenant, to whom another's conversations do not exist. Any copy on the same
/// engine can serve any call.
#[derive(Clone)]
pub struct Service {
    shared: Arc<Shared>,
    _stop_on_drop: Arc<DropGuard>,
}

/// What the calls, workers and followers of one copy have in common.
pub(crate) struct Shared {
    pub(crate) settings: ServiceBuilder,
    pub(crate) conversations: Conversations,
    pub(crate) signals: Arc<Signals>,
    /// A permit for each turn that this copy may run.
    pub(crate) slots: Arc<Semaphore>,
    /// The one permit for a turn that has lost several workers.
    pub(crate) suspect_slot: Semaphore,
    pub(crate) tasks: TaskTracker,
    /// The stages of a shutdown: start no more calls; cut those that still run; it is over.
    pub(crate) draining: CancellationToken,
    pub(crate) out_of_time: CancellationToken,
    pub(crate) stopped: CancellationToken,
}

/// Starting and stopping.
impl Service {
    /// Starts to build a copy on `engine`.
    ///
    /// `set_up` is given the tenant and the conversation whenever a worker takes up a turn, and
    /// returns the model, tools, hooks and context for it. None of that is stored. The service sets
    /// the builder's store and owner.
    pub fn builder<F>(
        engine: impl Engine,
        set_up: impl Fn(String, SessionId) -> F + Send + Sync + 'static,
    ) -> ServiceBuilder
    where
        F: Future<Output = Result<SessionBuilder, HookError>> + Send + 'static,
    {
        ServiceBuilder::new(
            Arc::new(engine),
            Arc::new(move |tenant, id| set_up(tenant, id).boxed()),
        )
    }

    pub(crate) fn start(settings: ServiceBuilder) -> Self {
        let engine = settings.engine.clone();
        let signals = Arc::new(Signals::new(engine.clone()));
        let shared = Arc::new(Shared {
            conversations: Conversations { engine, signals: signals.clone() },
            signals,
            slots: Arc::new(Semaphore::new(settings.max_turns as usize)),
            suspect_slot: Semaphore::new(1),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            out_of_time: CancellationToken::new(),
            stopped: CancellationToken::new(),
            settings,
        });
        dispatch::start(&shared);
        Self { _stop_on_drop: Arc::new(shared.draining.clone().drop_guard()), shared }
    }

    /// Hands this copy's turns over to the others, or to the next process, and returns when it has.
    ///
    /// Calls that are running, to a tool or the model, get the
    /// [drain time](ServiceBuilder::drain_time) to end, and are then cut as by a crash. It returns
    /// at most 5 s later. Input is still accepted meanwhile and after.
    pub async fn shut_down(&self) {
        self.shared.draining.cancel();
        self.shared.stopped.cancelled().await;
    }
}

/// Giving a conversation work. What these acknowledge is stored.
impl Service {
    /// Makes an empty conversation.
    pub async fn create(&self, tenant: &str) -> Result<SessionId, ServiceError> {
        let header = Header::new(tenant);
        let mut lease = self.shared.settings.engine.store().create(&header).await?;
        lease.sync().await?;
        lease.release().await?;
        Ok(header.id)
    }

    /// Queues input, which gets a turn of its own after all that came before it.
    ///
    /// With a `key`, the same call made again changes nothing. A conversation remembers at least
    /// its latest 128 keys.
    pub async fn send(
        &self,
        tenant: &str,
        id: &SessionId,
        input: impl Into<Input>,
        key: Option<&str>,
    ) -> Result<(), ServiceError> {
        self.accept(tenant, id, input.into(), Destination::Inbox, key).await
    }

    /// Adds input to the turn that is running or queued, for the model's next call. If it comes too
    /// late for that, it gets the next turn. `key` is as for [`Self::send`].
    pub async fn steer(
        &self,
        tenant: &str,
        id: &SessionId,
        input: impl Into<Input>,
        key: Option<&str>,
    ) -> Result<(), ServiceError> {
        self.accept(tenant, id, input.into(), Destination::Steering, key).await
    }

    /// Aborts the turn that is running or queued, for good. The rest of the inbox goes on.
    pub async fn abort(&self, tenant: &str, id: &SessionId) -> Result<(), ServiceError> {
        let aborted = self.shared.conversations.update(tenant, id, |state| {
            state.turn.as_mut().ok_or(ServiceError::Idle)?.is_aborted = true;
            Ok(())
        });
        aborted.await
    }

    /// Queues the turn that carries out decisions on pending calls. With none, it takes up a turn
    /// that failed or was aborted.
    pub async fn decide(
        &self,
        tenant: &str,
        id: &SessionId,
        decisions: Vec<(CallId, Decision)>,
    ) -> Result<(), ServiceError> {
        let turn = Turn::resumed(decisions, self.caller_trace(id));
        let queued = self.shared.conversations.update(tenant, id, |state| {
            state.check_decisions(&turn.decisions)?;
            state.start(turn.clone())
        });
        queued.await
    }

    /// Starts a turn now and follows it to its result, or fails with [`ServiceError::Busy`]. It runs
    /// on this copy if the bounds leave room, and is queued otherwise. Unlike [`Self::send`], a
    /// prompt here denies any pending calls. The turn does not depend on its follower.
    pub async fn run_turn(
        &self,
        tenant: &str,
        id: &SessionId,
        start: impl Into<Start>,
    ) -> Result<Follower, ServiceError> {
        let (shared, trace) = (&self.shared, self.caller_trace(id));
        let turn = match start.into() {
            Start::Prompt(input) => Turn::prompted(Accepted::new(input, trace)?),
            Start::Resume(decisions) => Turn::resumed(decisions, trace),
            other => return Err(StoreError::Failed(format!("cannot store {other:?}")).into()),
        };
        let mut follower = Follower::new(shared.clone(), tenant, id, Until::FirstResult);
        let mut conversation = shared.conversations.load(tenant, id).await?;
        if conversation.row.is_held {
            return Err(ServiceError::Busy);
        }
        conversation.state.start(turn)?;
        follower.begin(&conversation, None).await?;

        // The claim comes first, or another copy could take the turn as soon as it is stored.
        let claimed = dispatch::claim_here(shared, tenant, id).await?;
        if !shared.conversations.save(&mut conversation).await? {
            return Err(ServiceError::Busy);
        }
        match claimed {
            Some(claimed) => claimed.start_worker(shared),
            None => shared.signals.send(id, Signal::Queued),
        }
        Ok(follower)
    }

    async fn accept(
        &self,
        tenant: &str,
        id: &SessionId,
        input: Input,
        destination: Destination,
        key: Option<&str>,
    ) -> Result<()> {
        let accepted = Accepted::new(input, self.caller_trace(id))?;
        let max_inbox = self.shared.settings.max_inbox;
        let stored = self.shared.conversations.update(tenant, id, |state| {
            state.accept(accepted.clone(), destination, key, max_inbox)
        });
        stored.await
    }

    /// A span of its own gives all attempts at a turn one parent, even if the caller has no span.
    fn caller_trace(&self, id: &SessionId) -> Option<String> {
        let context = self.shared.settings.trace.as_ref()?;
        context.save(&tracing::info_span!("accept", gen_ai.conversation.id = id.as_str()))
    }
}

/// Watching. None of these takes a lease.
impl Service {
    /// What a conversation is doing.
    pub async fn status(&self, tenant: &str, id: &SessionId) -> Result<Status, ServiceError> {
        Ok(Status::of(self.shared.conversations.load(tenant, id).await?))
    }

    /// A tenant's conversations, the latest to change first.
    pub async fn list(&self, tenant: &str, page: &Page) -> Result<Vec<Status>, ServiceError> {
        self.statuses(self.shared.settings.engine.list(&page.to_query(tenant)).await?).await
    }

    /// Those of a tenant's conversations that wait for approval, each with its pending calls.
    pub async fn approvals(&self, tenant: &str, page: &Page) -> Result<Vec<Status>, ServiceError> {
        let rows = self.shared.settings.engine.list_waiting(&page.to_query(tenant)).await?;
        let mut statuses = self.statuses(rows).await?;
        statuses.retain(|status| !status.pending.is_empty());
        Ok(statuses)
    }

    async fn statuses(&self, rows: Vec<Row>) -> Result<Vec<Status>> {
        let mut statuses = Vec::new();
        for row in rows {
            statuses.push(Status::of(self.shared.conversations.caught_up(row).await?));
        }
        Ok(statuses)
    }

    /// The conversation so far.
    pub async fn snapshot(&self, tenant: &str, id: &SessionId) -> Result<Snapshot, ServiceError> {
        let turn = self.shared.conversations.load(tenant, id).await?.state.turn_id();
        let mut log = self.shared.settings.engine.store().read(id).await?;
        log.records.truncate(replay::visible(&log.records, turn).len());
        let last_event = replay::last_event_id(&log.records);
        Ok(Snapshot { history: log.history(), last_event, is_live: turn.is_some() })
    }

    /// The events after the one whose [id](crate::Update::id) is `after`, or with 0 from the start,
    /// until no turn is running or queued.
    pub async fn follow(
        &self,
        tenant: &str,
        id: &SessionId,
        after: u64,
    ) -> Result<Follower, ServiceError> {
        let mut follower = Follower::new(self.shared.clone(), tenant, id, Until::NoTurnIsLeft);
        follower.begin(&self.shared.conversations.load(tenant, id).await?, Some(after)).await?;
        Ok(follower)
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Service").field(&self.shared.settings).finish()
    }
}
