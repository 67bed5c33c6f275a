//! What a tool returns.

use std::error::Error;
use std::fmt;

use agent_protocol::{Content, Details, Image};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool's answer. Strings, JSON values, pictures and lists of content convert into it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput(pub(crate) Answer);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Ready { content: Vec<Content>, details: Option<Box<Details>> },
    Deferred(Value),
}

impl ToolOutput {
    /// No answer yet: the run pauses, and whoever resumes it is shown `detail`. They supply the
    /// result, or approve the call, which is then made again with
    /// [`ToolContext::is_approved`](crate::ToolContext::is_approved).
    pub fn deferred(detail: impl Into<Value>) -> Self {
        Self(Answer::Deferred(detail.into()))
    }

    /// Adds what the call did, as data for front ends. A deferred call has done nothing, so its
    /// output stays as it is.
    #[must_use]
    pub fn with_details(self, details: impl Into<Details>) -> Self {
        match self.0 {
            Answer::Ready { content, .. } => {
                Self(Answer::Ready { content, details: Some(Box::new(details.into())) })
            }
            Answer::Deferred(_) => self,
        }
    }
}

impl From<Vec<Content>> for ToolOutput {
    fn from(content: Vec<Content>) -> Self {
        Self(Answer::Ready { content, details: None })
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        vec![Content::text(text)].into()
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        value.to_string().into()
    }
}

impl From<Image> for ToolOutput {
    fn from(image: Image) -> Self {
        vec![Content::Image(image)].into()
    }
}

/// A failure that the model reads. Any error or string converts into it, so `?` just works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    pub(crate) text: String,
    pub(crate) details: Option<Box<Details>>,
}

impl ToolError {
    /// Adds what the call did before it failed, as data for front ends.
    #[must_use]
    pub fn with_details(self, details: impl Into<Details>) -> Self {
        Self { details: Some(Box::new(details.into())), ..self }
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self { text, details: None }
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
