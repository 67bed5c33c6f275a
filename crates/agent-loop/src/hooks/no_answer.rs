//! Sends the model back when it stops with neither an answer nor a call.

use agent_protocol::{Entry, ErrorKind, Finish, Message, ProviderError, Source};
use async_trait::async_trait;

use super::written_call::ends_with_written_call;
use crate::{Hook, HookError, Turn};

/// How often in a row the model is sent back before the turn fails.
const MAX_REMINDERS: usize = 3;
const TOPIC: &str = "no_answer";

/// It is asked before every other hook, so that none takes such a reply for the answer.
pub(crate) struct NoAnswer;

#[async_trait]
impl Hook for NoAnswer {
    async fn on_stop(&self, turn: &Turn, answer: &str) -> Result<Vec<Entry>, HookError> {
        let (cause, advice) = if turn.last_finish == Some(Finish::BrokenCall) {
            ("meant to call a tool, but no valid call arrived", "Make the call again.")
        } else if answer.trim().is_empty() {
            ("was empty", "Go on with the task or, if it is done, give your answer.")
        } else if ends_with_written_call(answer, turn.history().tools()) {
            let advice = "Call the tool itself. To show an example, say so and use a code block.";
            ("had a tool call written out as text, which cannot run", advice)
        } else {
            return Ok(Vec::new());
        };
        let reminders = reminders_in_a_row(turn);
        if reminders >= MAX_REMINDERS {
            let why = format!(
                "the model gave no answer in {} tries: its reply {cause}. Try again, or use another \
                 model; on a local server, check that its chat template supports tools.",
                reminders + 1
            );
            return Err(ProviderError::new(ErrorKind::Protocol, why).into());
        }
        turn.notify(format!("the model's reply {cause}; asking again")).await;
        Ok(vec![Message::notice(TOPIC, format!("Your last reply {cause}. {advice}")).into()])
    }
}

/// A call, or new words from the user, start the count again.
fn reminders_in_a_row(turn: &Turn) -> usize {
    let sources = turn.history().messages().iter().rev().map(Message::source);
    let latest = sources.take_while(|source| !matches!(source, Source::User | Source::Tools));
    latest.filter(|it| matches!(it, Source::Notice { topic, .. } if topic == TOPIC)).count()
}
