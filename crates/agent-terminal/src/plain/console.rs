//! A printer and a keyboard: shows runs and puts questions, a line at a time.

use std::pin::pin;

use agent_loop::{Event, Run, StopReason};
use futures_util::FutureExt;
use tokio::task::yield_now;

use super::printer::Printer;
use crate::input::{StdinError, StdinLines};
use crate::os::tty;
use crate::question::{Answer, Kind, Question, Request};
use crate::terminal::{Requests, Terminal};

pub(crate) struct Console {
    pub(super) printer: Printer,
    keyboard: StdinLines,
    requests: Requests,
}

/// A run that is being shown.
pub(super) struct Watched {
    run: Run,
    pub(super) stop: Option<StopReason>,
}

impl From<Run> for Watched {
    fn from(run: Run) -> Self {
        Self { run, stop: None }
    }
}

impl Console {
    pub(crate) fn new(terminal: &Terminal) -> Self {
        let printer = Printer::new(terminal);
        Self { printer, keyboard: StdinLines::default(), requests: terminal.take_requests() }
    }

    /// Shows a run to its end, and calls `abort` if stdout closes. This is cancel-safe, but for a
    /// question that is being put, which is then answered with no.
    pub(super) async fn show(&mut self, watched: &mut Watched, abort: impl Fn()) {
        while watched.stop.is_none() {
            let outbox = &mut self.printer.outbox;
            if outbox.is_full() {
                outbox.flush().await;
            }
            if outbox.stdout_failure().is_some() {
                abort();
            }
            tokio::select! {
                biased;
                Some(event) = watched.run.next() => self.print(event, watched),
                // The run gets one more chance to send, so that a burst of deltas is one write.
                () = async { yield_now().await; outbox.flush().await }, if !outbox.is_empty() => {}
                Some(request) = self.requests.next(), if outbox.is_empty() => {
                    self.serve(request).await;
                }
            }
        }
        self.printer.outbox.flush().await;
    }

    /// Prints `first`, and the events that are ready behind it.
    fn print(&mut self, first: Event, watched: &mut Watched) {
        let mut next = Some(first);
        while let Some(event) = next {
            self.printer.print(&event);
            if let Event::Result(outcome) = &event {
                watched.stop = Some(outcome.stop());
            }
            if self.printer.outbox.is_full() {
                return;
            }
            next = watched.run.next().now_or_never().flatten();
        }
    }

    /// Awaits `work`, and meanwhile writes what is waiting and serves requests.
    pub(super) async fn serve_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.printer.outbox.flush().await;
            tokio::select! {
                done = &mut work => return done,
                Some(request) = self.requests.next() => self.serve(request).await,
            }
        }
    }

    /// The next line that is typed at the prompt.
    pub(super) async fn typed_line(&mut self) -> Result<Option<String>, StdinError> {
        loop {
            self.printer.prompt("> ");
            self.printer.outbox.flush().await;
            tokio::select! {
                line = self.keyboard.next() => return line,
                Some(request) = self.requests.next() => {
                    self.printer.prompt("\n");
                    self.serve(request).await;
                }
            }
        }
    }

    async fn serve(&mut self, request: Request) {
        match request {
            Request::Warn(text) => self.printer.note(&text),
            Request::Ask(_, reply) if reply.is_closed() => {}
            Request::Ask(question, mut reply) => tokio::select! {
                answer = self.ask(&question) => drop(reply.send(answer)),
                () = reply.closed() => self.printer.prompt("\n"),
            },
        }
    }

    pub(crate) async fn ask(&mut self, question: &Question) -> Answer {
        if matches!(question.kind, Kind::Approval { .. }) {
            self.printer.ring_bell();
        }
        let Ok(_no_echo) =
            matches!(question.kind, Kind::Secret).then(tty::NoEcho::enter).transpose()
        else {
            return Answer::NO;
        };
        for line in &question.preview {
            self.printer.prompt(&format!("{line}\n"));
        }
        self.printer.prompt(&format!("{}\n", question.title));
        for (key, meaning) in question.options() {
            self.printer.prompt(&format!("  {key}  {meaning}\n"));
        }
        self.printer.outbox.flush().await;
        loop {
            // What was typed before the question could be read is no answer to it.
            tty::discard_typeahead();
            self.keyboard = StdinLines::default();
            self.printer.prompt(&format!("[{}] ", question.hint()));
            self.printer.outbox.flush().await;
            let Ok(Some(line)) = self.keyboard.next().await else { return Answer::NO };
            if let Some(answer) = question.read(&line) {
                return answer;
            }
        }
    }
}
