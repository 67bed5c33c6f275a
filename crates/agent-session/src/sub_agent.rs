//! The `task` tool: a child agent that works in a context of its own, and returns only its report.
//!
//! The child has the model, system prompt and tools of the turn that calls it, except for this
//! tool, and the same hooks check its calls. Its log is a session of its own in the same store,
//! which belongs to [`owner_of_children`].

use std::fmt;
use std::sync::Arc;

use agent_loop::{
    Agent, AgentBuilder, Caller, Effect, Effects, History, Message, RunOptions, Source, Start,
    Timing, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, Toolset, parse_arguments,
    schema_of,
};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::compaction::{Compactor, STANDING_TOPIC};
use crate::excerpt;
use crate::journal::{ChildJournal, Journal};
use crate::recorder::Recorder;
use crate::store::{Header, SessionId};

const NAME: &str = "task";
const DESCRIPTION: &str = "Hand a self-contained job to a sub-agent with your tools and a fresh \
context. Only its report comes back. Good for broad searches. Tasks in one reply run in parallel, \
so they must not depend on each other.";
/// The kind of note that ties a call in the parent's log to the child's session.
const NOTE: &str = "sub_agent";

const ROLE: &str = "You are a sub-agent, and nobody can answer questions. Do the job that you are \
given. Only your last message goes back, so make it a full report: findings, paths, changes, and \
what is not done.";

/// The `task` tool. It works in a [`Session`](crate::Session).
#[derive(Clone, Default)]
#[must_use]
pub struct Task {
    own_tools: Option<Arc<dyn Fn() -> Toolset + Send + Sync>>,
}

#[derive(Deserialize, JsonSchema)]
struct Job {
    /// A title of a few words.
    #[serde(default)]
    description: String,
    /// All it needs to know.
    prompt: String,
}

/// The owner of the saved logs of this session's sub-agents. It keeps them out of the lists of the
/// parent's owner, and finds them with [`ListQuery::owner`](crate::store::ListQuery::owner).
pub fn owner_of_children(parent: &SessionId) -> String {
    format!("sub-agent of {parent}")
}

impl Task {
    /// Children share all of the parent's tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `make` for each child. Its tools replace the parent's of the same names, and any others
    /// are left out. Use it for tools that remember what the model has seen, as the file tools do.
    pub fn with_own_tools(self, make: impl Fn() -> Toolset + Send + Sync + 'static) -> Self {
        Self { own_tools: Some(Arc::new(make)) }
    }

    fn tools_for_child(&self, parents: &Toolset) -> RunOptions {
        let has = |tools: &Toolset, name: &str| tools.specs().iter().any(|spec| spec.name == name);
        let own = self.own_tools.as_ref().map(|make| make()).unwrap_or_default();
        let own = own.filter(|spec| has(parents, &spec.name));
        let shared = parents.filter(|spec| spec.name != NAME && !has(&own, &spec.name));
        RunOptions::new().tools(&own).tools(&shared)
    }
}

#[async_trait]
impl Tool for Task {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(NAME, DESCRIPTION, schema_of::<Job>())
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        let job: Job = parse_arguments(arguments)?;
        let (Some(caller), Some(parent)) = (cx.get::<Caller>(), cx.get::<Journal>()) else {
            return Err("`task` works only in a session.".into());
        };
        if job.prompt.trim().is_empty() {
            return Err("`prompt` is empty; describe the job.".into());
        }
        let title = if job.description.trim().is_empty() { &job.prompt } else { &job.description };
        let header =
            Header { title: excerpt(title), ..Header::new(owner_of_children(&parent.id())) };
        let journal = parent.new_in_same_store(header);
        parent.note(NOTE, json!({ "call_id": cx.call_id(), "session": journal.id() })).await?;

        let child = Agent::builder(caller.provider().clone())
            .system(system_prompt(&parent.with_log(|log| log.history())))
            .options(self.tools_for_child(caller.tools()).session_id(journal.id().as_str()))
            .context(ChildJournal(journal.clone()))
            .hook(Recorder::new(journal.clone(), &Start::from(job.prompt.as_str())))
            .hook(Compactor::WhenFull);
        let report = child.delegate_with_details(job.prompt, &cx).await;
        // A failure to save has already ended the child, and is in its report.
        let _ = journal.close().await;
        report
    }

    fn effects(&self, _: &Value) -> Effects {
        Effect::Delegate.into()
    }

    fn timing(&self) -> Timing {
        AgentBuilder::delegate_timing()
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}

/// The parent's system prompt, what it has been told since that still holds, and the child's role.
fn system_prompt(parent: &History) -> String {
    let mut latest: Vec<&Message> = Vec::new();
    for message in parent.messages() {
        if matches!(message.source(), Source::Notice { topic, .. } if topic.starts_with(STANDING_TOPIC))
        {
            latest.retain(|earlier| earlier.source() != message.source());
            latest.push(message);
        }
    }
    let mut parts = vec![parent.system().to_owned()];
    parts.extend(latest.into_iter().map(Message::text));
    parts.push(ROLE.to_owned());
    parts.join("\n\n").trim_start().to_owned()
}
