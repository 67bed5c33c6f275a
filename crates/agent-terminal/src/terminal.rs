//! The process's standard streams, and the choice of how to use them.

use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use agent_loop::{Input, Usage};
use agent_session::approval::Approver;
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use tokio::sync::mpsc;

use crate::input::StdinLines;
use crate::live::{Live, Screen};
use crate::os::{Sink, Sinks, tty};
use crate::plain::{Console, LineMode};
use crate::question::{Answer, Asker, Question, Request, WAITING_REQUESTS};
use crate::text::safe;
use crate::{App, Exit, Output, lock};

/// The way to the user or the calling script. Clones are handles to the same one.
#[derive(Clone)]
pub struct Terminal {
    pub(crate) output: Output,
    pub(crate) sinks: Sinks,
    pub(crate) answers_are_json: bool,
    is_plain: bool,
    is_redirected: bool,
    mailbox: Arc<Mailbox>,
}

/// Requests from other tasks. The loop that owns the screen borrows the receiving end.
struct Mailbox {
    sender: mpsc::Sender<Request>,
    receiver: Mutex<Option<mpsc::Receiver<Request>>>,
    is_attended: AtomicBool,
}

impl Terminal {
    /// The process's own stdin, stdout and stderr. Nothing is read, written or asked yet.
    pub fn new(output: Output) -> Self {
        let (sender, receiver) = mpsc::channel(WAITING_REQUESTS);
        let mailbox =
            Mailbox { sender, receiver: Some(receiver).into(), is_attended: false.into() };
        let sinks = Sinks { out: Sink::new(io::stdout()), err: Sink::new(io::stderr()) };
        Self {
            output,
            sinks,
            answers_are_json: false,
            is_plain: false,
            is_redirected: false,
            mailbox: Arc::new(mailbox),
        }
    }

    /// Keeps the line mode on a terminal too. Nothing is redrawn, which suits a screen reader.
    #[must_use]
    pub fn plain(self, is_plain: bool) -> Self {
        Self { is_plain, ..self }
    }

    /// For a session with an [`AnswerFormat`](agent_loop::AnswerFormat). In the line mode, stdout
    /// gets each answer as one line of bare JSON and no other text; with [`Output::Jsonl`], the
    /// `result` line gets it as `answer`. The live prompt shows it indented, and not as Markdown.
    #[must_use]
    pub fn json_answers(self, answers_are_json: bool) -> Self {
        Self { answers_are_json, ..self }
    }

    /// Writes to these files or pipes in place of stdout and stderr. Nobody can then be asked.
    #[must_use]
    pub fn writing_to(self, stdout: impl Into<OwnedFd>, stderr: impl Into<OwnedFd>) -> Self {
        let sinks = Sinks { out: Sink::new(stdout.into()), err: Sink::new(stderr.into()) };
        Self { sinks, is_redirected: true, ..self }
    }

    /// Whether a person is there to answer. Piped input never counts as one.
    pub fn can_ask(&self) -> bool {
        !self.is_redirected
            && tty::is_ours()
            && (self.sinks.err.is_terminal() || self.sinks.out.is_terminal())
    }

    /// The way for the permission hook to ask, if anybody can be asked. Its questions are put
    /// while this terminal runs an app.
    pub fn approver(&self) -> Option<impl Approver + use<>> {
        self.can_ask().then(|| self.asker())
    }

    /// Shows `details` and asks a yes-or-no question, before any app runs. With nobody to ask, the
    /// answer is no.
    pub async fn confirm(&self, question: &str, details: &str) -> bool {
        let question = Question::yes_or_no(question, details);
        self.can_ask() && Console::new(self).ask(&question).await == Answer::Yes
    }

    /// Shows a line on stderr, or above the live prompt if there is one.
    pub fn warn(&self, text: impl fmt::Display) {
        let text = text.to_string();
        if !self.post_warning(&text) {
            self.write_error(&text);
        }
    }

