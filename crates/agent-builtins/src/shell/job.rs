//! The `job` tool: read, wait for or stop what `bash` left running in the background.

use agent_protocol::CallKind;
use agent_tools::{Effect, Timing, Tool, ToolContext, ToolError, ToolOutput, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::sleep;

use super::Shell;
use super::bash::{DEFAULT_TIMEOUT, LONGEST_CALL, parse_timeout};

const DESCRIPTION: &str = "Returns a background job's new output and its state: now (read), once \
    it ends (wait), or after stopping it (stop). Without `id`, lists the jobs.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    id: Option<u64>,
    action: Option<Action>,
    /// Longest wait; default 120
    timeout_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Read,
    Wait,
    Stop,
}

/// The `job` tool, which goes with the [`bash`](super::bash()) tool of the same shell.
pub fn job(shell: &Shell) -> impl Tool + use<> {
    let shell = shell.clone();
    tool("job", DESCRIPTION, move |arguments, cx| call(shell.clone(), arguments, cx))
        .with_effects(|_| Effect::Internal.into())
        .with_facts(|_, inferred| inferred.with_kind(CallKind::Job))
        .with_timing(Timing::default().timeout(LONGEST_CALL).polled())
}

async fn call(
    shell: Shell,
    arguments: Arguments,
    cx: ToolContext,
) -> Result<ToolOutput, ToolError> {
    let jobs = shell.jobs.all();
    let list = || match jobs.is_empty() {
        true => "There are no jobs. Jobs do not outlast the agent that started them.".to_owned(),
        false => jobs.iter().map(|job| job.summary()).collect::<Vec<_>>().join("\n"),
    };
    let action = arguments.action.unwrap_or(Action::Read);
    let Some(id) = arguments.id else {
        return match action {
            Action::Read => Ok(list().into()),
            _ => Err(format!("Give the job's `id`.\n{}", list()).into()),
        };
    };
    let job = jobs.iter().find(|job| job.id == id);
    let job = job.ok_or_else(|| format!("There is no job {id}.\n{}", list()))?;
    let longest_wait = parse_timeout(arguments.timeout_s)?.unwrap_or(DEFAULT_TIMEOUT);

    let act = async {
        match action {
            Action::Read => {}
            Action::Stop => job.stop().await,
            Action::Wait => tokio::select! {
                () = job.wait() => job.capture.show_rest(&cx).await,
                () = sleep(longest_wait) => {}
                never = job.capture.show_forever(&cx) => match never {},
            },
        }
    };
    match cx.cancellation().run_until_cancelled(act).await {
        Some(()) => Ok(job.report().into_output()),
        None => Err(job.report().into_error()),
    }
}
