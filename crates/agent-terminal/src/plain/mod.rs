//! The line mode: one turn, or a turn for each line. Nothing is ever redrawn.

mod console;
mod printer;
mod single_turn;

use std::io::ErrorKind;
use std::pin::pin;
use std::time::Duration;

use agent_coder::{Action, Ending, Line, Origin, SlashCommand, UserCommand};
use agent_loop::{Busy, CancellationToken, Input, Run, StopReason, ToolContext};
use futures_util::{Stream, StreamExt};
use tokio::time::sleep;

pub(crate) use self::console::Console;
use self::console::Watched;
use crate::exit::Forced;
use crate::input::StdinError;
use crate::os::Signals;
use crate::text::describe;
use crate::{App, Exit, Terminal, maybe};

/// How long after a turn's time limit a reader may still hold up its output.
const TIME_TO_READ: Duration = Duration::from_secs(1);

const KEYS: &str = "Each line is a message. Ctrl+C stops a turn, and Ctrl+D leaves.\n\
    On a terminal, !COMMAND runs a command of your own and @PATH attaches a file.";

pub(crate) struct LineMode {
    terminal: Terminal,
    app: App,
    console: Console,
    signals: Signals,
    origin: Origin,
    last_turn: Exit,
    has_failed_undo: bool,
}

/// Whether a REPL goes on after a line.
enum Next {
    Line,
    Leave(Exit),
}

impl Next {
    /// Ctrl+C returns to the prompt, and any other signal ends the program.
    fn after(exit: Exit) -> Self {
        match exit {
            Exit::Signal(_) if exit != Exit::INTERRUPTED => Self::Leave(exit),
            _ => Self::Line,
        }
    }
}

impl LineMode {
    pub(crate) fn new(terminal: &Terminal, app: App) -> Self {
        Self {
            terminal: terminal.clone(),
            app,
            console: Console::new(terminal),
            signals: Signals::stopping(),
            origin: Origin::Script,
            last_turn: Exit::Completed,
            has_failed_undo: false,
        }
    }

    pub(crate) async fn repl_on(
        mut self,
        lines: impl Stream<Item = Result<String, StdinError>>,
    ) -> Exit {
        let mut lines = pin!(lines);
        let ended =
            self.repl(async |console| console.serve_during(lines.next()).await.transpose()).await;
        self.close(ended).await
    }

    pub(crate) async fn repl_with_person(mut self) -> Exit {
        self.origin = Origin::Typed;
        if !self.app.greeting.is_empty() {
            self.console.printer.note(&self.app.greeting);
        }
        self.show_recent();
        let ended = self.repl(async |console| console.typed_line().await).await;
        self.console.printer.prompt("\n");
        if let Some(hint) = self.app.resume_hint() {
            self.note(&hint);
        }
        self.close(ended).await
    }

    async fn repl(
        &mut self,
        mut read: impl AsyncFnMut(&mut Console) -> Result<Option<String>, StdinError>,
    ) -> Result<Exit, Forced> {
        self.app.add_repl_commands(KEYS);
        while self.console.printer.outbox.stdout_failure().is_none() {
            let line = tokio::select! {
                biased;
                signal = self.signals.next() => {
                    self.console.printer.outbox.set_drop_on_stall(true);
                    return Ok(if signal == Exit::INTERRUPTED { Exit::Completed } else { signal });
                }
                line = read(&mut self.console) => line,
            };
            self.console.printer.outbox.set_drop_on_stall(false);
            let next = match line {
                Ok(Some(line)) => self.handle(&line).await?,
                Ok(None) => self.leave(),
                Err(error) => Next::Leave(self.terminal.fail(Exit::Usage, error)),
            };
            if let Next::Leave(exit) = next {
                return Ok(exit);
            }
            if self.is_failed_strict_script() {
                break;
            }
        }
        Ok(self.script_status())
    }

    /// Its later lines would build on a turn that was not done.
    fn is_failed_strict_script(&self) -> bool {
        self.origin == Origin::Script
            && self.last_turn != Exit::Completed
            && self.app.coder.check_strictly().is_err()
    }

    /// After a failed undo a script must not be told 0, but any other status says more than 1.
    fn script_status(&self) -> Exit {
        match self.last_turn {
            Exit::Completed if self.has_failed_undo => Exit::Failed,
            other => other,
        }
    }

    /// A script learns from the exit status how its last turn ended. A person has already seen it.
    fn leave(&self) -> Next {
        Next::Leave(if self.origin == Origin::Typed {
            Exit::Completed
        } else {
            self.script_status()
        })
    }

    async fn handle(&mut self, line: &str) -> Result<Next, Forced> {
        match self.app.coder.interpret(line, self.origin) {
            Ok(Line::Prompt(prompt)) => {
                prompt.notes.iter().for_each(|note| self.note(note));
                return self.turn(prompt.input).await.map(Next::after);
            }
            Ok(Line::Slash(command)) => return self.run_slash_command(command, line).await,
            Ok(Line::Shell(command)) => {
                return self.run_user_command(command).await.map(Next::after);
            }
            Ok(_) => {}
            Err(error) => self.note(&format!("error: {error}")),
        }
        Ok(Next::Line)
    }

