//! The `task` tool: a child agent that works in a context of its own, and returns only its report.
//!
//! The child has the model, system prompt and tools of the turn that calls it, except for this
//! tool, and the same hooks check its calls. Its log is a session of its own in the same store,
//! which belongs to [`owner_of_children`].

mod named;

use std::fmt;
use std::sync::Arc;

use agent_loop::{
    Agent, AgentBuilder, Caller, Effect, Effects, History, Message, Provider, RunOptions, Source,
    Start, Timing, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, Toolset, parse_arguments,
    schema_of,
};
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::named::NamedAgent;
use crate::compaction::{Compactor, STANDING_TOPIC};
use crate::excerpt;
use crate::journal::{ChildJournal, Journal};
use crate::observer::ReportStop;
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

/// What Claude Code calls the sub-agent that has no definition. Hooks match on it.
const UNNAMED: &str = "general-purpose";

type FindModel =
    dyn Fn(String, Arc<dyn Provider>) -> BoxFuture<'static, Arc<dyn Provider>> + Send + Sync;

/// In a turn's typed context: more options for the run of each of its sub-agents.
pub(crate) struct ChildOptions(pub(crate) RunOptions);

/// The `task` tool. It works in a [`Session`](crate::Session).
#[derive(Clone, Default)]
#[must_use]
pub struct Task {
    own_tools: Option<Arc<dyn Fn() -> Toolset + Send + Sync>>,
    agents: Vec<NamedAgent>,
    find_model: Option<Arc<FindModel>>,
}

#[derive(Deserialize, JsonSchema)]
struct Job {
    /// A title of a few words.
    #[serde(default)]
    description: String,
    /// All it needs to know.
    prompt: String,
    // It is in the schema only if there are names to choose from.
    #[schemars(skip)]
    agent: Option<String>,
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
        Self { own_tools: Some(Arc::new(make)), ..self }
    }

    /// Lets the model ask for one of these by name.
    pub fn with_agents(self, agents: Vec<NamedAgent>) -> Self {
        Self { agents, ..self }
    }

    /// Calls `find` with the model that a [`NamedAgent`] wants, and the parent's. Without this,
    /// each has the parent's.
    pub fn with_models<F>(
        self,
        find: impl Fn(String, Arc<dyn Provider>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Arc<dyn Provider>> + Send + 'static,
    {
        Self {
            find_model: Some(Arc::new(move |name, parent| Box::pin(find(name, parent)))),
            ..self
        }
    }

    fn agent_named(&self, name: Option<&str>) -> Result<NamedAgent, ToolError> {
        let name = name.map(str::trim).filter(|name| !name.is_empty()).unwrap_or(UNNAMED);
        match self.agents.iter().find(|agent| agent.name.eq_ignore_ascii_case(name)) {
            Some(agent) => Ok(agent.clone()),
            None if name == UNNAMED || self.agents.is_empty() => {
                Ok(NamedAgent::new(UNNAMED, "", ""))
            }
            None => {
                let known: Vec<&str> = self.agents.iter().map(|it| it.name.as_str()).collect();
                let (name, known) = (excerpt(name), known.join(", "));
                Err(format!("There is no agent `{name}`. Leave `agent` out, or use: {known}.")
                    .into())
            }
        }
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
        let mut schema = schema_of::<Job>();
        if !self.agents.is_empty() {
            let description =
                format!("One of these, if it fits the job:{}", named::list(&self.agents));
            schema["properties"]["agent"] = json!({ "type": "string", "description": description });
        }
        ToolSpec::new(NAME, DESCRIPTION, schema)
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        let job: Job = parse_arguments(arguments)?;
        let (Some(caller), Some(parent)) = (cx.get::<Caller>(), cx.get::<Journal>()) else {
            return Err("`task` works only in a session.".into());
        };
        if job.prompt.trim().is_empty() {
            return Err("`prompt` is empty; describe the job.".into());
        }
        let agent = self.agent_named(job.agent.as_deref())?;
        let provider = match (&agent.model, &self.find_model) {
            (Some(model), Some(find)) => find(model.clone(), caller.provider().clone()).await,
            _ => caller.provider().clone(),
        };
        let title = if job.description.trim().is_empty() { &job.prompt } else { &job.description };
        let header =
            Header { title: excerpt(title), ..Header::new(owner_of_children(&parent.id())) };
        let journal = parent.new_in_same_store(header);
        parent.note(NOTE, json!({ "call_id": cx.call_id(), "session": journal.id() })).await?;

        let options = self.tools_for_child(&agent.tools_among(caller.tools()));
        let more = cx.get::<ChildOptions>().map(|it| it.0.clone()).unwrap_or_default();
        let child = Agent::builder(provider)
            .system(system_prompt(&parent.with_log(|log| log.history()), &agent))
            .options(options.session_id(journal.id().as_str()))
            .context(ChildJournal(journal.clone()))
            .hook(Recorder::new(journal.clone(), &Start::from(job.prompt.as_str())))
            .options(more)
            .hook(ReportStop(agent.name.clone()))
            .hook(named::Limits(agent))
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
fn system_prompt(parent: &History, agent: &NamedAgent) -> String {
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
    parts.extend(Some(agent.prompt.clone()).filter(|prompt| !prompt.is_empty()));
    parts.push(ROLE.to_owned());
    parts.join("\n\n").trim_start().to_owned()
}
