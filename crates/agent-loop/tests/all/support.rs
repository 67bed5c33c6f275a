use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use agent_loop::providers::{Scripted, Step};
pub(crate) use agent_loop::*;
pub(crate) use serde_json::{Value, json};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Job {
    label: String,
    #[serde(default)]
    seconds: u64,
}

/// What the test tools did, in order: `+label` for a start and `-label` for an end.
#[derive(Clone, Default)]
pub(crate) struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    pub(crate) fn push(&self, text: impl Into<String>) {
        self.0.lock().unwrap().push(text.into());
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// An agent with the read-only tool `look` and the tool `act`. Each takes some seconds of tokio's
/// paused clock, and returns its label.
pub(crate) fn builder(model: &Scripted, trace: &Trace) -> AgentBuilder {
    let work = |job: Job, cx: ToolContext| async move {
        let trace = cx.get::<Trace>().unwrap();
        trace.push(format!("+{}", job.label));
        cx.progress("working").await;
        tokio::time::sleep(Duration::from_secs(job.seconds)).await;
        trace.push(format!("-{}", job.label));
        Ok(job.label)
    };
    Agent::builder(model.clone())
        .context(trace.clone())
        .tool(tool("look", "", work).read_only())
        .tool(tool("act", "", work))
}

pub(crate) fn agent(model: &Scripted) -> Agent {
    builder(model, &Trace::default()).build().unwrap()
}

pub(crate) fn job(label: &str, seconds: u64) -> Value {
    json!({ "label": label, "seconds": seconds })
}

pub(crate) fn fault(kind: ErrorKind) -> ProviderError {
    ProviderError::new(kind, "the fault")
}

/// Each message's text, with results as `Status:text`.
pub(crate) fn transcript(messages: &[Message]) -> Vec<String> {
    let lines = |message: &Message| {
        let results =
            message.results().map(|result| format!("{:?}:{}", result.status, result.text()));
        results.chain(Some(message.text()).filter(|text| !text.is_empty())).collect::<Vec<_>>()
    };
    messages.iter().flat_map(lines).collect()
}

pub(crate) fn statuses(agent: &Agent) -> Vec<ResultStatus> {
    agent.messages().iter().flat_map(Message::results).map(|result| result.status).collect()
}

pub(crate) fn kind(event: &Event) -> String {
    serde_json::to_value(event).unwrap()["type"].as_str().unwrap().into()
}

/// Reads events up to the first of this type.
pub(crate) async fn until(run: &mut Run, wanted: &str) -> Event {
    loop {
        let event = run.next().await.unwrap_or_else(|| panic!("no {wanted} event"));
        if kind(&event) == wanted {
            return event;
        }
    }
}

/// A hook that judges each call with a function.
pub(crate) struct Judge(pub(crate) fn(&ToolCall) -> Verdict);

#[async_trait]
impl Hook for Judge {
    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        Ok(self.0(call.call()))
    }
}

/// A hook that appends `!` to each label.
pub(crate) struct Exclaim;

#[async_trait]
impl Hook for Exclaim {
    async fn rewrite_call(&self, _: &Turn, call: &ToolCall) -> Result<Option<Value>, HookError> {
        Ok(Some(job(&format!("{}!", call.arguments["label"].as_str().unwrap()), 0)))
    }
}