    /// Writes `text` to stdout, outside any run: as it is to a pipe, and made safe on a terminal.
    /// A closed stdout is no error.
    pub fn print(&self, text: impl fmt::Display) {
        let text = text.to_string();
        let text = if self.sinks.out.is_terminal() { safe::inert(&text) } else { (&text).into() };
        if let Err(error) = self.sinks.out.write_now(text.as_bytes())
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            self.warn(format_args!("error: cannot write to stdout: {error}"));
        }
    }

    /// Reports a failure that came before any turn, and returns `exit`. With [`Output::Jsonl`] it
    /// also writes the `result` line that a script expects.
    pub fn fail(&self, exit: Exit, error: impl fmt::Display) -> Exit {
        self.warn(format_args!("error: {error}"));
        if self.output == Output::Jsonl {
            let (kind, message) =
                (if exit == Exit::Usage { "usage" } else { "startup" }, error.to_string());
            let mut result = json!({
                "type": "result", "stop": "error", "text": "", "session_id": null,
                "usage": Usage::default(), "error": { "kind": kind, "message": message },
                "explanation": message, "rounds": 0, "pending": [], "undelivered": [],
            });
            if matches!(exit, Exit::Signal(_)) {
                (result["stop"], result["error"]) = (json!("aborted"), json!(null));
            }
            self.print(format_args!("{result}\n"));
        }
        exit
    }

    /// Runs one turn, closes the session, and cleans up.
    ///
    /// Like the REPLs, it catches SIGINT, SIGTERM and SIGHUP for the rest of the process's life.
    /// The first aborts the turn and lets it save; a second makes this return at once.
    pub async fn run_once(&self, app: App, input: impl Into<Input>) -> Exit {
        LineMode::new(self, app).run_once(input.into()).await
    }

    /// Holds a conversation on stdin: at a live prompt if stdin and stdout are a capable terminal,
    /// and otherwise as [`Self::repl_on`] does.
    pub async fn repl(&self, app: App) -> Exit {
        if self.suits_live_prompt()
            && let Ok(screen) = Screen::open(&self.sinks)
        {
            return Live::new(self, app, screen).run().await;
        }
        let mode = LineMode::new(self, app);
        if self.can_ask() {
            return mode.repl_with_person().await;
        }
        let lines = stream::try_unfold(StdinLines::default(), |mut lines| async {
            Ok(lines.next().await?.map(|line| (line, lines)))
        });
        mode.repl_on(lines).await
    }

    /// Runs a turn or a slash command for each line. An error leaves it running, and at the end of
    /// the lines it returns the status of the last turn.
    pub async fn repl_on(&self, app: App, lines: impl Stream<Item = String>) -> Exit {
        LineMode::new(self, app).repl_on(lines.map(Ok)).await
    }

    fn suits_live_prompt(&self) -> bool {
        let is_capable = std::env::var_os("TERM").is_some_and(|it| !it.is_empty() && it != "dumb");
        is_capable
            && !self.is_plain
            && self.output == Output::Text
            && self.sinks.out.is_terminal()
            && self.can_ask()
    }

    pub(crate) fn asker(&self) -> Asker {
        Asker(self.mailbox.sender.clone())
    }

    /// Hands a warning to the loop that owns the screen, and says whether that was possible.
    pub(crate) fn post_warning(&self, text: &str) -> bool {
        self.mailbox.is_attended.load(Ordering::Relaxed)
            && self.mailbox.sender.try_send(Request::Warn(text.into())).is_ok()
    }

    fn write_error(&self, text: &str) {
        let _ = self.sinks.err.write_now(format!("{}\n", safe::inert(text.trim_end())).as_bytes());
    }

    /// Takes the requests of other tasks, until the result is dropped.
    pub(crate) fn attend(&self) -> Requests {
        self.mailbox.is_attended.store(true, Ordering::Relaxed);
        Requests { receiver: lock(&self.mailbox.receiver).take(), terminal: self.clone() }
    }
}

impl fmt::Debug for Terminal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Terminal").field("output", &self.output).finish_non_exhaustive()
    }
}

pub(crate) struct Requests {
    receiver: Option<mpsc::Receiver<Request>>,
    terminal: Terminal,
}

impl Requests {
    /// This is cancel-safe.
    pub(crate) async fn next(&mut self) -> Option<Request> {
        self.receiver.as_mut()?.recv().await
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        let Some(mut receiver) = self.receiver.take() else { return };
        self.terminal.mailbox.is_attended.store(false, Ordering::Relaxed);
        while let Ok(request) = receiver.try_recv() {
            if let Request::Warn(text) = request {
                self.terminal.write_error(&text);
            }
        }
        *lock(&self.terminal.mailbox.receiver) = Some(receiver);
    }
}
