//! Making room in the window: first by dropping old tool output, then by summarising.
//!
//! All steps are worked out on a copy of the history and logged as one rebase, so an abort in the
//! middle changes nothing. The log keeps every word, and [`recall`] searches it.

mod estimate;
mod plan;
mod recall;
mod summary;

use agent_loop::{
    Edit, Entry, ErrorKind, History, Hook, HookError, ProviderError, Rebase, Recovery, StopReason,
    Turn,
};
use async_trait::async_trait;

pub use self::estimate::WindowUse;
pub use self::recall::recall;

/// Compaction begins at this share of the window, which leaves the rest for the reply.
const FULL_PERCENT: u64 = 80;
/// What is assumed of a window that is not known, when compacting on request.
const ASSUMED_WINDOW: u64 = 128_000;
/// However small the window turns out to be, the user's own words may take this much.
const MIN_USER_TOKENS: u64 = 1000;
/// After so many failed attempts in one round, an overflow is final.
const MAX_ATTEMPTS: u32 = 8;

/// The hook that compacts.
pub(crate) enum Compactor {
    /// Before a request that would be too large, and after one that was.
    WhenFull,
    /// At once, with this focus, and then end the run.
    Now(String),
}

#[async_trait]
impl Hook for Compactor {
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let window = turn.provider().model().context_window;
        let rebase = match (self, window) {
            (Self::Now(focus), _) => {
                let mut draft = Draft::new(turn, window.unwrap_or(ASSUMED_WINDOW));
                draft
                    .summarise(
                        plan::recent_start(turn.history().messages(), draft.room() / 4),
                        focus,
                    )
                    .await;
                let rebase = draft.finish("compacted on request");
                if rebase.is_none() && !turn.cancellation().is_cancelled() {
                    turn.notify("there is nothing to compact").await;
                }
                turn.stop(StopReason::Completed, "compacted");
                rebase
            }
            (Self::WhenFull, Some(window)) => compact_if_full(turn, window).await,
            (Self::WhenFull, None) => None,
        };
        Ok(rebase.into_iter().map(Entry::from).collect())
    }

    async fn on_provider_error(
        &self,
        turn: &Turn,
        error: &ProviderError,
        attempt: u32,
    ) -> Result<Option<Recovery>, HookError> {
        if error.kind != ErrorKind::ContextOverflow {
            return Ok(None);
        }
        if attempt <= MAX_ATTEMPTS {
            // Whatever was believed of the window, it is smaller than this request.
            let refused = estimate::of_setup(turn.history())
                + estimate::of_messages(turn.history().messages());
            let mut draft = Draft::new(
                turn,
                turn.provider().model().context_window.unwrap_or(u64::MAX).min(refused),
            );
            draft.make_room().await;
            if draft.edits.is_empty() {
                draft.drop_latest_output();
            }
            if let Some(rebase) = draft.finish("compacted after an overflow") {
                return Ok(Some(Recovery::rebased(rebase)));
            }
        }
        if turn.cancellation().is_cancelled() {
            return Ok(Some(Recovery::after(std::time::Duration::ZERO)));
        }
        let mut error = error.clone();
        error.message += &format!(
            "\nCompaction cannot make room. In estimated tokens, the window is filled by: {}. Shorten the \
             largest, or use a model with a larger window.",
            WindowUse::of(turn.history(), turn.provider().model())
        );
        Err(error.into())
    }
}

/// A request that still seems too large afterwards is sent anyway: only the provider can count.
async fn compact_if_full(turn: &Turn, window: u64) -> Option<Rebase> {
    let (history, full) = (turn.history(), |window: u64| window.saturating_mul(FULL_PERCENT) / 100);
    let in_use = estimate::in_use(history);
    if in_use <= full(window) {
        return None;
    }
    // Where the provider counts more than we estimate, the window is that much smaller in our units.
    let estimated = estimate::of_setup(history) + estimate::of_messages(history.messages());
    let mut draft = Draft::new(turn, window.min(window.saturating_mul(estimated) / in_use));
    draft.make_room().await;
    let setup = estimate::of_setup(history);
    if setup + draft.size() > draft.window && draft.latest_output_size() > window / 2 {
        draft.drop_latest_output();
    }
    draft.finish("compacted because the window was nearly full")
}

