//! The user's own shell commands, run on a prompt, around each tool call, when the model stops,
//! and at the larger events of a session.
//!
//! They follow Claude Code's convention: JSON on stdin, exit status 2 to object, and JSON on stdout
//! for more. The one large difference is that a `PreToolUse` command which fails denies the call.
//!
//! ```
//! use agent_session::command_hooks::{CommandHooks, HookConfig};
//!
//! let config: HookConfig = serde_json::from_str(
//!     r#"{ "PreToolUse": [{ "matcher": "Bash", "hooks": [{ "command": "./check.sh" }] }] }"#,
//! )?;
//! let hooks = CommandHooks::new(config, "/project", [("PATH", "/usr/bin:/bin")]);
//! let options = agent_loop::RunOptions::new().hook(hooks);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod config;
mod dialect;
mod matcher;
mod reply;
mod session_events;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use agent_builtins::process;
use agent_loop::{
    Caller, Content, Effect, Effects, Entry, Hook, HookError, Input, Message, PreparedCall,
    ResultStatus, RunOptions, Source, StopReason, ToolCall, ToolResult, Toolset, Turn, Verdict,
    cap_text,
};
use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

pub use self::config::HookConfig;
use self::config::{AFTER_FAILURE, AFTER_TOOL, BEFORE_TOOL, ON_PROMPT, ON_STOP, Script};
use self::reply::Replies;
use self::session_events::SessionState;
use super::hook_state::HookState;
use super::listener::Listener;
use crate::approval::{Mark, Permissions};
use crate::journal::{ChildJournal, Journal};
use crate::observer::Observer;
use crate::store::SessionId;

/// Enough for an `updatedInput` that repeats a large file.
const MAX_OUTPUT_BYTES: usize = 4 * 1024 * 1024;
/// How often in a row `Stop` commands can send the model back to work.
const MAX_STOP_BLOCKS: usize = 8;
/// The user is told of commands that take longer than this.
const ANNOUNCE_AFTER: Duration = Duration::from_millis(500);
const STOP_TOPIC: &str = "stop_hook";

type PathOfSession = dyn Fn(&SessionId) -> PathBuf + Send + Sync;

/// The hook that runs the commands. Add it before [`Permissions`], so that nobody is asked about a
/// call that a command denies. Clones are handles to the same one.
#[derive(Clone)]
pub struct CommandHooks {
    config: HookConfig,
    folder: PathBuf,
    project: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    permissions: Option<Permissions>,
    transcripts: Option<Arc<PathOfSession>>,
    failure_listener: Listener,
    session: Arc<SessionState>,
    judgement: HookState<Judgement>,
}

/// What the `PreToolUse` commands made of a call. They run once, but the loop asks for the
/// arguments, the verdict and the result at three different stages.
struct Judgement {
    /// The call with the arguments that they want it to have.
    call: ToolCall,
    verdict: Verdict,
    /// What they want the model to read with the result.
    context: Vec<String>,
}

impl CommandHooks {
    /// The commands run in `folder`, with only these variables and `CLAUDE_PROJECT_DIR`.
    pub fn new(
        config: HookConfig,
        folder: impl Into<PathBuf>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        Self {
            config,
            folder: folder.into(),
            project: None,
            variables: variables.into_iter().map(|(name, it)| (name.into(), it.into())).collect(),
            permissions: None,
            transcripts: None,
            failure_listener: Listener::default(),
            session: Arc::default(),
            judgement: HookState::default(),
        }
    }

    /// Runs the commands in `project`, and names it in `CLAUDE_PROJECT_DIR`: for an agent that
    /// works in a folder below the one whose settings hold the hooks.
    #[must_use]
    pub fn in_project(self, project: impl Into<PathBuf>) -> Self {
        Self { project: Some(project.into()), ..self }
    }

    /// Hands the decisions `allow` and `ask` to `permissions`. Without it, `ask` defers the call.
    #[must_use]
    pub fn with_permissions(self, permissions: Permissions) -> Self {
        Self { permissions: Some(permissions), ..self }
    }

    /// Says where a session's log is, for `transcript_path`. Without this, that is `/dev/null`.
    #[must_use]
    pub fn with_transcripts(
        self,
        path_of: impl Fn(&SessionId) -> PathBuf + Send + Sync + 'static,
    ) -> Self {
        Self { transcripts: Some(Arc::new(path_of)), ..self }
    }

