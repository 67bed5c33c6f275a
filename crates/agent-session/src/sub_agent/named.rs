//! A kind of sub-agent that the user has defined.

use agent_loop::{Entry, Hook, HookError, PreparedCall, StopReason, Toolset, Turn, Verdict};
use async_trait::async_trait;

/// Once the list in the tool's description is this long, the rest are listed by name alone.
const MAX_LIST_BYTES: usize = 16 * 1024;

/// A sub-agent that the model asks for by name. It has at most the tools of its parent, and the
/// same hooks judge its calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedAgent {
    /// What the model calls it.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// Its instructions, which follow the parent's system prompt.
    pub prompt: String,
    /// The only tools that it has. A name that ends in `*` stands for all that start so.
    pub tools: Option<Vec<String>>,
    /// Tools that it does not have, named in the same way.
    pub removed_tools: Vec<String>,
    /// The model that it wants, for [`Task::with_models`](super::Task::with_models) to find.
    pub model: Option<String>,
    /// The most rounds that it takes, if that is fewer than the parent may.
    pub max_rounds: Option<u32>,
}

impl NamedAgent {
    /// One with the parent's tools and model.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        prompt: impl Into<String>,
    ) -> Self {
        let (name, description, prompt) = (name.into(), description.into(), prompt.into());
        Self {
            name,
            description,
            prompt,
            tools: None,
            removed_tools: Vec::new(),
            model: None,
            max_rounds: None,
        }
    }

    fn may_use(&self, tool: &str) -> bool {
        #[cfg(feature = "coding")]
        if self.removed_tools.iter().any(|name| agent_permissions::may_be_short_for(tool, name)) {
            return false;
        }
        let is_named = |name: &String| {
            name == tool || name.strip_suffix('*').is_some_and(|start| tool.starts_with(start))
        };
        self.tools.as_ref().is_none_or(|names| names.iter().any(is_named))
            && !self.removed_tools.iter().any(is_named)
    }

    /// Those of `parents` that it may use. Where it names its tools, the on-demand ones count too.
    pub(super) fn tools_among(&self, parents: &Toolset) -> Toolset {
        /// Leaves room for the built-in tools under the providers' limit of 128.
        const MAX_ON_DEMAND: usize = 100;
        let mut tools = parents.filter(|spec| self.may_use(&spec.name));
        if self.tools.is_some() && tools.on_demand().specs().is_empty() {
            let is_new = |name: &str| tools.specs().iter().all(|spec| spec.name != name);
            let wanted =
                parents.on_demand().filter(|it| self.may_use(&it.name) && is_new(&it.name));
            let first = &wanted.specs()[..wanted.specs().len().min(MAX_ON_DEMAND)];
            let more = wanted.filter(|spec| first.iter().any(|it| it.name == spec.name));
            tools.extend(&more).expect("the names that it has are left out");
        }
        tools
    }
}

/// A line for each, for the model to choose by.
pub(super) fn list(agents: &[NamedAgent]) -> String {
    agents.iter().fold(String::new(), |list, agent| match list.len() < MAX_LIST_BYTES {
        true => format!("{list}\n- {}: {}", agent.name, agent.description),
        false => format!("{list}\n- {}", agent.name),
    })
}

/// Holds a sub-agent to the limits that its list of tools cannot express.
pub(super) struct Limits(pub(super) NamedAgent);

#[async_trait]
impl Hook for Limits {
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        if let Some(limit) = self.0.max_rounds.filter(|&limit| turn.round() > limit) {
            turn.stop(StopReason::MaxRounds, format!("stopped at its limit of {limit} rounds"));
        }
        Ok(Vec::new())
    }

    /// An on-demand tool can be called without being offered.
    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        Ok(match self.0.may_use(&call.call().name) {
            true => Verdict::Allow,
            false => {
                Verdict::Deny(format!("the sub-agent `{}` does not have this tool", self.0.name))
            }
        })
    }
}
