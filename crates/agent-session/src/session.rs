//! Many turns on one history.

use std::fmt;
use std::sync::Arc;

use agent_loop::{
    Agent, Busy, Events, History, Idle, Input, Message, Outcome, Provider, Run, RunOptions, Start,
    Usage,
};
use futures_util::TryStreamExt;
use parking_lot::Mutex;

use crate::compaction::Compactor;
use crate::journal::Journal;
use crate::recorder::Recorder;
use crate::store::{Body, Log, Record, SessionId};
use crate::tree::Outline;
use crate::{Notes, SessionBuilder, SessionError, TurnInfo, WindowUse, excerpt};

/// A conversation with context and durability. Clones are handles to the same one.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    agent: Agent,
    settings: SessionBuilder,
    journal: Mutex<Journal>,
    /// Held while the session changes between turns, so that no turn starts meanwhile.
    changing: tokio::sync::Mutex<()>,
}

/// How a run began. Hooks of this crate find it in the turn's typed context.
#[cfg_attr(not(feature = "coding"), allow(dead_code))]
pub(crate) enum RunStart {
    /// With the number of records that the log had.
    Prompt(u64),
    Resume,
    Compaction,
}

#[cfg(feature = "coding")]
impl RunStart {
    /// A prompt begins a turn only once the hooks have let it in.
    pub(crate) fn is_part_of_turn(&self, journal: &Journal) -> bool {
        match *self {
            Self::Prompt(from) => journal.with_log(|log| {
                log.held().rev().take_while(|it| it.seq >= from).any(crate::tree::begins_turn)
            }),
            Self::Resume => true,
            Self::Compaction => false,
        }
    }
}

/// Turns.
impl Session {
    /// Starts to build a session on this model.
    pub fn builder(provider: impl Provider) -> SessionBuilder {
        SessionBuilder::new(Arc::new(provider))
    }

    pub(crate) fn new(agent: Agent, journal: Journal, settings: SessionBuilder) -> Self {
        Self(Arc::new(Shared { agent, settings, journal: journal.into(), changing: ().into() }))
    }

    /// Starts a turn: with a prompt, or with [`Start::Resume`] to take up one that paused or failed.
    pub fn run_turn(&self, start: impl Into<Start>) -> Result<Run, Busy> {
        self.run_turn_with(start, RunOptions::new())
    }

    /// Like [`Self::run_turn`], with more settings for this turn alone.
    pub fn run_turn_with(&self, start: impl Into<Start>, options: RunOptions) -> Result<Run, Busy> {
        self.start(start.into(), options, Compactor::WhenFull)
    }

    /// Summarises the history now, with special care for `focus` unless that is empty. It is a run
    /// like any other, to watch, await or abort.
    pub fn compact(&self, focus: &str) -> Result<Run, Busy> {
        self.start(Start::Resume(Vec::new()), RunOptions::new(), Compactor::Now(focus.into()))
    }

    fn start(&self, start: Start, options: RunOptions, compactor: Compactor) -> Result<Run, Busy> {
        let _no_change_meanwhile = self.0.changing.try_lock().map_err(|_| Busy::default())?;
        let (settings, journal) = (&self.0.settings, self.journal());
        // Saving comes first, and compaction last so that it counts what the others add.
        let mut all = RunOptions::new().hook(Recorder::new(journal.clone(), &start));
        all = all.and(settings.options.clone()).and(options);
        all = settings.plugins.add_hooks(all, &journal);
        if settings.store.is_some() {
            all = all.session_id(journal.id().as_str());
        }
        let run_start = match (&start, &compactor) {
            (_, Compactor::Now(_)) => RunStart::Compaction,
            (Start::Prompt(_), _) => RunStart::Prompt(journal.with_log(|log| log.end())),
            _ => RunStart::Resume,
        };
        all = all.context(Notes(journal.clone()));
        self.0.agent.run_with(start, all.hook(compactor).context(journal).context(run_start))
    }

    /// See [`Agent::steer`].
    pub fn steer(&self, input: impl Into<Input>) -> Result<(), Idle> {
        self.0.agent.steer(input)
    }

    /// See [`Agent::follow_up`].
    pub fn follow_up(&self, input: impl Into<Input>) -> Result<(), Idle> {
        self.0.agent.follow_up(input)
    }