    /// Sets who hears of each command that crashed, hung or made no sense, in the words that the
    /// user is told. `Notification` commands are not among them.
    #[must_use]
    #[doc(hidden)]
    pub fn with_failure_listener(self, listen: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { failure_listener: Listener::new(listen), ..self }
    }

    /// A line for each command whose script is not there. It runs nothing.
    #[doc(hidden)]
    pub fn missing_scripts(&self) -> Vec<String> {
        let line = |(event, script): (&str, &Script)| {
            let path = script.file(self.project_of(script))?;
            (!path.exists())
                .then(|| format!("a {event} hook runs {}, which is not there", path.display()))
        };
        self.config.all_scripts().filter_map(line).collect()
    }

    fn report_failures(&self, failures: &[String]) {
        failures.iter().for_each(|failure| self.failure_listener.tell(failure));
    }

    fn project_of<'a>(&'a self, script: &'a Script) -> &'a Path {
        script.project.as_ref().or(self.project.as_ref()).unwrap_or(&self.folder)
    }

    /// Adds this as a hook, and also has it hear of compactions and of sub-agents that stop.
    pub fn add_to(&self, options: RunOptions) -> RunOptions {
        options.hook(self.clone()).context::<Arc<dyn Observer>>(Arc::new(self.clone()))
    }

    /// Runs the commands of an event that match one of `names`, once for each set of `fields`, and
    /// shows the user their messages.
    async fn run(
        &self,
        turn: &Turn,
        event: &str,
        names: &[&str],
        fields: impl FnOnce() -> Vec<Value>,
    ) -> Replies {
        let (scripts, mut replies) = (self.config.scripts(event, names), Replies::default());
        if scripts.is_empty() {
            return replies;
        }
        let session = turn.get::<Journal>().map(Journal::id);
        for fields in fields() {
            let input = self.input(session.as_ref(), event, fields);
            announce_if_slow(turn, event, self.run_side_by_side(&scripts, input, &mut replies))
                .await;
        }
        self.report_failures(&replies.failures);
        for text in replies.messages.iter().chain(&replies.failures) {
            turn.notify(text).await;
        }
        replies
    }

    async fn run_side_by_side(&self, scripts: &[&Script], input: String, replies: &mut Replies) {
        let runs = scripts.iter().map(|it| {
            process::run(self.command(it), input.as_bytes(), it.timeout, MAX_OUTPUT_BYTES)
        });
        let ended = join_all(runs).await;
        scripts.iter().zip(ended).for_each(|(script, ended)| replies.add(script, ended));
    }

    /// What a command reads on stdin: the event's own fields, and those that all events share.
    fn input(&self, session: Option<&SessionId>, event: &str, mut input: Value) -> String {
        input["hook_event_name"] = event.into();
        input["session_id"] = session.map_or("", SessionId::as_str).into();
        input["transcript_path"] = self.transcript_of(session);
        if input["cwd"].is_null() {
            input["cwd"] = self.folder.to_string_lossy().into();
        }
        let mode = self.permissions.as_ref().map(|it| it.policy().mode()).unwrap_or_default();
        input["permission_mode"] = dialect::mode_name(mode).into();
        format!("{input}\n")
    }

    fn transcript_of(&self, session: Option<&SessionId>) -> Value {
        let path = self.transcripts.as_ref().zip(session).map(|(path_of, id)| path_of(id));
        path.unwrap_or("/dev/null".into()).to_string_lossy().into()
    }

    fn command(&self, script: &Script) -> Command {
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        let mut command = Command::new(shell);
        let project = self.project_of(script);
        command.arg("-c").arg(&script.command).current_dir(project);
        command.envs(self.variables.iter().cloned()).env("CLAUDE_PROJECT_DIR", project);
        command
    }