    async fn run_slash_command(
        &mut self,
        command: SlashCommand,
        line: &str,
    ) -> Result<Next, Forced> {
        let action = tokio::select! {
            action = self.console.serve_during(command.run()) => action,
            signal = self.signals.next() => {
                self.note("interrupted");
                self.console.printer.outbox.set_drop_on_stall(true);
                return Ok(Next::after(signal));
            }
        };
        match action {
            Ok(Action::Prompt(input)) => return self.turn(input).await.map(Next::after),
            Ok(Action::Watch(run)) => return self.watch(run).await.map(Next::after),
            Ok(Action::Exit) => return Ok(self.leave()),
            Ok(Action::Show(text)) => self.note(&text),
            Ok(Action::ShowResult(result)) => {
                describe::whole_result(&result).iter().for_each(|it| self.note(&it.to_string()));
            }
            Ok(Action::Switched(text)) => {
                self.note(&text);
                self.show_recent();
            }
            Ok(_) => {}
            Err(error) => {
                if self.origin == Origin::Script {
                    self.has_failed_undo |=
                        self.app.coder.list_failed_command(line, &error) == Ending::Failed;
                }
                self.note(&format!("error: {error}"));
            }
        }
        Ok(Next::Line)
    }

    async fn turn(&mut self, input: Input) -> Result<Exit, Forced> {
        self.watch_if_started(self.app.coder.run_turn(input)).await
    }

    async fn watch_if_started(&mut self, run: Result<Run, Busy>) -> Result<Exit, Forced> {
        match run {
            Ok(run) => self.watch(run).await,
            Err(busy) => Ok(self.terminal.fail(Exit::Failed, busy)),
        }
    }

    /// Shows a run, aborts it on a signal, and works out its status.
    async fn watch(&mut self, run: Run) -> Result<Exit, Forced> {
        let (mut watched, mut cut_by) = (Watched::from(run), None);
        self.console.printer.begin_turn(&self.app.coder);
        let limit = self.app.coder.time_limit().map(|limit| limit.saturating_add(TIME_TO_READ));
        let (mut time_up, mut is_time_up) = (pin!(maybe(limit.map(sleep))), false);
        loop {
            tokio::select! {
                biased;
                signal = self.signals.next() => {
                    if cut_by.replace(signal).is_some() && signal.can_force() {
                        return Err(Forced(signal));
                    }
                    self.app.session().abort();
                    self.console.printer.outbox.set_drop_on_stall(true);
                }
                () = &mut time_up, if !is_time_up => {
                    is_time_up = true;
                    self.console.printer.outbox.set_drop_on_stall(true);
                }
                () = self.console.show(&mut watched, || self.app.session().abort()) => break,
            }
        }
        let stop = watched.stop.unwrap_or(StopReason::Error);
        let cut_by = cut_by.or_else(|| self.stdout_status(stop));
        self.last_turn = cut_by.unwrap_or_else(|| Exit::after(self.app.coder.ending(stop)));
        Ok(self.last_turn)
    }

    /// A closed pipe gets no message, and changes the status only of a turn that it aborted.
    fn stdout_status(&mut self, stop: StopReason) -> Option<Exit> {
        if self.console.printer.outbox.has_dropped_stdout() {
            self.note("stdout was not read within the time limit, so its end was dropped");
            return Some(Exit::Limit);
        }
        let error = self.console.printer.outbox.stdout_failure()?;
        if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) {
            return (stop == StopReason::Aborted).then_some(Exit::STDOUT_CLOSED);
        }
        self.note(&format!("error: cannot write to stdout: {error}"));
        Some(Exit::Failed)
    }

    async fn run_user_command(&mut self, command: UserCommand) -> Result<Exit, Forced> {
        let (cancel, mut exit) = (CancellationToken::new(), Exit::Completed);
        let id = command.call().call().id.clone();
        let mut running = pin!(command.run(ToolContext::new(id).with_cancellation(cancel.clone())));
        let result = loop {
            tokio::select! {
                result = &mut running => break result,
                signal = self.signals.next() => {
                    if cancel.is_cancelled() && signal.can_force() {
                        return Err(Forced(signal));
                    }
                    cancel.cancel();
                    exit = signal;
                }
            }
        };
        self.note(&result.map_or_else(|error| format!("error: {error}"), |result| result.text()));
        Ok(exit)
    }

    fn show_recent(&mut self) {
        for (typed, answer) in describe::recent_exchanges(self.app.session().history().messages()) {
            self.note(&format!("> {}\n{}", describe::excerpt(&typed), describe::excerpt(&answer)));
        }
    }

    fn note(&mut self, text: &str) {
        self.console.printer.note(text);
    }

    /// Closes the app. A forced exit skips that, or cuts it short.
    async fn close(self, ended: Result<Exit, Forced>) -> Exit {
        let Self { app, mut console, mut signals, .. } = self;
        let exit = match ended {
            Ok(exit) => exit,
            Err(Forced(exit)) => return exit,
        };
        let closing = async {
            // A turn that failed to save, or for a warning, has said so already.
            let failure = console.serve_during(app.close()).await.filter(|_| exit != Exit::Failed);
            failure.iter().for_each(|failure| console.printer.note(failure));
            console.printer.outbox.flush().await;
            if failure.is_some() && exit == Exit::Completed { Exit::Failed } else { exit }
        };
        tokio::select! {
            exit = closing => exit,
            signal = signals.next_forcing() => signal,
        }
    }
}
