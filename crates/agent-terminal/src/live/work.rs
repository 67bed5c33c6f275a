//! From a line that was sent to the turn or command that it starts, and back to the prompt.

use std::fmt::Display;
use std::sync::atomic::Ordering;
use std::time::Instant;

use agent_coder::{Action, CommandError, Line, Mode, Origin, Prompt, TextKind, UserCommand};
use agent_loop::{
    CallId, CancellationToken, Content, Event, Input, Outcome, Run, Source, StopReason,
    ToolContext, ToolResult,
};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::Live;
use crate::text::{Style, describe};
use crate::{Exit, LONG_TURN, maybe};

/// How many events are taken before the keyboard is looked at again.
const EVENTS_PER_WAKE: usize = 128;

pub(super) struct Turn {
    pub(super) run: Run,
    pub(super) started: Instant,
    is_stopping: bool,
    /// The prompt is on the screen already, and has yet to enter the history.
    awaits_prompt: bool,
}

/// A slash command, or a shell command of the user's own.
pub(super) struct Task {
    work: BoxFuture<'static, TaskUpdate>,
    pub(super) started: Instant,
    shell: Option<ShellControl>,
}

struct ShellControl {
    call: CallId,
    cancel: CancellationToken,
    output: mpsc::Receiver<String>,
}

pub(super) enum TaskUpdate {
    Handled { action: Result<Action, CommandError>, text_kind: TextKind },
    Printed(String),
    Ran(Result<ToolResult, CommandError>),
}

impl Task {
    /// This is cancel-safe.
    pub(super) async fn next_update(&mut self) -> TaskUpdate {
        tokio::select! {
            update = &mut self.work => update,
            Some(text) = maybe(self.shell.as_mut().map(|it| it.output.recv())) => {
                TaskUpdate::Printed(text)
            }
        }
    }
}

/// When the model gets a line that is sent during a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    Steer,
    FollowUp,
    /// The turn cannot take it, so it is handled when the turn has ended.
    Afterwards,
}

pub(super) struct Waiting {
    pub(super) typed: String,
    delivery: Delivery,
}

impl Waiting {
    pub(super) fn label(&self) -> &'static str {
        if self.delivery == Delivery::Steer { "  steering: " } else { "  queued: " }
    }
}

impl Live {
    pub(super) fn is_busy(&self) -> bool {
        self.turn.is_some() || self.task.is_some()
    }

    pub(super) fn is_stopping(&self) -> bool {
        let shell = self.task.as_ref().and_then(|task| task.shell.as_ref());
        self.turn.as_ref().is_some_and(|turn| turn.is_stopping)
            || shell.is_some_and(|shell| shell.cancel.is_cancelled())
    }

    pub(super) fn submit(&mut self, typed: String, delivery: Delivery) {
        if !self.is_busy() {
            return self.start(&typed);
        }
        let is_delivered = match self.app.coder.interpret(&typed, Origin::Typed) {
            Ok(Line::Slash(command)) if command.is_allowed_during_turn() && self.task.is_none() => {
                return self.start(&typed);
            }
            Ok(Line::Prompt(prompt)) if self.turn.is_some() => self.deliver(prompt, delivery),
            _ => false,
        };
        let delivery = if is_delivered { delivery } else { Delivery::Afterwards };
        self.waiting.push(Waiting { typed, delivery });
    }

    /// Hands a message to the running turn, and says whether it took it.
    fn deliver(&mut self, prompt: Prompt, delivery: Delivery) -> bool {
        let taken = match delivery {
            Delivery::FollowUp => self.app.session().follow_up(prompt.input),
            _ => self.app.session().steer(prompt.input),
        };
        if taken.is_ok() {
            self.transcript.note(&prompt.notes.join("\n"), Style::DIM);
        }
        taken.is_ok()
    }

    pub(super) fn start_waiting_lines(&mut self) {
        while !self.is_busy() && self.leaving.is_none() && !self.waiting.is_empty() {
            let next = self.waiting.remove(0);
            self.start(&next.typed);
        }
    }

    fn start(&mut self, typed: &str) {
        self.has_plan = false;
        self.transcript.echo(typed);
        match self.app.coder.interpret(typed, Origin::Typed) {
            Ok(Line::Prompt(prompt)) => {
                self.transcript.note(&prompt.notes.join("\n"), Style::DIM);
                self.start_turn(prompt.input);
            }
            Ok(Line::Slash(command)) => {
                let text_kind = command.text_kind();
                let work =
                    command.run().map(move |action| TaskUpdate::Handled { action, text_kind });
                self.task = Some(Task { work: work.boxed(), started: Instant::now(), shell: None });
            }
            Ok(Line::Shell(command)) => self.start_user_command(command),
            Ok(_) => {}
            Err(error) => self.show_error(error),
        }
    }

    fn start_turn(&mut self, input: Input) {
        let typed = typed_part(&input);
        match self.app.coder.run_turn(input) {
            Ok(run) => self.watch(run, true),
            Err(busy) => {
                self.show_error(busy);
                self.draft.prepend_undelivered(vec![typed]);
            }
        }
    }

    fn watch(&mut self, run: Run, awaits_prompt: bool) {
        self.turn = Some(Turn { run, started: Instant::now(), is_stopping: false, awaits_prompt });
    }

    fn start_user_command(&mut self, command: UserCommand) {
        let call = command.call().call();
        let ((sender, output), cancel) = (mpsc::channel(1), CancellationToken::new());
        let cx = ToolContext::new(call.id.clone()).with_cancellation(cancel.clone());
        let cx = cx.with_progress(move |text| {
            let sender = sender.clone();
            async move { drop(sender.send(text).await) }
        });
        self.transcript.call_started(command.call());
        let shell = Some(ShellControl { call: call.id.clone(), cancel, output });
        let work = command.run(cx);
        self.task =
            Some(Task { work: work.map(TaskUpdate::Ran).boxed(), started: Instant::now(), shell });
    }

