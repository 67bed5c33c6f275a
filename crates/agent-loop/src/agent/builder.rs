//! What an agent is made from.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use agent_protocol::{History, Provider};
use agent_tools::{Tool, ToolsetError};

use crate::{Agent, Hook, RunOptions};

/// Builds an [`Agent`]. It is cheap to clone: a service keeps one, and builds an agent for
/// each conversation.
#[derive(Clone)]
#[must_use]
pub struct AgentBuilder {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) options: RunOptions,
    pub(super) history: History,
}

impl AgentBuilder {
    /// Sets the system prompt.
    pub fn system(self, prompt: impl Into<Arc<str>>) -> Self {
        Self { options: self.options.system(prompt), ..self }
    }

    /// Offers a tool.
    pub fn tool(self, tool: impl Tool) -> Self {
        Self { options: self.options.tool(tool), ..self }
    }

    /// Adds a hook after those so far.
    pub fn hook(self, hook: impl Hook) -> Self {
        Self { options: self.options.hook(hook), ..self }
    }

    /// Gives tools and hooks a value that they find by its type.
    pub fn context<T: Any + Send + Sync>(self, value: T) -> Self {
        Self { options: self.options.context(value), ..self }
    }

    /// Adds any other settings, such as limits, for every run of the agent.
    pub fn options(self, options: RunOptions) -> Self {
        Self { options: self.options.and(options), ..self }
    }

    /// Starts from an earlier conversation.
    pub fn history(self, history: History) -> Self {
        Self { history, ..self }
    }

    /// Makes the agent. This fails if a tool has a name or schema that providers would reject.
    pub fn build(mut self) -> Result<Agent, ToolsetError> {
        match self.options.rejected_tool.take() {
            Some(error) => Err(error),
            None => Ok(Agent::new(self)),
        }
    }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder")
            .field("model", &self.provider.model().id)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
