//! The `bash` tool: run one command line, and always come back.

use std::path::PathBuf;
use std::time::Duration;

use agent_protocol::{CallFacts, CommandRun, CommandState, Excerpt};
use agent_tools::{Effect, Effects, Timing, Tool, ToolContext, ToolError, ToolOutput, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Shell;
use super::capture::Stream;
use super::jobs::{MAX_RUNNING, State};
use super::running::{ABORT_TERM_GRACE, Ending, Running, Streams};
use super::sandbox::Confinement;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// `bash` and `job` enforce their own time-outs, so the toolset's only has to be longer.
pub(super) const LONGEST_CALL: Duration = MAX_TIMEOUT.saturating_add(Duration::from_secs(60));
/// How long an aborted call may take to end its processes and hand back their output.
const GRACE: Duration = Duration::from_millis(500);

const DESCRIPTION: &str = "Runs a command in a fresh bash in cwd or the workspace root, with no \
    stdin or terminal. Returns its output and exit status.";

#[derive(Deserialize, JsonSchema)]
#[schemars(transform = crate::schema::shorten)]
struct Arguments {
    command: String,
    cwd: Option<String>,
    /// At most 3600. Unset, it becomes a job after 120
    timeout_s: Option<f64>,
    /// Return at once with a job id; you are told when it ends
    background: Option<bool>,
    /// Run on a terminal; returns as a job once it waits for input
    tty: Option<bool>,
    /// Ask to run outside the sandbox, if it blocked the command
    outside_sandbox: Option<bool>,
}

/// The `bash` tool. Offer [`job`](super::job()) with it, so that the model can follow what it runs
/// in the background.
pub fn bash(shell: &Shell) -> impl Tool + use<> {
    let (shell, judged_shell) = (shell.clone(), shell.clone());
    tool("bash", DESCRIPTION, move |arguments, cx| call(shell.clone(), arguments, cx))
        .with_effects(move |arguments| effects(&judged_shell, arguments))
        .with_facts(facts)
        .with_timing(Timing::default().timeout(LONGEST_CALL).grace(GRACE))
}

fn effects(shell: &Shell, arguments: &Arguments) -> Effects {
    let folder = other_folder(shell, arguments);
    confinement(shell, arguments).effects_of(&arguments.command, folder).collect()
}

/// The folder that `cwd` names, unless that is the shell's own.
fn other_folder(shell: &Shell, arguments: &Arguments) -> Option<PathBuf> {
    let folder = shell.resolve(arguments.cwd.as_deref()?);
    (folder != *shell.folder).then_some(folder)
}

fn facts(arguments: &Arguments, inferred: CallFacts) -> CallFacts {
    match arguments.cwd.as_ref().filter(|_| !inferred.paths.is_empty()) {
        Some(cwd) => inferred.with_title(format!("cd {cwd} && {}", arguments.command.trim())),
        None => inferred,
    }
}

fn confinement(shell: &Shell, arguments: &Arguments) -> Confinement {
    match arguments.outside_sandbox {
        Some(true) => Confinement::None,
        _ => shell.confinement(),
    }
}

async fn call(
    shell: Shell,
    arguments: Arguments,
    cx: ToolContext,
) -> Result<ToolOutput, ToolError> {
    let line = &arguments.command;
    let limit = parse_timeout(arguments.timeout_s)?;
    if line.trim().is_empty() {
        return Err("Not run: `command` is empty.".into());
    }
    if cx.cancellation().is_cancelled() {
        return Err("[not run]".into());
    }
    // The sandbox may have been switched off since this call was allowed as a sandboxed one.
    let mut declared = cx.declared_effects().into_iter().flat_map(Effects::iter);
    let confinement = match declared.any(|effect| matches!(effect, Effect::SandboxedCommand(_))) {
        true => Confinement::Sandboxed,
        false => confinement(&shell, &arguments),
    };

    let is_background = arguments.background == Some(true);
    let streams = if arguments.tty == Some(true) { Streams::Terminal } else { Streams::Piped };
    if (is_background || streams == Streams::Terminal) && !shell.jobs.has_room() {
        return Err(format!("Not run: {MAX_RUNNING} jobs are running. Stop one first.").into());
    }
    let running = shell.start(line, other_folder(&shell, &arguments), confinement, streams).await?;
    if !is_background {
        return finish(&shell, line, running, limit, &cx).await;
    }
    let id = shell.jobs.add(line, running, State::Running, limit);
    let mut command = CommandRun::new(line, CommandState::Running);
    (command.job, command.output) = (Some(id), Some(Excerpt::new("")));
    let text = format!("Started job {id}. The `job` tool reads, waits for or stops it.");
    Ok(ToolOutput::from(text).with_details(command))
}

/// Sees a command in the foreground through to its result, or on a terminal to its first prompt.
/// Without a `limit` of the model's, one that is slow becomes a job, so that its work is not lost.
async fn finish(
    shell: &Shell,
    line: &str,
    mut running: Running,
    limit: Option<Duration>,
    cx: &ToolContext,
) -> Result<ToolOutput, ToolError> {
    let (capture, abort) = (running.capture.clone(), cx.cancellation());
    let terminal = running.terminal();
    let prompt = async {
        match &terminal {
            Some(terminal) => terminal.wait_for_prompt().await,
            None => std::future::pending().await,
        }
    };
    let ending = tokio::select! {
        biased;
        never = capture.show_forever(cx) => match never {},
        ending = running.wait_for_shell(limit.or(Some(DEFAULT_TIMEOUT)), abort) => ending,
        () = prompt => {
            running.set_aside_new_protected_paths();
            let id = shell.jobs.add(line, running, State::Running, None);
            return Ok(shell.jobs.get(id).ok_or("The job is gone.")?.report().into_output());
        }
    };
    if matches!(ending, Ending::TimedOut(_)) && limit.is_none() && shell.jobs.has_room() {
        running.set_aside_new_protected_paths();
        let id = shell.jobs.add(line, running, State::Running, Some(MAX_TIMEOUT));
        let mut command = CommandRun::new(line, CommandState::Running);
        command.job = Some(id);
        let status = format!(
            "[not finished after {} s; it goes on as job {id}, which `job` waits for or stops]",
            DEFAULT_TIMEOUT.as_secs()
        );
        return Ok(capture.report(command, &status, Stream::Open).into_output());
    }
    let has_leftovers = abort
        .run_until_cancelled(async {
            if matches!(ending, Ending::Exited(..)) {
                return running.has_leftovers().await;
            }
            running.stop().await;
            false
        })
        .await;

    running.set_aside_new_protected_paths();
    let mut command = ending.of_command(line);
    let note = match has_leftovers {
        None => {
            running.stop_within(ABORT_TERM_GRACE).await;
            String::new()
        }
        Some(true) if shell.jobs.has_room() => {
            let id = shell.jobs.add(line, running, State::Lingering(ending.clone()), None);
            command.job = Some(id);
            format!("; it left processes running, as job {id}")
        }
        Some(true) => {
            running.stop().await;
            format!("; what it left running was stopped, since {MAX_RUNNING} jobs are running")
        }
        Some(false) if matches!(ending, Ending::TimedOut(_)) => {
            " and was stopped; if it needs longer, set `timeout_s` or `background`".to_owned()
        }
        Some(false) => String::new(),
    };
    capture.show_rest(cx).await;
    let report = capture.report(command, &format!("[{ending}{note}]"), Stream::Ended);
    if ending.is_success() { Ok(report.into_output()) } else { Err(report.into_error()) }
}

/// Some models fill every argument, with 0 for "not set".
pub(super) fn parse_timeout(seconds: Option<f64>) -> Result<Option<Duration>, ToolError> {
    match seconds {
        None | Some(0.0) => Ok(None),
        Some(seconds) if seconds > 0.0 => {
            Ok(Some(Duration::from_secs_f64(seconds.min(MAX_TIMEOUT.as_secs_f64()))))
        }
        Some(_) => Err("`timeout_s` must be a positive number of seconds.".into()),
    }
}
