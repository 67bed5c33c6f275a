//! Sets aside what a provider's content filter rejects, so that it does not block every later turn.

use agent_loop::{
    Edit, Hook, HookError, Message, ProviderError, Rebase, Recovery, Role, Source, Turn,
    async_trait,
};

/// It is short, since only a longer result is replaced by it.
const SET_ASIDE: &str = "[filtered out]";
const EXPLANATION: &str = "The provider's content filter rejected the latest tool output, so that \
    was taken out. The calls did run. Do not ask for the same output again.";

/// A hook that suspects what the model has not answered yet, since all before it was accepted: first
/// the latest results, then the prompts of turns that failed. The session's log keeps both.
pub(crate) struct SetAsideFiltered;

#[async_trait]
impl Hook for SetAsideFiltered {
    async fn on_provider_error(
        &self,
        turn: &Turn,
        error: &ProviderError,
        _attempt: u32,
    ) -> Result<Option<Recovery>, HookError> {
        if !error.content_filtered {
            return Ok(None);
        }
        let messages = turn.history().messages();
        let answered = messages.iter().rposition(|message| message.role() == Role::Assistant);
        let start = answered.map_or(0, |last| last + 1);
        let rebase = without_results(messages, start).or_else(|| without_prompts(messages, start));
        rebase.map(|rebase| Some(Recovery::rebased(rebase))).ok_or_else(|| {
            let mut error = error.clone();
            error.message += " If the cause is in an earlier turn, /rewind goes back before it.";
            error.into()
        })
    }
}

fn without_results(messages: &[Message], start: usize) -> Option<Rebase> {
    let mut results = messages.get(start)?.results();
    results.find(|result| result.content.len() > 1 || result.text().len() > SET_ASIDE.len())?;
    let mut rebase = Rebase::new("set aside tool output that a content filter rejected");
    rebase.edits = vec![
        // An edit takes calls and their results together.
        Edit::clear_results(start - 1..start + 1, SET_ASIDE),
        Edit::insert(start + 1, Message::notice("filtered", EXPLANATION)),
    ];
    Some(rebase).filter(|_| !has_been_explained(messages, start))
}

fn has_been_explained(messages: &[Message], start: usize) -> bool {
    messages.get(start + 1).is_some_and(|next| next.text() == EXPLANATION)
}

/// The latest prompt stays: the turn is about that one.
fn without_prompts(messages: &[Message], start: usize) -> Option<Rebase> {
    let prompts =
        (start..messages.len()).rev().filter(|&at| *messages[at].source() == Source::User);
    let mut rebase = Rebase::new("set aside an earlier message that a content filter rejected");
    rebase.edits = prompts.skip(1).map(|at| Edit::remove(at..at + 1)).collect();
    Some(rebase).filter(|rebase| !rebase.edits.is_empty())
}