    /// See [`Agent::abort`].
    pub fn abort(&self) {
        self.0.agent.abort();
    }

    /// See [`Agent::idle`].
    pub async fn idle(&self) -> Option<Outcome> {
        self.0.agent.idle().await
    }

    /// See [`Agent::is_running`].
    pub fn is_running(&self) -> bool {
        self.0.agent.is_running()
    }

    /// See [`Agent::subscribe`].
    pub fn subscribe(&self) -> Events {
        self.0.agent.subscribe()
    }

    /// The model that the next turn will ask.
    pub fn provider(&self) -> Arc<dyn Provider> {
        self.0.agent.provider()
    }

    /// Switches the model, from the next turn on.
    pub fn set_provider(&self, provider: impl Provider) {
        self.0.agent.set_provider(provider);
    }
}

/// Its id, history and turns.
impl Session {
    /// Its id, which [`Self::clear`] and [`Self::switch_to`] change.
    pub fn id(&self) -> SessionId {
        self.journal().id()
    }

    /// Whether its turns are saved.
    pub fn has_store(&self) -> bool {
        self.0.settings.store.is_some()
    }

    /// Whether it has a store, and has put anything in it.
    pub fn is_saved(&self) -> bool {
        self.has_store() && self.journal().has_content()
    }

    /// The conversation as the model is sent it.
    pub fn history(&self) -> History {
        self.0.agent.history()
    }

    /// The messages of [`Self::history`].
    pub fn messages(&self) -> Vec<Message> {
        self.0.agent.messages()
    }

    /// Every record, on every branch. With [`max_held_bytes`](SessionBuilder::max_held_bytes), only
    /// the latest.
    pub fn log(&self) -> Log {
        self.journal().with_log(|log| log.clone())
    }

    /// Gives `visit` each record of the current branch, oldest first. Those that the session no
    /// longer holds come from its store, a few at a time.
    #[doc(hidden)]
    pub async fn read_branch<F: Future<Output = ()>>(
        &self,
        mut visit: impl FnMut(Record) -> F,
    ) -> Result<(), SessionError> {
        let journal = self.journal();
        let mut pages = journal.branch().await?;
        while let Some(page) = pages.try_next().await? {
            for record in page {
                visit(record).await;
            }
        }
        Ok(())
    }

    /// What the model's replies have used, on every branch.
    #[doc(hidden)]
    pub fn usage(&self) -> Usage {
        self.journal().with_log(|log| log.usage())
    }

    /// Adds a note that the model never sees, and that is saved with the next entry. This works
    /// during a turn too. Start `kind` with a name of your own, such as `billing.`.
    pub fn note(&self, kind: &str, data: serde_json::Value) {
        self.journal().with_log(|log| log.push(Body::Note(kind.into(), data)));
    }

    /// Its notes, until [`Self::clear`] or [`Self::switch_to`] puts another session in its place.
    #[doc(hidden)]
    pub fn notes(&self) -> Notes {
        Notes(self.journal())
    }

    /// What was left out of a damaged session when it was opened, in words for the user. If nobody
    /// takes this, the next turn announces it.
    pub fn take_dropped(&self) -> Option<String> {
        self.journal().with_log(|log| log.dropped.take())
    }

    /// Every turn, on every branch. With [`max_held_bytes`](SessionBuilder::max_held_bytes), only
    /// the latest.
    pub fn turns(&self) -> Vec<TurnInfo> {
        self.journal().with_log(|log| log.turns())
    }

    /// Like [`Self::turns`], but also with those that only its store still has.
    #[doc(hidden)]
    pub async fn read_turns(&self) -> Result<Vec<TurnInfo>, SessionError> {
        Ok(self.journal().outline(&[], Outline::is_whole).await?.turns)
    }

    /// One of [`Self::read_turns`]. A recent one is found without reading the rest.
    #[doc(hidden)]
    pub async fn read_turn(&self, number: u32) -> Result<Option<TurnInfo>, SessionError> {
        let is_enough = |outline: &Outline| number == 0 || outline.turn(number).is_some();
        Ok(self.journal().outline(&[], is_enough).await?.turn(number).cloned())
    }

