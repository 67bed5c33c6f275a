//! The line mode: one turn, or a turn for each line. Nothing is ever redrawn.

mod console;
mod printer;

use std::io::ErrorKind;
use std::pin::pin;
use std::sync::Arc;

use agent_loop::{CancellationToken, Input, Run, StopReason, ToolCall, ToolContext};
use agent_session::commands::{Action, Commands, Ui, Unattended};
use futures_util::{Stream, StreamExt};

pub(crate) use self::console::Console;
use self::console::Watched;
use crate::exit::Forced;
use crate::input::StdinError;
use crate::os::Signals;
use crate::text::describe;
use crate::{App, Exit, Terminal, user_command};

const KEYS: &str = "Each line is a message. Ctrl+C stops a turn, and Ctrl+D leaves.\n\
    On a terminal, !COMMAND runs a command of your own and @PATH attaches a file.";

pub(crate) struct LineMode {
    terminal: Terminal,
    app: App,
    console: Console,
    signals: Signals,
    /// Whether a person types the lines. Piped text runs no command and attaches no file.
    is_typed: bool,
    last_turn: Exit,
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
            is_typed: false,
            last_turn: Exit::Completed,
        }
    }

    pub(crate) async fn run_once(mut self, input: Input) -> Exit {
        let ended = self.turn(input).await;
        self.close(ended).await
    }

    pub(crate) async fn repl_on(
        mut self,
        lines: impl Stream<Item = Result<String, StdinError>>,
    ) -> Exit {
        let mut lines = pin!(lines);
        let ended = self.repl(async |console| console.attend(lines.next()).await.transpose()).await;
        self.close(ended).await
    }

    pub(crate) async fn repl_with_person(mut self) -> Exit {
        self.is_typed = true;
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
                    self.console.printer.outbox.set_hurried(true);
                    return Ok(if signal == Exit::INTERRUPTED { Exit::Completed } else { signal });
                }
                line = read(&mut self.console) => line,
            };
            self.console.printer.outbox.set_hurried(false);
            let next = match line {
                Ok(Some(line)) => self.handle(&line).await?,
                Ok(None) => self.leave(),
                Err(error) => Next::Leave(self.terminal.fail(Exit::Usage, error)),
            };
            if let Next::Leave(exit) = next {
                return Ok(exit);
            }
        }
        Ok(self.last_turn)
    }

    /// A person has seen how the last turn ended. A script has not.
    fn leave(&self) -> Next {
        Next::Leave(if self.is_typed { Exit::Completed } else { self.last_turn })
    }

    async fn handle(&mut self, line: &str) -> Result<Next, Forced> {
        if let Some(call) = user_command::parse(line).filter(|_| self.is_typed) {
            return self.run_user_command(call).await.map(Next::after);
        }
        let ui: Arc<dyn Ui> =
            if self.is_typed { Arc::new(self.terminal.asker()) } else { Arc::new(Unattended) };
        let handling = self.app.handle(line, ui);
        let action = tokio::select! {
            action = self.console.attend(handling) => action,
            signal = self.signals.next() => {
                self.note("interrupted");
                self.console.printer.outbox.set_hurried(true);
                return Ok(Next::after(signal));
            }
        };
        match action {
            Ok(Action::Prompt(_)) if self.is_typed && !Commands::is_command(line) => {
                let attached = self.app.attach(line);
                attached.notes.iter().for_each(|note| self.note(note));
                return self.turn(attached.input).await.map(Next::after);
            }
            Ok(Action::Prompt(input)) => return self.turn(input).await.map(Next::after),
            Ok(Action::Watch(run)) => return self.watch(run).await.map(Next::after),
            Ok(Action::Exit) => return Ok(self.leave()),
            Ok(Action::Show(text)) => self.note(&text),
            Ok(Action::Switched(text)) => {
                self.note(&text);
                self.show_recent();
            }
            Ok(_) => {}
            Err(error) => self.note(&format!("error: {error}")),
        }
        Ok(Next::Line)
    }

    async fn turn(&mut self, input: Input) -> Result<Exit, Forced> {
        match self.app.session.run_turn(input) {
            Ok(run) => self.watch(run).await,
            Err(busy) => Ok(self.terminal.fail(Exit::Failed, busy)),
        }
    }

    /// Shows a run, aborts it on a signal, and works out its status.
    async fn watch(&mut self, run: Run) -> Result<Exit, Forced> {
        let (mut watched, mut cut_by) = (Watched::from(run), None);
        self.console.printer.begin_turn();
        loop {
            tokio::select! {
                biased;
                signal = self.signals.next() => {
                    if cut_by.replace(signal).is_some() && signal.can_force() {
                        return Err(Forced(signal));
                    }
                    self.app.session.abort();
                    self.console.printer.outbox.set_hurried(true);
                }
                () = self.console.show(&mut watched, || self.app.session.abort()) => break,
            }
        }
        let was_blocked = self.app.take_unapproved();
        let stop = watched.stop.unwrap_or(StopReason::Error);
        self.last_turn = match cut_by.or_else(|| self.stdout_status(stop)) {
            Some(exit) => exit,
            None if was_blocked && stop == StopReason::Completed => Exit::Unapproved,
            None => Exit::after(stop),
        };
        Ok(self.last_turn)
    }

    /// A reader that has left needs no message, and spoils only a turn that it cut short.
    fn stdout_status(&mut self, stop: StopReason) -> Option<Exit> {
        let error = self.console.printer.outbox.stdout_failure()?;
        if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) {
            return (stop == StopReason::Aborted).then_some(Exit::STDOUT_CLOSED);
        }
        self.note(&format!("error: cannot write to stdout: {error}"));
        Some(Exit::Failed)
    }

    async fn run_user_command(&mut self, call: ToolCall) -> Result<Exit, Forced> {
        let (cancel, mut exit) = (CancellationToken::new(), Exit::Completed);
        let cx = ToolContext::new(call.id.clone()).with_cancellation(cancel.clone());
        let (shell, session) = (self.app.shell.clone(), self.app.session.clone());
        let mut running = pin!(user_command::run(call, shell, session, cx));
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
        for (typed, answer) in describe::recent_exchanges(self.app.session.history().messages()) {
            self.note(&format!("> {}\n{}", describe::excerpt(&typed), describe::excerpt(&answer)));
        }
    }

    fn note(&mut self, text: &str) {
        self.console.printer.note(text);
    }

    /// Closes the app, unless the exit was forced or now is.
    async fn close(self, ended: Result<Exit, Forced>) -> Exit {
        let Self { app, mut console, mut signals, .. } = self;
        let exit = match ended {
            Ok(exit) => exit,
            Err(Forced(exit)) => return exit,
        };
        let closing = async {
            // A turn that failed to save has said so already.
            let failure = console.attend(app.close()).await.filter(|_| exit != Exit::Failed);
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
