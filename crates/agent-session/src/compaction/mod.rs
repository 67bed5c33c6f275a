//! Making room in the window: first by dropping old tool output, then by summarising.
//!
//! All steps are worked out on a copy of the history and logged as one rebase, so an abort in the
//! middle changes nothing. The log keeps every word, and [`recall`] searches it.

mod estimate;
mod images;
mod plan;
mod recall;
mod summary;

use agent_loop::{
    Edit, Entry, ErrorKind, History, Hook, HookError, ProviderError, Rebase, Recovery, Role,
    Source, StopReason, Turn,
};
use async_trait::async_trait;

pub use self::estimate::WindowUse;
#[doc(hidden)]
pub use self::images::ImageLimit;
use self::plan::Retention;
pub(crate) use self::plan::STANDING_TOPIC;
pub use self::recall::recall;

/// Compaction begins at this share of the window, which leaves the rest for the reply.
const FULL_PERCENT: u64 = 80;
/// What is assumed of a window that is not known, when compacting on request.
const ASSUMED_WINDOW: u64 = 128_000;
/// However small the window turns out to be, the user's own words may take this much.
const MIN_USER_TOKENS: u64 = 1000;
/// What the user's own words may take when nothing else is left to drop.
const LAST_RESORT_USER_TOKENS: u64 = 250;
/// A smaller request is not suspected of an overflow, unless it fills half of a known window.
const SMALLEST_USUAL_WINDOW: u64 = 8000;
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
                let rebase = draft.finish("compacted on request", Some(focus)).await;
                if rebase.is_none() && !turn.cancellation().is_cancelled() {
                    turn.notify("there is nothing to compact").await;
                }
                turn.stop(StopReason::Completed, "compacted");
                rebase
            }
            (Self::WhenFull, Some(window)) => {
                check_can_fit(turn, window)?;
                compact_if_full(turn, window).await
            }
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
        let is_overflow = error.kind == ErrorKind::ContextOverflow;
        if !is_overflow && !is_overflow_in_other_words(turn, error).await {
            return Ok(None);
        }
        if attempt <= MAX_ATTEMPTS {
            // The real window is smaller than the refused request, whatever the model declares.
            let refused = estimate::of_system_and_tools(turn.history())
                + estimate::of_messages(turn.history().messages());
            let mut draft = Draft::new(
                turn,
                turn.provider().model().context_window.unwrap_or(u64::MAX).min(refused),
            );
            draft.make_room().await;
            if draft.edits.is_empty() {
                draft.drop_latest_output();
            }
            if draft.edits.is_empty() {
                draft.summarise_everything().await;
            }
            if let Some(rebase) = draft.finish("compacted after an overflow", None).await {
                return Ok(Some(Recovery::rebased(rebase)));
            }
        }
        if turn.cancellation().is_cancelled() {
            return Ok(Some(Recovery::after(std::time::Duration::ZERO)));
        }
        if is_overflow { Err(does_not_fit_error(turn, error.clone())) } else { Ok(None) }
    }
}

/// Every server words an overflow in its own way. So it is also taken for one if a long conversation
/// that had been accepted is rejected for no known cause, while a short request still goes through.
async fn is_overflow_in_other_words(turn: &Turn, error: &ProviderError) -> bool {
    let history = turn.history();
    let half_window = turn.provider().model().context_window.map_or(u64::MAX, |it| it / 2);
    let this_epoch = &history.messages()[history.epoch_start()..];
    error.kind == ErrorKind::InvalidRequest
        && !(error.transient || error.stale_reasoning || error.content_filtered)
        && estimate::in_use(history) >= half_window.min(SMALLEST_USUAL_WINDOW)
        && this_epoch.iter().any(|message| message.role() == Role::Assistant)
        && turn.ask_aside("", "Reply with the one word: ok").await.error().is_none()
}

/// Stops a request that no compaction could make fit, since some servers would cut it in silence.
/// The estimate can be up to twice the true count, so it is halved first.
fn check_can_fit(turn: &Turn, window: u64) -> Result<(), HookError> {
    let history = turn.history();
    let since_rebase = &history.messages()[history.epoch_start()..];
    let only_adds_results =
        turn.round() > 1 && since_rebase.last().is_some_and(|last| *last.source() == Source::Tools);
    if only_adds_results || !turn.provider().model().window_is_stated {
        return Ok(());
    }
    let prompt = history.messages().iter().rfind(|message| *message.source() == Source::User);
    let must_stay = estimate::of_system_and_tools(history) + prompt.map_or(0, estimate::of_message);
    if must_stay / 2 <= window {
        return Ok(());
    }
    let why = format!("the request is too large for the context window of {window} tokens.");
    Err(does_not_fit_error(turn, ProviderError::new(ErrorKind::ContextOverflow, why)))
}

fn does_not_fit_error(turn: &Turn, mut error: ProviderError) -> HookError {
    error.message += &format!(
        "\nCompaction cannot make room. In estimated tokens, the window is filled by: {}. Shorten the \
         largest, or use a model with a larger window.",
        WindowUse::of(turn.history(), turn.provider().model())
    );
    error.into()
}

