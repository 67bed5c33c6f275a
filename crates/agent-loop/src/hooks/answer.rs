//! Answers that are JSON of a given shape.
//!
//! The shape is asked for in a message and checked on arrival. That works with every model, and
//! leaves tools usable. A vendor that can enforce the shape is asked to as well.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use agent_protocol::{Entry, Input, Message, RequestOptions, Source};
use agent_tools::schema_of;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::{Hook, HookError, Outcome, StopReason, Turn};

const CORRECTION_TOPIC: &str = "answer_correction";
const DEFAULT_CORRECTIONS: usize = 2;

type Check = dyn Fn(&str) -> Result<(), String> + Send + Sync;

/// A hook that asks for the answer as JSON, and sends back one that does not fit.
///
/// Read the answer with [`Outcome::answer`]. If the model never gets it right, the run fails with
/// [`AnswerError::Misfit`].
#[derive(Clone)]
#[must_use]
pub struct AnswerFormat {
    schema: Arc<Value>,
    check: Arc<Check>,
    corrections: usize,
}

/// Why there is no typed answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AnswerError {
    /// The answer does not fit.
    #[error("the answer does not fit the schema: {fault}")]
    #[non_exhaustive]
    Misfit {
        /// What is wrong, and at which path.
        fault: String,
    },
    /// The run ended without an answer.
    #[error("there is no answer: {explanation}")]
    #[non_exhaustive]
    Missing {
        /// Why it ended.
        explanation: String,
    },
}

impl AnswerFormat {
    /// Asks for a `T`.
    pub fn of<T: DeserializeOwned + JsonSchema>() -> Self {
        Self::checked_by(schema_of::<T>(), |json| parse::<T>(json).map(drop))
    }

    /// Asks for JSON that fits `schema`, as `check` judges. The fault that `check` returns is shown
    /// to the model, so it should name the path.
    pub fn from_schema(
        schema: Value,
        check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self::checked_by(schema, move |json| check(&parse(json)?))
    }

    fn checked_by(
        schema: Value,
        check: impl Fn(&str) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { schema: Arc::new(schema), check: Arc::new(check), corrections: DEFAULT_CORRECTIONS }
    }

    /// Sets how often an answer that does not fit goes back to the model. The default is 2.
    pub fn max_corrections(self, corrections: usize) -> Self {
        Self { corrections, ..self }
    }
}

impl fmt::Debug for AnswerFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnswerFormat").field("schema", &self.schema).finish_non_exhaustive()
    }
}

#[async_trait]
impl Hook for AnswerFormat {
    async fn on_input(&self, turn: &Turn, _: &Input) -> Result<Vec<Entry>, HookError> {
        if turn.round() > 0 {
            return Ok(Vec::new());
        }
        let request = format!(
            "For the next request, use tools as you need. Then give as your final answer only JSON \
             that fits this JSON Schema, with no other text:\n{}",
            self.schema
        );
        Ok(vec![Message::notice("answer_format", request).into()])
    }

    fn request_options(&self, _: &Turn, options: &mut RequestOptions) {
        options.answer_schema = Some(self.schema.clone());
    }

    async fn on_stop(&self, turn: &Turn, answer: &str) -> Result<Vec<Entry>, HookError> {
        let Err(fault) = (self.check)(json_in(answer)) else { return Ok(Vec::new()) };
        let sources = turn.history().messages().iter().rev().map(Message::source);
        let corrections = sources.take_while(|source| **source != Source::User).filter(
            |source| matches!(source, Source::Notice { topic, .. } if topic == CORRECTION_TOPIC),
        );
        if corrections.count() >= self.corrections {
            return Err(AnswerError::Misfit { fault }.into());
        }
        let correction = format!(
            "That answer does not fit: {fault}\nAnswer again, with only JSON that fits this JSON Schema:\n{}",
            self.schema
        );
        Ok(vec![Message::notice(CORRECTION_TOPIC, correction).into()])
    }
}

impl Outcome {
    /// The answer of a run that had an [`AnswerFormat`] hook, as a `T`.
    pub fn answer<T: DeserializeOwned>(&self) -> Result<T, AnswerError> {
        if self.stop() == StopReason::Completed {
            return parse(json_in(self.text())).map_err(|fault| AnswerError::Misfit { fault });
        }
        let misfit = match self.error() {
            Some(crate::RunError::Hook(error)) => error.downcast_ref().cloned(),
            _ => None,
        };
        Err(misfit
            .unwrap_or_else(|| AnswerError::Missing { explanation: self.explanation().into() }))
    }
}

/// The JSON in an answer. Models often add a code fence or a sentence, however they are asked.
fn json_in(answer: &str) -> &str {
    let between = |open, close| answer.get(answer.find(open)?..=answer.rfind(close)?);
    let fenced = || Some(answer.split_once("```")?.1.split_once('\n')?.1.rsplit_once("```")?.0);
    // The longer first, or a list of one object would be taken for that object.
    let mut bare = [between('{', '}'), between('[', ']')];
    bare.sort_by_key(|json| Reverse(json.map(str::len)));
    [Some(answer), fenced()]
        .into_iter()
        .chain(bare)
        .flatten()
        .find(|json| serde_json::from_str::<IgnoredAny>(json).is_ok())
        .unwrap_or(answer)
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let value: Value =
        serde_json::from_str(json).map_err(|error| format!("it is not JSON: {error}"))?;
    serde_path_to_error::deserialize(value)
        .map_err(|error| format!("at `{}`: {}", error.path(), error.inner()))
}