    /// Stops whatever is running. The lines that waited for it go back to the draft.
    pub(super) fn stop(&mut self) {
        self.dialog = None;
        if let Some(turn) = &mut self.turn {
            turn.is_stopping = true;
            self.app.session().abort();
        }
        match self.task.as_ref().map(|task| &task.shell) {
            Some(Some(shell)) => shell.cancel.cancel(),
            Some(None) => {
                self.task = None;
                self.transcript.note("interrupted", Style::MAGENTA);
            }
            None => {}
        }
        self.prepend_undelivered(|waiting| waiting.delivery == Delivery::Afterwards, Vec::new());
    }

    fn prepend_undelivered(&mut self, which: impl Fn(&Waiting) -> bool, mut lines: Vec<String>) {
        lines.extend(self.waiting.extract_if(.., |waiting| which(waiting)).map(|it| it.typed));
        self.draft.prepend_undelivered(lines);
    }

    /// Shows `first`, and the events that are ready behind it.
    pub(super) fn on_events(&mut self, first: Event) {
        self.on_event(&first);
        for _ in 1..EVENTS_PER_WAKE {
            let ready = self.turn.as_mut().and_then(|turn| turn.run.next().now_or_never());
            let Some(event) = ready.flatten() else { return };
            self.on_event(&event);
        }
    }

    fn on_event(&mut self, event: &Event) {
        self.status.follow(event);
        let is_reasoning = matches!(event, Event::ReasoningDelta { .. });
        if !is_reasoning || self.shows_reasoning.load(Ordering::Relaxed) {
            self.transcript.show(event);
        }
        match event {
            Event::Message { message, .. } if *message.source() == Source::User => {
                self.on_delivered(&describe::typed_part(message));
            }
            Event::Result(outcome) => self.end_turn(outcome),
            _ => {}
        }
    }

    /// A waiting message moves to the transcript at the moment when the model gets it.
    fn on_delivered(&mut self, typed: &str) {
        if self.turn.as_mut().is_some_and(|turn| std::mem::take(&mut turn.awaits_prompt)) {
            return;
        }
        let is_it = |it: &Waiting| it.delivery != Delivery::Afterwards && it.typed == typed;
        if let Some(at) = self.waiting.iter().position(is_it) {
            self.waiting.remove(at);
        }
        self.transcript.echo(typed);
    }

    fn end_turn(&mut self, outcome: &Outcome) {
        let Some(turn) = self.turn.take() else { return };
        self.transcript.note(&self.app.coder.receipt().to_string(), Style::PLAIN);
        if let Some(why) = describe::ending(outcome) {
            let style = if outcome.error().is_some() { Style::RED } else { Style::MAGENTA };
            self.transcript.note(&why, style);
        }
        self.transcript
            .note(&describe::footer(outcome.usage(), turn.started.elapsed()), Style::DIM);
        if turn.started.elapsed() >= LONG_TURN && !turn.is_stopping {
            self.screen.ring_bell();
        }

        self.has_plan =
            outcome.stop() == StopReason::Completed && self.app.coder.mode() == Mode::Plan;
        self.waiting.retain(|waiting| waiting.delivery == Delivery::Afterwards);
        // After a failure, queued lines return to the prompt. An abort has done that already, so
        // any that wait now were typed after it, and stay queued.
        let has_failed = outcome.stop() != StopReason::Completed && !turn.is_stopping;
        self.prepend_undelivered(
            |_| has_failed,
            outcome.undelivered().iter().map(typed_part).collect(),
        );
    }

    pub(super) fn on_task_update(&mut self, update: TaskUpdate) {
        if let TaskUpdate::Printed(text) = &update {
            let shell = self.task.as_ref().and_then(|task| task.shell.as_ref());
            return shell.into_iter().for_each(|it| self.transcript.call_printed(&it.call, text));
        }
        self.task = None;
        self.status.refresh();
        if let TaskUpdate::Ran(result) = &update {
            self.transcript.user_command_finished(result.as_ref().ok());
        }
        match update {
            TaskUpdate::Handled { action: Ok(action), text_kind } => {
                self.carry_out(action, text_kind)
            }
            TaskUpdate::Handled { action: Err(error), .. } | TaskUpdate::Ran(Err(error)) => {
                self.show_error(error)
            }
            _ => {}
        }
    }

    fn carry_out(&mut self, action: Action, text_kind: TextKind) {
        match action {
            Action::Show(text) => match text_kind {
                TextKind::Prose => self.transcript.report(&text),
                TextKind::Diff => self.transcript.diff(&text),
                _ => self.transcript.output(&text),
            },
            Action::ShowResult(result) => self.transcript.whole_result(&result),
            Action::Switched(text) => {
                self.transcript.show_recent(self.app.session().history().messages());
                self.transcript.note(&text, Style::PLAIN);
            }
            Action::Prompt(input) => self.start_turn(input),
            Action::Watch(run) => self.watch(run, false),
            Action::Exit => self.leave(Exit::Completed),
            _ => {}
        }
    }

    pub(super) fn show_error(&mut self, error: impl Display) {
        self.transcript.note(&format!("error: {error}"), Style::RED);
    }
}

/// A message without its attachments.
fn typed_part(input: &Input) -> String {
    input.content().first().and_then(Content::as_text).unwrap_or_default().into()
}