    /// The turn that the next prompt will follow, or 0 at the start.
    pub fn current_turn(&self) -> u32 {
        self.journal().with_log(|log| log.current_turn())
    }

    /// Where the latest turn was sent, if not to its provider's usual address.
    #[doc(hidden)]
    pub fn address(&self) -> Option<agent_loop::Address> {
        self.journal().with_log(|log| log.address())
    }

    /// What fills the model's window.
    pub fn window_use(&self) -> WindowUse {
        WindowUse::of(&self.history(), self.provider().model())
    }

    pub(crate) fn journal(&self) -> Journal {
        self.0.journal.lock().clone()
    }

    pub(crate) fn settings(&self) -> &SessionBuilder {
        &self.0.settings
    }
}

/// Changes between turns. While a turn is live they fail with [`SessionError::Busy`].
impl Session {
    /// Starts a new, empty session. The old one stays in the store.
    pub async fn clear(&self) -> Result<(), SessionError> {
        let _changing = self.between_turns().await?;
        self.replace_journal(self.0.settings.new_journal()).await
    }

    /// Goes on with another stored session in place of this one.
    pub async fn switch_to(&self, id: &SessionId) -> Result<(), SessionError> {
        let _changing = self.between_turns().await?;
        if *id == self.id() {
            return Ok(());
        }
        self.replace_journal(self.0.settings.open_journal(id).await?).await
    }

    /// Goes to the end of `turn`, on any branch; 0 is the start. The next prompt branches from
    /// there, and the branch that is left stays reachable. Files are not touched.
    pub async fn rewind(&self, turn: u32) -> Result<(), SessionError> {
        let _changing = self.between_turns().await?;
        self.move_to(turn).await
    }

    /// The rewind itself, for a caller that holds the guard of [`Self::between_turns`].
    pub(crate) async fn move_to(&self, turn: u32) -> Result<(), SessionError> {
        let journal = self.journal();
        if !journal.rewind(turn).await? {
            return Err(SessionError::NoSuchTurn(turn));
        }
        self.reset_history(&journal)?;
        Ok(journal.sync().await?)
    }

    /// Adds a message without asking the model, which reads it in the next turn.
    pub async fn add_message(&self, message: Message) -> Result<(), SessionError> {
        let _changing = self.between_turns().await?;
        let (journal, mut history, entry) = (self.journal(), self.history(), message.into());
        history.apply(&entry);
        self.0.agent.set_history(history)?;
        journal.with_log(|log| log.push(Body::Entry(entry)));
        Ok(journal.sync().await?)
    }

    /// Gives it the title that lists show. This works during a turn too.
    pub async fn set_title(&self, title: &str) -> Result<(), SessionError> {
        Ok(self.journal().set_title(&excerpt(title)).await?)
    }

    /// Puts it in its store now, even if it is empty. Turns save themselves.
    pub async fn save(&self) -> Result<(), SessionError> {
        let journal = self.journal();
        journal.save().await?;
        Ok(journal.sync().await?)
    }

    /// Aborts any turn, lets it save, and gives up the lease so that another can take it at once.
    pub async fn close(&self) -> Result<(), SessionError> {
        let _changing = self.0.changing.lock().await;
        self.abort();
        self.idle().await;
        Ok(self.journal().close().await?)
    }

    /// Fails if a turn is running. Otherwise none can start while the guard is held.
    pub(crate) async fn between_turns(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, Busy> {
        let changing = self.0.changing.lock().await;
        self.0.agent.ready().await?;
        Ok(changing)
    }

    /// If the old session cannot be saved, this returns the error but still switches, so that a
    /// broken store does not trap the user in that session.
    async fn replace_journal(&self, journal: Journal) -> Result<(), SessionError> {
        self.reset_history(&journal)?;
        let old = std::mem::replace(&mut *self.0.journal.lock(), journal);
        Ok(old.close().await?)
    }

    fn reset_history(&self, journal: &Journal) -> Result<(), Busy> {
        self.0.agent.set_history(journal.with_log(|log| log.history()))?;
        self.0.settings.on_reset.iter().for_each(|reset| reset());
        Ok(())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id()).field("agent", &self.0.agent).finish()
    }
}
