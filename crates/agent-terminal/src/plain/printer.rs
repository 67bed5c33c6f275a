//! Events as plain output: the model's text or JSON on stdout, and all else on stderr.

use std::time::{Duration, Instant};

use agent_coder::Coder;
use agent_loop::{
    CallFacts, CallId, CallKind, Event, Outcome, Role, StopReason, ToolCall, ToolResult,
};
use serde_json::{Value, json};

use crate::os::{Outbox, Stream};
use crate::text::{describe, safe};
use crate::{LONG_TURN, Output, Terminal};

pub(super) struct Printer {
    pub(super) outbox: Outbox,
    output: Output,
    answers_are_json: bool,
    is_quiet: bool,
    stdout_is_terminal: bool,
    stderr_is_terminal: bool,
    /// The text on stdout does not end with a line break.
    is_mid_line: bool,
    /// This attempt has sent text in deltas, so its message must not be printed again.
    has_streamed: bool,
    /// The running call whose line on stderr is begun and not ended.
    open_call: Option<CallId>,
    /// The running calls whose progress is printed, each with its heading.
    reporting: Vec<(CallId, String)>,
    started: Instant,
    /// Whose turn is being printed.
    coder: Option<Coder>,
}

impl Printer {
    pub(super) fn new(terminal: &Terminal) -> Self {
        let sinks = &terminal.sinks;
        Self {
            outbox: Outbox::new(sinks.clone()),
            output: terminal.output,
            answers_are_json: terminal.answers_are_json,
            is_quiet: terminal.is_quiet,
            stdout_is_terminal: sinks.out.is_terminal(),
            stderr_is_terminal: sinks.err.is_terminal(),
            is_mid_line: false,
            has_streamed: false,
            open_call: None,
            reporting: Vec::new(),
            started: Instant::now(),
            coder: None,
        }
    }

    pub(super) fn begin_turn(&mut self, coder: &Coder) {
        self.coder = Some(coder.clone());
        self.started = Instant::now();
    }

    pub(super) fn print(&mut self, event: &Event) {
        if self.output == Output::Jsonl
            || self.output.is_json() && matches!(event, Event::Result(_))
        {
            self.json(event);
        }
        match event {
            Event::ToolStarted { .. } | Event::ToolFinished { .. } if self.is_quiet => {}
            Event::RoundStarted { .. } => self.has_streamed = false,
            Event::TextDelta { text, .. } => {
                self.has_streamed = true;
                self.streamed(text);
            }
            Event::Message { message, .. } if message.role() == Role::Assistant => {
                if !self.has_streamed {
                    self.streamed(&message.text());
                }
                self.end_text();
            }
            Event::Retry { attempt, wait_ms, reason, .. } => {
                self.end_text();
                let void = if self.has_streamed { " (the answer starts again)" } else { "" };
                let retry = describe::retry(*attempt, Duration::from_millis(*wait_ms), reason);
                self.has_streamed = false;
                self.note(&format!("{retry}{void}"));
            }
            Event::ToolStarted { call, facts, .. } => self.call_started(call, facts),
            Event::ToolProgress { call_id, text, .. } => self.call_reported(call_id, text),
            Event::ToolFinished { call, facts, result, elapsed_ms, .. } => {
                self.call_finished(call, facts, result, Duration::from_millis(*elapsed_ms));
            }
            Event::Rebased { reason, .. } => self.progress(&format!("history changed: {reason}")),
            Event::Waiting { what, .. } => self.progress(&format!("waiting for {what}")),
            Event::Notice { text, .. } => self.note(text),
            Event::Result(outcome) => self.end_turn(outcome),
            _ => {}
        }
    }

    /// Whole lines on stderr.
    pub(super) fn note(&mut self, text: &str) {
        self.end_open_line();
        self.outbox.push(Stream::Err, &safe::show_controls(text.trim_end()));
        self.outbox.push(Stream::Err, "\n");
    }

    /// A note that a quiet run leaves out.
    pub(super) fn progress(&mut self, text: &str) {
        if !self.is_quiet {
            self.note(text);
        }
    }

    /// Text for the person who types, on whichever stream is their terminal.
    pub(super) fn prompt(&mut self, text: &str) {
        self.end_open_line();
        let stream = if self.stderr_is_terminal { Stream::Err } else { Stream::Out };
        self.outbox.push(stream, &safe::show_controls(text));
    }

    /// Rings only if stderr is a terminal.
    pub(super) fn ring_bell(&mut self) {
        if self.stderr_is_terminal {
            self.outbox.push(Stream::Err, "\x07");
        }
    }

    /// Ends any open line on the screen. Piped text is left as the model wrote it.
    fn end_open_line(&mut self) {
        if self.stdout_is_terminal {
            self.end_text();
        }
        if self.open_call.take().is_some() {
            self.outbox.push(Stream::Err, "running\n");
        }
    }