    /// Runs the `Stop` or `SubagentStop` commands. An entry sends the model back to work.
    async fn check_answer(
        &self,
        turn: &Turn,
        event: &str,
        names: &[&str],
        mut fields: Value,
    ) -> Result<Vec<Entry>, HookError> {
        let blocked = stop_blocks_so_far(turn);
        fields["stop_hook_active"] = (blocked > 0).into();
        let replies = self.run(turn, event, names, || vec![fields]).await;
        if let Some(reason) = replies.halt {
            turn.notify(reason).await;
            return Ok(Vec::new());
        }
        if replies.blocks.is_empty() {
            return Ok(Vec::new());
        }
        let reason = replies.blocks.join("\n");
        if blocked >= MAX_STOP_BLOCKS {
            return Err(
                format!("a {event} hook still objects after {blocked} tries: {reason}").into()
            );
        }
        turn.notify(format!("a {event} hook sends the model back: {reason}")).await;
        Ok(vec![Message::notice(STOP_TOPIC, from_a_hook(&reason)).into()])
    }

    /// The fields that describe `call`: one set for each file that it names.
    fn call_fields(&self, turn: &Turn, call: &ToolCall) -> Vec<Value> {
        let prepared = turn.get::<Caller>().and_then(|it| it.tools().prepare_repaired(call).ok());
        let effects = prepared.map_or_else(Effects::none, |it| it.effects().clone());
        let paths = effects.iter().filter_map(|effect| match effect {
            Effect::Read(path) | Effect::Write(path) => Some(path.clone()),
            _ => None,
        });
        let mut paths: Vec<PathBuf> = paths.collect();
        paths.dedup();
        let fields = |input| {
            json!({
                "tool_name": dialect::tool_name(&call.name),
                "tool_input": input,
                "tool_use_id": call.id,
                "cwd": effects.working_folder().map(Path::to_string_lossy),
            })
        };
        dialect::tool_inputs(call, &paths, &self.folder).into_iter().map(fields).collect()
    }

    /// Runs the `PreToolUse` commands, and passes their `allow` or `ask` on to the permissions.
    async fn judge(&self, turn: &Turn, call: &ToolCall) -> Result<Judgement, HookError> {
        let replies = self
            .run(turn, BEFORE_TOOL, &dialect::matcher_names(&call.name), || {
                self.call_fields(turn, call)
            })
            .await;
        check_halt(&replies)?;
        let objections = [replies.blocks, replies.failures].concat();
        if !objections.is_empty() {
            let verdict = Verdict::Deny(objections.join("\n"));
            return Ok(Judgement { call: call.clone(), verdict, context: Vec::new() });
        }
        let updated = replies.updated_input.map(|updated| {
            dialect::arguments(call, &self.call_fields(turn, call)[0]["tool_input"], updated)
        });
        // A script that approves one file of a patch has not approved the others.
        let is_approved = replies.allow && self.call_fields(turn, call).len() == 1;
        let wanted = match updated.filter(|updated| *updated != *call.arguments) {
            Some(arguments) => ToolCall::new(call.id.clone(), &call.name, arguments),
            None => call.clone(),
        };
        let mut verdict = Verdict::Allow;
        match (&self.permissions, replies.ask) {
            (Some(permissions), Some(reason)) => {
                // The question is due even if it is too late to change the arguments.
                permissions.mark_in(turn, call, Mark::MustAsk(reason.clone()));
                permissions.mark_in(turn, &wanted, Mark::MustAsk(reason));
            }
            (Some(permissions), None) if is_approved => {
                permissions.mark_in(turn, &wanted, Mark::Approved);
            }
            (None, Some(reason)) => verdict = Verdict::Defer(json!({ "reason": reason })),
            (_, None) => {}
        }
        Ok(Judgement { call: wanted, verdict, context: replies.context })
    }
}

