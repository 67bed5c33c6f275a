//! The events that are about neither a prompt nor a call: a session's start and end, a compaction,
//! a sub-agent's stop, and a wait for the user.

use std::mem;
use std::pin::pin;
use std::time::Duration;

use agent_loop::{Entry, HookError, Message, Source, Turn};
use async_trait::async_trait;
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::config::{
    BEFORE_COMPACTION, ON_SESSION_END, ON_SESSION_START, ON_SUB_AGENT_STOP, ON_WAITING,
};
use super::reply::Replies;
use super::{CommandHooks, check_halt, from_a_hook};
use crate::journal::{ChildJournal, Journal};
use crate::observer::Observer;
use crate::store::SessionId;

/// The user is waiting to leave.
const SESSION_END_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_AFTER: Duration = Duration::from_secs(60);
const MAX_RUNNING_NOTIFICATIONS: usize = 8;

pub(super) type SessionState = Mutex<State>;

#[derive(Default)]
pub(super) struct State {
    /// The session for which `SessionStart` has run, and `SessionEnd` has not.
    started: Option<SessionId>,
    /// What `SessionStart` commands said, until the model is told.
    context: Vec<String>,
    was_compacted: bool,
    notifications: JoinSet<()>,
    idle_timer: Option<AbortHandle>,
}

impl CommandHooks {
    /// Runs the `SessionEnd` commands if a session has started, and ends any other that still
    /// runs. Returns what the user should be told.
    pub async fn end_session(&self) -> Vec<String> {
        let mut notifications = mem::take(&mut self.session.lock().notifications);
        notifications.shutdown().await;
        self.run_session_end("other").await
    }

    /// Awaits a `question` to the user. Unless that is answered at once, as it is when nobody is
    /// there, the `Notification` commands of this `kind` run meanwhile.
    #[doc(hidden)]
    pub async fn notify_while<T>(
        &self,
        kind: &'static str,
        message: &str,
        question: impl Future<Output = T>,
    ) -> T {
        let mut question = pin!(question);
        if let Some(answer) = question.as_mut().now_or_never() {
            return answer;
        }
        self.notify_after(Duration::ZERO, kind, message);
        question.await
    }

    pub(super) fn notify_when_idle(&self) {
        let timer =
            self.notify_after(IDLE_AFTER, "idle_prompt", "The agent is waiting for your input");
        self.session.lock().idle_timer = timer;
    }

    fn notify_after(
        &self,
        delay: Duration,
        kind: &'static str,
        message: &str,
    ) -> Option<AbortHandle> {
        let mut state = self.session.lock();
        while state.notifications.try_join_next().is_some() {}
        if self.config.scripts(ON_WAITING, &[kind]).is_empty()
            || state.notifications.len() >= MAX_RUNNING_NOTIFICATIONS
        {
            return None;
        }
        // The task must not hold the state that owns it, or dropping the hooks would not end it.
        let (hooks, session) =
            (Self { session: Default::default(), ..self.clone() }, state.started.clone());
        let fields = json!({ "notification_type": kind, "message": message, "title": "agent" });
        Some(state.notifications.spawn(async move {
            sleep(delay).await;
            hooks.run_outside_turn(session.as_ref(), ON_WAITING, kind, fields).await;
        }))
    }

    /// A session starts, for its hooks, with its first turn in this process.
    pub(super) async fn begin_turn(&self, turn: &Turn) -> Result<(), HookError> {
        let Some(id) = turn.get::<Journal>().map(Journal::id) else { return Ok(()) };
        let before = {
            let mut state = self.session.lock();
            state.idle_timer.take().inspect(AbortHandle::abort);
            state.started.clone()
        };
        let source = match (before, turn.history().messages().iter().any(is_from_user)) {
            (Some(before), _) if before == id => return Ok(()),
            (_, true) => "resume",
            (Some(_), false) => "clear",
            (None, false) => "startup",
        };
        for text in self.run_session_end(source).await {
            turn.notify(text).await;
        }
        self.run_session_start(turn, source).await?;
        self.session.lock().started = Some(id);
        Ok(())
    }

    /// What `SessionStart` commands have for the model. They run again after a compaction.
    pub(super) async fn session_context(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        if mem::take(&mut self.session.lock().was_compacted) {
            self.run_session_start(turn, "compact").await?;
        }
        let context = mem::take(&mut self.session.lock().context);
        Ok(context
            .iter()
            .map(|it| Message::notice("session_hook", from_a_hook(it)).into())
            .collect())
    }

    async fn run_session_start(&self, turn: &Turn, source: &str) -> Result<(), HookError> {
        let fields = || vec![json!({ "source": source, "model": turn.provider().model().id.name })];
        let replies = self.run(turn, ON_SESSION_START, &[source], fields).await;
        check_halt(&replies)?;
        for text in replies.blocks {
            turn.notify(text).await;
        }
        self.session.lock().context = [replies.plain_output, replies.context].concat();
        Ok(())
    }

    async fn run_session_end(&self, reason: &str) -> Vec<String> {
        let Some(id) = self.session.lock().started.take() else { return Vec::new() };
        let running =
            self.run_outside_turn(Some(&id), ON_SESSION_END, reason, json!({ "reason": reason }));
        let replies = timeout(SESSION_END_TIMEOUT, running).await.unwrap_or_else(|_| {
            let failure =
                format!("a {ON_SESSION_END} hook was ended after {SESSION_END_TIMEOUT:?}");
            Replies { failures: vec![failure], ..Replies::default() }
        });
        self.report_failures(&replies.failures);
        [replies.messages, replies.failures, replies.blocks].concat()
    }

    async fn run_outside_turn(
        &self,
        session: Option<&SessionId>,
        event: &str,
        name: &str,
        fields: Value,
    ) -> Replies {
        let (scripts, mut replies) = (self.config.scripts(event, &[name]), Replies::default());
        self.run_side_by_side(&scripts, self.input(session, event, fields), &mut replies).await;
        replies
    }
}

fn is_from_user(message: &Message) -> bool {
    *message.source() == Source::User
}

#[async_trait]
impl Observer for CommandHooks {
    async fn before_compaction(&self, turn: &Turn, focus: Option<&str>) {
        // A sub-agent's history is not the session's.
        if turn.get::<ChildJournal>().is_some() {
            return;
        }
        let trigger = if focus.is_some() { "manual" } else { "auto" };
        let fields = || {
            vec![json!({ "trigger": trigger, "custom_instructions": focus.unwrap_or_default() })]
        };
        for text in self.run(turn, BEFORE_COMPACTION, &[trigger], fields).await.blocks {
            turn.notify(format!("a {BEFORE_COMPACTION} hook cannot stop a compaction: {text}"))
                .await;
        }
        self.session.lock().was_compacted = true;
    }

    async fn on_sub_agent_stop(
        &self,
        turn: &Turn,
        name: &str,
        answer: &str,
    ) -> Result<Vec<Entry>, HookError> {
        let id = turn.get::<ChildJournal>().map(|child| child.0.id());
        let fields = json!({
            "agent_id": id,
            "agent_type": name,
            "agent_transcript_path": self.transcript_of(id.as_ref()),
            "last_assistant_message": answer,
        });
        self.check_answer(turn, ON_SUB_AGENT_STOP, &[name], fields).await
    }
}
