//! The trait that every tool implements.

use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{CallFacts, ToolSpec};
use async_trait::async_trait;
use serde_json::Value;

use crate::{Effects, ToolContext, ToolError, ToolOutput, Toolset};

/// Something that the model can call. [`tool`](crate::tool()) makes one from a closure.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// Its name, description and schema. This is asked once, when the tool joins a toolset.
    fn spec(&self) -> ToolSpec;

    /// Carries out one call. The arguments are a JSON object that may not fit the schema.
    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError>;

    /// What a call with these arguments would do. With arguments that [`Tool::call`] will reject
    /// anyway, [`Effects::none`] lets the model see that error without anyone being asked.
    fn effects(&self, _arguments: &Value) -> Effects {
        Effects::default()
    }

    /// What a front end shows of a call. `inferred` has a title taken from the arguments, and the
    /// kind and paths that follow from [`Tool::effects`]; return it with whatever is better.
    fn facts(&self, _arguments: &Value, inferred: CallFacts) -> CallFacts {
        inferred
    }

    /// The change that a call would make, as a unified diff, to show to whoever approves it.
    async fn preview(&self, _arguments: &Value) -> Option<String> {
        None
    }

    /// How long its calls may take, and whether they are meant to be repeated.
    fn timing(&self) -> Timing {
        Timing::default()
    }

    /// Tools that are reached through this one, and left out of the request. The model calls one by
    /// giving this tool its `name` and `arguments`, and hooks see that as a call of the one named.
    fn on_demand_tools(&self) -> Option<Toolset> {
        None
    }
}

#[async_trait]
impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn spec(&self) -> ToolSpec {
        (**self).spec()
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        (**self).call(arguments, cx).await
    }

    fn effects(&self, arguments: &Value) -> Effects {
        (**self).effects(arguments)
    }

    fn facts(&self, arguments: &Value, inferred: CallFacts) -> CallFacts {
        (**self).facts(arguments, inferred)
    }

    async fn preview(&self, arguments: &Value) -> Option<String> {
        (**self).preview(arguments).await
    }

    fn timing(&self) -> Timing {
        (**self).timing()
    }

    fn on_demand_tools(&self) -> Option<Toolset> {
        (**self).on_demand_tools()
    }
}

/// How a tool's calls behave in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub(crate) timeout: Duration,
    pub(crate) grace: Duration,
    pub(crate) polled: bool,
    pub(crate) idempotent: bool,
}

impl Timing {
    /// Cancels a call after this long. The default is 10 minutes.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Gives a cancelled call this long to clean up and return. The default is 50 ms. An error
    /// that it returns meanwhile is shown to the model as its output so far.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Declares that the same call is meant to be made again and again, so that the repetition
    /// guard ignores it.
    #[must_use]
    pub fn polled(self) -> Self {
        Self { polled: true, ..self }
    }

    /// Declares that a call which a crash cut short may be made again, since a second attempt with
    /// the same [key](ToolContext::idempotency_key) has no further effect.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(600),
            grace: Duration::from_millis(50),
            polled: false,
            idempotent: false,
        }
    }
}