#[async_trait]
impl Hook for CommandHooks {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        self.begin_turn(turn).await?;
        Ok(Toolset::new())
    }

    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        self.session_context(turn).await
    }

    async fn on_input(&self, turn: &Turn, input: &Input) -> Result<Vec<Entry>, HookError> {
        let replies =
            self.run(turn, ON_PROMPT, &[], || vec![json!({ "prompt": input.text() })]).await;
        check_halt(&replies)?;
        if !replies.blocks.is_empty() {
            return Err(format!("a hook blocked the prompt: {}", replies.blocks.join("\n")).into());
        }
        let context = replies.plain_output.into_iter().chain(replies.context);
        Ok(context.map(|text| Message::notice("prompt_hook", from_a_hook(&text)).into()).collect())
    }

    async fn rewrite_call(&self, turn: &Turn, call: &ToolCall) -> Result<Option<Value>, HookError> {
        let judgement = self.judge(turn, call).await?;
        let wanted = &judgement.call.arguments;
        let rewritten = (*wanted != call.arguments).then(|| Value::clone(wanted));
        self.judgement.set(turn, &call.id, judgement);
        Ok(rewritten)
    }

    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        let call = call.call();
        let judgement = match self.judgement.take(turn, &call.id) {
            Some(earlier)
                if earlier.call.name == call.name && earlier.call.arguments == call.arguments =>
            {
                earlier
            }
            // The call was resumed, or a later hook rewrote it. Its arguments are final now.
            _ => self.judge(turn, call).await?,
        };
        let verdict = judgement.verdict.clone();
        self.judgement.set(turn, &call.id, judgement);
        Ok(verdict)
    }

    async fn after_tool(
        &self,
        turn: &Turn,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        let event = if result.is_error() { AFTER_FAILURE } else { AFTER_TOOL };
        let names = dialect::matcher_names(&call.name);
        if !self.config.scripts(event, &names).is_empty() {
            keep_in_case_of_a_crash(turn, result).await;
        }
        let running = self.run(turn, event, &names, || {
            let mut all = self.call_fields(turn, call);
            for fields in &mut all {
                if result.is_error() {
                    fields["error"] = result.text().into();
                    fields["is_interrupt"] = (result.status == ResultStatus::Interrupted).into();
                } else {
                    fields["tool_response"] =
                        dialect::tool_response(call, &fields["tool_input"], result);
                }
            }
            all
        });
        // An abort does not cancel `after_tool`, so cancel the commands here.
        let replies = turn.cancellation().run_until_cancelled(running).await.unwrap_or_default();
        if let Some(output) = &replies.updated_output {
            let text = Some(dialect::output_text(output)).filter(|text| !text.trim().is_empty());
            let text =
                cap_text(text.as_deref().unwrap_or("(no output)"), agent_loop::MAX_OUTPUT_BYTES);
            result.content = [Content::text(text)].into();
        }
        let earlier = self.judgement.take(turn, &call.id).map(|it| it.context).unwrap_or_default();
        let notes = [&earlier[..], &replies.blocks, &replies.context].concat();
        if !notes.is_empty() {
            let note = Content::text(from_a_hook(&notes.join("\n")));
            result.content = result.content.iter().cloned().chain([note]).collect();
        }
        check_halt(&replies)
    }

    async fn on_stop(&self, turn: &Turn, answer: &str) -> Result<Vec<Entry>, HookError> {
        self.check_answer(turn, ON_STOP, &[], json!({ "last_assistant_message": answer })).await
    }

    async fn on_end(&self, _: &Turn, _: StopReason) -> Result<(), HookError> {
        self.notify_when_idle();
        Ok(())
    }
}

impl fmt::Debug for CommandHooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandHooks").field("config", &self.config).finish_non_exhaustive()
    }
}

async fn announce_if_slow<T>(turn: &Turn, event: &str, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if let Ok(done) = timeout(ANNOUNCE_AFTER, &mut work).await {
        return done;
    }
    turn.waiting_for(format!("a {event} hook")).await;
    work.await
}

/// The result is logged only after the commands, which may take minutes.
async fn keep_in_case_of_a_crash(turn: &Turn, result: &ToolResult) {
    // Nobody goes on with a sub-agent's log.
    let (Some(journal), None) = (turn.get::<Journal>(), turn.get::<ChildJournal>()) else { return };
    let note = Content::text("[The agent stopped while the user's hooks were checking this call.]");
    let mut result = result.clone();
    result.content = result.content.iter().cloned().chain([note]).collect();
    // If the disk has failed, saving the result itself will report that.
    let _ = journal.keep_draft(&Entry::CallFinished(result)).await;
}

fn from_a_hook(text: &str) -> String {
    format!("From a hook that the user set up:\n{text}")
}

fn check_halt(replies: &Replies) -> Result<(), HookError> {
    match &replies.halt {
        Some(reason) => Err(format!("a hook ended the turn: {reason}").into()),
        None => Ok(()),
    }
}

fn stop_blocks_so_far(turn: &Turn) -> usize {
    let sources = turn.history().messages().iter().rev().map(Message::source);
    let is_block = |it: &&Source| matches!(it, Source::Notice { topic, .. } if topic == STOP_TOPIC);
    sources.take_while(|source| **source != Source::User).filter(is_block).count()
}
