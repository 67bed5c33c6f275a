//! The process's standard streams, and the requests that other tasks make of them.

use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_loop::Usage;
use agent_session::approval::Approver;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::mpsc;

use crate::os::{Sink, Sinks, tty};
use crate::question::{Asker, Request, WAITING_REQUESTS};
use crate::text::safe;
use crate::{Exit, Output};

/// The way to the user or the calling script. Clones are handles to the same one.
#[derive(Clone)]
pub struct Terminal {
    pub(crate) output: Output,
    pub(crate) sinks: Sinks,
    pub(crate) answers_are_json: bool,
    pub(crate) is_quiet: bool,
    is_plain: bool,
    is_redirected: bool,
    mailbox: Arc<Mailbox>,
}

/// Requests from other tasks. The loop that owns the screen borrows the receiving end.
struct Mailbox {
    sender: mpsc::Sender<Request>,
    receiver: Mutex<Option<mpsc::Receiver<Request>>>,
    has_screen_owner: AtomicBool,
}

impl Terminal {
    /// The process's own stdin, stdout and stderr. Nothing is read, written or asked yet.
    pub fn new(output: Output) -> Self {
        let (sender, receiver) = mpsc::channel(WAITING_REQUESTS);
        let mailbox =
            Mailbox { sender, receiver: Some(receiver).into(), has_screen_owner: false.into() };
        let sinks = Sinks { out: Sink::new(io::stdout()), err: Sink::new(io::stderr()) };
        Self {
            output,
            sinks,
            answers_are_json: false,
            is_quiet: false,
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

    /// Leaves progress, the receipt and the footer out of the line mode. Warnings and errors stay.
    #[must_use]
    pub fn quiet(self, is_quiet: bool) -> Self {
        Self { is_quiet, ..self }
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
            && tty::is_readable_terminal()
            && (self.sinks.err.is_terminal() || self.sinks.out.is_terminal())
    }

    /// The way for the permission hook to ask, if anybody can be asked. Its questions are put
    /// while this terminal runs an app.
    pub fn approver(&self) -> Option<impl Approver + use<>> {
        self.can_ask().then(|| self.asker())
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
        if let Err(error) = self.try_print(&text.to_string()) {
            self.warn(format_args!("error: cannot write to stdout: {error}"));
        }
    }

    /// Like [`Self::print`], but a full disk is an error. Use it for an export, whose original the
    /// user may delete next.
    #[doc(hidden)]
    pub fn try_print(&self, text: &str) -> io::Result<()> {
        let text =
            if self.sinks.out.is_terminal() { safe::show_controls(text) } else { text.into() };
        match self.sinks.out.write_now(text.as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written,
        }
    }

    /// Reports a failure that came before any turn, and returns `exit`. If the output is JSON, it
    /// also writes the `result` line that a script expects.
    pub fn fail(&self, exit: Exit, error: impl fmt::Display) -> Exit {
        self.report_failure(exit, error, false)
    }

    /// As [`Self::fail`], for a failure that may pass, such as a server that is not up yet.
    #[doc(hidden)]
    pub fn fail_for_now(&self, exit: Exit, error: impl fmt::Display) -> Exit {
        self.report_failure(exit, error, true)
    }

    fn report_failure(&self, exit: Exit, error: impl fmt::Display, is_retryable: bool) -> Exit {
        self.warn(format_args!("error: {error}"));
        if self.output.is_json() {
            let (kind, message) =
                (if exit == Exit::Usage { "usage" } else { "startup" }, error.to_string());
            let mut result = json!({
                "type": "result", "stop": "error", "text": "", "session_id": null,
                "usage": Usage::default(),
                "error": { "kind": kind, "message": message, "retryable": is_retryable },
                "explanation": message, "rounds": 0, "pending": [], "undelivered": [],
                "receipt": agent_coder::Receipt::default(), "unapproved": [], "warnings": [],
            });
            if matches!(exit, Exit::Signal(_)) {
                (result["stop"], result["error"]) = (json!("aborted"), json!(null));
            }
            self.print(format_args!("{result}\n"));
        }
        exit
    }

    pub(crate) fn suits_live_prompt(&self) -> bool {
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

    /// Whether a loop owns the screen, and takes the requests of other tasks.
    pub(crate) fn has_screen_owner(&self) -> bool {
        self.mailbox.has_screen_owner.load(Ordering::Relaxed)
    }

    /// Hands a warning to the loop that owns the screen, and says whether that was possible.
    pub(crate) fn post_warning(&self, text: &str) -> bool {
        self.has_screen_owner() && self.mailbox.sender.try_send(Request::Warn(text.into())).is_ok()
    }

    fn write_error(&self, text: &str) {
        let _ = self
            .sinks
            .err
            .write_now(format!("{}\n", safe::show_controls(text.trim_end())).as_bytes());
    }

    /// Takes the requests of other tasks, until the result is dropped.
    pub(crate) fn take_requests(&self) -> Requests {
        self.mailbox.has_screen_owner.store(true, Ordering::Relaxed);
        Requests { receiver: self.mailbox.receiver.lock().take(), terminal: self.clone() }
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
        self.terminal.mailbox.has_screen_owner.store(false, Ordering::Relaxed);
        while let Ok(request) = receiver.try_recv() {
            if let Request::Warn(text) = request {
                self.terminal.write_error(&text);
            }
        }
        *self.terminal.mailbox.receiver.lock() = Some(receiver);
    }
}