    fn json(&mut self, event: &Event) {
        let line = match event {
            Event::Result(outcome) => {
                let (mut result, coder) = (json!(event), self.coder.as_ref());
                result["receipt"] = json!(coder.map(Coder::receipt).unwrap_or_default());
                result["unapproved"] = json!(coder.map(Coder::unapproved).unwrap_or_default());
                result["warnings"] = json!(coder.map(Coder::warnings).unwrap_or_default());
                if let Some(error) = outcome.error() {
                    result["error"] = agent_coder::error_as_json(error);
                }
                if self.answers_are_json {
                    result["answer"] = outcome.answer().unwrap_or(Value::Null);
                }
                Ok(result.to_string())
            }
            _ => serde_json::to_string(event),
        };
        line.into_iter().for_each(|line| self.json_line(line));
    }

    fn json_line(&mut self, line: String) {
        let line = if self.stdout_is_terminal { safe::json(&line) } else { line };
        self.outbox.push(Stream::Out, &line);
        self.outbox.push(Stream::Out, "\n");
    }

    fn streamed(&mut self, text: &str) {
        if self.output == Output::Text && !self.answers_are_json {
            self.text(text);
        }
    }

    fn text(&mut self, text: &str) {
        let text = if self.stdout_is_terminal { safe::show_controls(text) } else { text.into() };
        if !text.is_empty() {
            self.outbox.push(Stream::Out, &text);
            self.is_mid_line = !text.ends_with('\n');
        }
    }

    fn end_text(&mut self) {
        if self.is_mid_line {
            self.text("\n");
        }
    }

    /// Begins the call's line now and ends it later, so that a person sees which call is slow.
    fn call_started(&mut self, call: &ToolCall, facts: &CallFacts) {
        // Their progress is a line for each step. That of a command is all of its output.
        if matches!(facts.kind, CallKind::SubAgent | CallKind::Remote)
            && self.output != Output::Jsonl
        {
            self.reporting.push((call.id.clone(), heading(call, facts)));
        }
        let is_slow = !matches!(facts.kind, CallKind::Read | CallKind::Search | CallKind::Edit);
        if is_slow && self.stderr_is_terminal && self.output != Output::Jsonl {
            self.end_open_line();
            self.outbox.push(Stream::Err, &safe::show_controls(&heading(call, facts)));
            self.open_call = Some(call.id.clone());
        }
    }

    fn call_reported(&mut self, call_id: &CallId, text: &str) {
        if let Some((_, heading)) = self.reporting.iter().find(|(id, _)| id == call_id) {
            self.note(&format!("{heading}{text}"));
        }
    }

    fn call_finished(
        &mut self,
        call: &ToolCall,
        facts: &CallFacts,
        result: &ToolResult,
        elapsed: Duration,
    ) {
        self.reporting.retain(|(id, _)| *id != call.id);
        let is_begun = self.open_call.take_if(|id| *id == call.id).is_some();
        let heading = if is_begun { String::new() } else { heading(call, facts) };
        let command = result.details.as_ref().and_then(|details| details.command.as_ref());
        let why = describe::failure(facts, result).or_else(|| describe::failed_stage(command?));
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        let (state, time) = (describe::state(result.status), describe::call_time(elapsed));
        self.note(&format!("{heading}{state} ({time}){why}"));
    }

    fn end_turn(&mut self, outcome: &Outcome) {
        // After any other ending, the last text is a remark on the way and not an answer.
        let is_answer = matches!(
            outcome.stop(),
            StopReason::Completed | StopReason::MaxTokens | StopReason::Refusal
        );
        // A turn that had ended before it was taken up has an answer, and has streamed nothing.
        let is_unprinted =
            self.output == Output::Final || self.output == Output::Text && outcome.rounds() == 0;
        if self.answers_are_json && !self.output.is_json() {
            outcome.answer::<Value>().into_iter().for_each(|it| self.json_line(it.to_string()));
        } else if is_unprinted && is_answer {
            self.text(outcome.text());
        }
        self.end_text();
        let receipt = self.coder.take().map(|coder| coder.receipt().to_string());
        if let Some(receipt) = receipt.filter(|receipt| !receipt.is_empty()) {
            self.progress(&receipt);
        }
        if self.outbox.stdout_failure().is_none() {
            if let Some(why) = describe::ending(outcome) {
                self.note(&why);
            }
            self.progress(&format!(
                "[{}]",
                describe::footer(outcome.usage(), self.started.elapsed())
            ));
        }
        if !self.is_quiet
            && self.started.elapsed() >= LONG_TURN
            && outcome.stop() != StopReason::Aborted
        {
            self.ring_bell();
        }
    }
}

fn heading(call: &ToolCall, facts: &CallFacts) -> String {
    let heading = format!("[{}] {}", describe::excerpt(&call.name), facts.title);
    format!("{} ... ", heading.trim_end())
}