/// A request that still seems too large afterwards is sent anyway: only the provider can count.
async fn compact_if_full(turn: &Turn, window: u64) -> Option<Rebase> {
    let (history, full) = (turn.history(), |window: u64| window.saturating_mul(FULL_PERCENT) / 100);
    let in_use = estimate::in_use(history);
    if in_use <= full(window) {
        return None;
    }
    // If the provider counts more tokens than we estimate, shrink the window by the same ratio.
    let estimated =
        estimate::of_system_and_tools(history) + estimate::of_messages(history.messages());
    let mut draft = Draft::new(turn, window.min(window.saturating_mul(estimated) / in_use));
    draft.make_room().await;
    let fixed = estimate::of_system_and_tools(history);
    if fixed + draft.size() > draft.window && draft.latest_output_size() > window / 2 {
        draft.drop_latest_output();
    }
    draft.finish("compacted because the window was nearly full", None).await
}

/// A compaction that is being worked out, on a copy of the history. Its sizes are estimates.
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

    /// The tokens that the window leaves for messages, or their present size if that is less.
    fn room(&self) -> u64 {
        self.window.saturating_sub(estimate::of_system_and_tools(&self.history)).min(self.size())
    }

    /// Aims to free half of the room, and leaves the newest quarter as it is.
    async fn make_room(&mut self) {
        let (messages, room) = (self.turn.history().messages(), self.room());
        let recent = plan::recent_start(messages, room / 4).min(plan::unanswered_start(messages));
        self.clear_results(recent, "dropped to make room");
        if self.size() > room / 2 {
            self.summarise(recent, "").await;
        }
    }

    async fn summarise(&mut self, end: usize, focus: &str) {
        let retentions =
            plan::retentions(self.history.messages(), end, self.user_tokens(MIN_USER_TOKENS));
        // Otherwise a window full of messages that must be kept would be summarised every round.
        if self.freed_by(&retentions) >= self.min_gain() {
            let edits = self.summary_edits(&retentions, focus).await;
            self.keep_if(edits, |_| true);
        }
    }

    /// The last resort, after an overflow. It also summarises what the model has not answered yet,
    /// and accepts any gain. Otherwise one huge call or paste would block every later request.
    async fn summarise_everything(&mut self) {
        let messages = self.history.messages();
        let ends_with_prompt = messages.last().is_some_and(|last| last.role() == Role::User);
        let end = messages.len() - usize::from(ends_with_prompt);
        let retentions = plan::retentions(messages, end, self.user_tokens(LAST_RESORT_USER_TOKENS));
        if self.freed_by(&retentions) > 0 {
            let edits = self.summary_edits(&retentions, "").await;
            self.keep_if(edits, |freed| freed > 0);
        }
    }

    /// The share of the window for the user's earlier words.
    fn user_tokens(&self, at_least: u64) -> u64 {
        let declared_window = self.turn.provider().model().context_window.unwrap_or(u64::MAX);
        let for_messages = self.window.saturating_sub(estimate::of_system_and_tools(&self.history));
        (self.window / 4).min(for_messages / 2).max(at_least).min(declared_window / 4)
    }

    /// The tokens that a summary would free. An earlier summary frees none, since it is replaced.
    fn freed_by(&self, retentions: &[Retention]) -> u64 {
        let covered = self.history.messages().iter().zip(retentions);
        covered
            .filter(|(message, _)| !summary::is_summary(message))
            .map(|(message, retention)| {
                estimate::of_message(message).saturating_sub(retention.size_of(message))
            })
            .sum()
    }

    /// A tenth of the messages' size. Freeing less is not worth losing the provider's cache.
    fn min_gain(&self) -> u64 {
        self.size().div_ceil(10).max(1)
    }

    async fn summary_edits(&self, retentions: &[Retention], focus: &str) -> Vec<Edit> {
        self.turn.waiting_for("compaction").await;
        // The summariser reads the turn's own history, which still has the cleared results.
        let old = &self.turn.history().messages()[..retentions.len()];
        plan::replace_with(summary::write(self.turn, old, self.window, focus).await, retentions)
    }

    fn latest_output_size(&self) -> u64 {
        let messages = self.history.messages();
        let latest = messages[plan::unanswered_start(messages)..].iter();
        latest.filter(|message| message.results().next().is_some()).map(estimate::of_message).sum()
    }

    /// Tried only when other steps fall short, since the model has not read this output yet.
    fn drop_latest_output(&mut self) {
        self.clear_results(
            self.history.messages().len(),
            "too large for the window; ask for less at a time",
        );
    }

    fn clear_results(&mut self, end: usize, why: &str) {
        let hint = if recall::is_offered(self.turn) { " `recall` can search it." } else { "" };
        let (edit, min_gain) =
            (Edit::clear_results(0..end, format!("[Output {why}.{hint}]")), self.min_gain());
        self.keep_if(vec![edit], |freed| freed >= min_gain);
    }

    /// Keeps `edits` if the tokens that they free are enough.
    fn keep_if(&mut self, edits: Vec<Edit>, is_enough: impl FnOnce(u64) -> bool) {
        let history = edited(&self.history, &edits);
        if is_enough(self.size().saturating_sub(estimate::of_messages(history.messages()))) {
            self.history = history;
            self.edits.extend(edits);
        }
    }

    /// `focus` is set if the user asked for this compaction.
    async fn finish(self, why: &str, focus: Option<&str>) -> Option<Rebase> {
        if self.edits.is_empty() || self.turn.cancellation().is_cancelled() {
            return None;
        }
        if let Some(observer) = crate::observer::of(self.turn) {
            observer.before_compaction(self.turn, focus).await;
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
