//! The `job` tool: read, wait for, type into or stop what `bash` left running in the background.

use agent_protocol::CallKind;
use agent_tools::{Effect, Effects, Timing, Tool, ToolContext, ToolError, ToolOutput, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::Shell;
use super::bash::{DEFAULT_TIMEOUT, LONGEST_CALL, parse_timeout};
use super::jobs::Job;
use super::terminal::Terminal;
use super::typing::Typing;

const DESCRIPTION: &str = "Returns a background job's new output and its state: now (read), once \
    it ends (wait), after typing `input` (send), or after stopping it (stop). Without `id`, lists the jobs.";

#[derive(Deserialize, JsonSchema)]
#[schemars(transform = crate::schema::shorten)]
struct Arguments {
    id: Option<u64>,
    action: Option<Action>,
    /// For a tty job; \n is Enter
    input: Option<String>,
    /// Longest wait; default 120
    timeout_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Read,
    Wait,
    Stop,
    Send,
}

/// The `job` tool, which goes with the [`bash`](super::bash()) tool of the same shell.
pub fn job(shell: &Shell) -> impl Tool + use<> {
    let (shell, judged_shell) = (shell.clone(), shell.clone());
    tool("job", DESCRIPTION, move |arguments, cx| call(shell.clone(), arguments, cx))
        .with_effects(move |arguments| effects(&judged_shell, arguments))
        .with_facts(|_, inferred| inferred.with_kind(CallKind::Job))
        .with_timing(Timing::default().timeout(LONGEST_CALL).polled())
}

/// Input that cannot be sent has no effect: the call fails.
fn effects(shell: &Shell, arguments: &Arguments) -> Effects {
    let job = arguments.id.and_then(|id| shell.jobs.get(id));
    match (&arguments.action, job) {
        (Some(Action::Send), Some(job)) => {
            typing(shell, &job, arguments).map_or(Effect::Internal.into(), |(_, it)| it.effects)
        }
        _ => Effect::Internal.into(),
    }
}

fn typing<'a>(
    shell: &Shell,
    job: &'a Job,
    arguments: &Arguments,
) -> Result<(&'a Terminal, Typing), String> {
    let input = arguments.input.as_deref().filter(|input| !input.is_empty());
    let input = input.ok_or("Give the `input` to send. A line break is Enter.")?;
    let terminal = job.terminal.as_ref();
    let terminal =
        terminal.ok_or("Not sent: only a job that was started with `tty` takes input.")?;
    if !job.is_running() {
        return Err(format!("Not sent. {}", job.report().text));
    }
    Ok((terminal, Typing::new(input, terminal, &job.line, &shell.folder)?))
}

async fn send(
    shell: &Shell,
    job: &Job,
    arguments: &Arguments,
    cx: &ToolContext,
) -> Result<(), String> {
    let (terminal, typing) = typing(shell, job, arguments)?;
    // An earlier call of the same reply may have started a shell, or sent it half a line.
    if cx.declared_effects().is_some_and(|declared| *declared != typing.effects) {
        return Err(
            "Not sent: the job has changed since this call was checked. Send it again.".into()
        );
    }
    *terminal.unfinished_line.lock() = typing.unfinished_line;
    let typed = terminal.type_in(arguments.input.as_deref().unwrap_or_default()).await;
    typed.map_err(|error| format!("The program did not take all of the input: {error}."))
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
    let action = arguments.action.as_ref().unwrap_or(&Action::Read);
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
            Action::Send => {
                send(&shell, job, &arguments, &cx).await?;
                let _ = timeout(longest_wait, job.wait_for_prompt()).await;
            }
            Action::Wait => tokio::select! {
                () = job.wait() => job.capture.show_rest(&cx).await,
                () = sleep(longest_wait) => {}
                never = job.capture.show_forever(&cx) => match never {},
            },
        }
        Ok::<_, String>(())
    };
    match cx.cancellation().run_until_cancelled(act).await.transpose()? {
        Some(()) => Ok(job.report().into_output()),
        None => Err(job.report().into_error()),
    }
}