/// A compaction in the making. Its sizes are all estimates.
struct Draft<'a> {
    turn: &'a Turn,
    window: u64,
    history: History,
    edits: Vec<Edit>,
}

impl<'a> Draft<'a> {
    fn new(turn: &'a Turn, window: u64) -> Self {
        Self { turn, window, history: turn.history().clone(), edits: Vec::new() }
    }

    fn size(&self) -> u64 {
        estimate::of_messages(self.history.messages())
    }

    /// What the messages may take at most, or what they take now if that is less.
    fn room(&self) -> u64 {
        self.window.saturating_sub(estimate::of_setup(&self.history)).min(self.size())
    }

    /// Aims to free half of the room, and leaves the newest quarter as it is.
    async fn make_room(&mut self) {
        let (messages, room) = (self.turn.history().messages(), self.room());
        let recent = plan::recent_start(messages, room / 4).min(plan::unanswered_start(messages));
        self.try_edits(vec![Edit::clear_results(
            0..recent,
            self.placeholder("dropped to make room"),
        )]);
        if self.size() > room / 2 {
            self.summarise(recent, "").await;
        }
    }

    async fn summarise(&mut self, end: usize, focus: &str) {
        let messages = self.history.messages();
        let declared_window = self.turn.provider().model().context_window.unwrap_or(u64::MAX);
        let user_tokens = (self.window / 4).max(MIN_USER_TOKENS).min(declared_window / 4);
        let carried = plan::carried(messages, end, user_tokens);
        let leaving = messages
            .iter()
            .zip(&carried)
            .filter(|(message, carried)| !**carried && !summary::is_summary(message));
        let freed: u64 = leaving.map(|(message, _)| estimate::of_message(message)).sum();
        // Without this, a window that is full of what must stay would be summarised at every round.
        if freed == 0 || freed < self.size() / 10 {
            return;
        }
        self.turn.waiting_for("compaction").await;
        let summary =
            summary::write(self.turn, &self.turn.history().messages()[..end], self.window, focus)
                .await;
        let edits = plan::replace_with(summary, &carried);
        self.history = edited(&self.history, &edits);
        self.edits.extend(edits);
    }

    fn latest_output_size(&self) -> u64 {
        let messages = self.history.messages();
        let latest = messages[plan::unanswered_start(messages)..].iter();
        latest.filter(|message| message.results().next().is_some()).map(estimate::of_message).sum()
    }

    /// The last resort, since the model has not read this output yet.
    fn drop_latest_output(&mut self) {
        let text = self.placeholder("too large for the window; ask for less at a time");
        self.try_edits(vec![Edit::clear_results(0..self.history.messages().len(), text)]);
    }

    /// Keeps `edits` if they free a tenth of the messages. Less is not worth a cold cache.
    fn try_edits(&mut self, edits: Vec<Edit>) {
        let (history, before) = (edited(&self.history, &edits), self.size());
        if estimate::of_messages(history.messages()) + before.div_ceil(10) <= before {
            self.history = history;
            self.edits.extend(edits);
        }
    }

    fn placeholder(&self, why: &str) -> String {
        let hint = if offers_recall(self.turn) { " `recall` can search it." } else { "" };
        format!("[Output {why}.{hint}]")
    }

    fn finish(self, why: &str) -> Option<Rebase> {
        if self.edits.is_empty() || self.turn.cancellation().is_cancelled() {
            return None;
        }
        let (before, after) = (estimate::of_messages(self.turn.history().messages()), self.size());
        let mut rebase =
            Rebase::new(format!("{why}: messages went from about {before} to {after} tokens"));
        rebase.edits = self.edits;
        Some(rebase)
    }
}

fn edited(history: &History, edits: &[Edit]) -> History {
    let (mut history, mut rebase) = (history.clone(), Rebase::new(""));
    rebase.edits = edits.to_vec();
    history.apply(&rebase.into());
    history
}

fn offers_recall(turn: &Turn) -> bool {
    turn.history().tools().iter().any(|tool| tool.name == recall::NAME)
}
