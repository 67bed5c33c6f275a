//! The conversation as lines: those that are final, and a preview of those that are not yet.

use std::sync::Arc;
use std::time::Duration;

use agent_loop::{
    CallFacts, CallId, CallKind, Event, Message, PreparedCall, Role, ToolCall, ToolResult,
};
use serde_json::Value;

use super::calls::{self, RunningCall};
use super::markdown::Markdown;
use super::screen::Size;
use crate::text::{Line, Style, describe, safe};

/// How many lines of a sent message are repeated on the screen.
const ECHOED_LINES: usize = 20;
/// How much of each of them.
const ECHOED_LINE_CHARS: usize = 2000;
/// How many of an answer's last lines are shown when a session is resumed.
const RESUMED_ANSWER_LINES: usize = 20;

/// A blank line separates two sections of different kinds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    User,
    Reasoning,
    Answer,
    Calls,
    Notes,
}

pub(super) struct Transcript {
    pub(super) width: usize,
    /// Final lines that have not been printed yet.
    pub(super) finished: Vec<Line>,
    section: Option<Section>,
    /// The answer or the reasoning that is streaming.
    stream: Option<(Section, Markdown)>,
    has_streamed: bool,
    /// An answer is then shown whole, as data. Markdown would change it.
    answers_are_json: bool,
    running: Vec<RunningCall>,
    /// The last call whose change was shown for approval, and need not be shown again.
    previewed: Option<CallId>,
}

impl Transcript {
    pub(super) fn new(width: usize, answers_are_json: bool) -> Self {
        Self {
            width,
            finished: Vec::new(),
            section: None,
            stream: None,
            has_streamed: false,
            answers_are_json,
            running: Vec::new(),
            previewed: None,
        }
    }

    pub(super) fn show(&mut self, event: &Event) {
        match event {
            Event::RoundStarted { .. } => self.has_streamed = false,
            Event::TextDelta { .. } | Event::Message { .. } if self.answers_are_json => {}
            Event::TextDelta { text, .. } => {
                self.has_streamed = true;
                self.stream(Section::Answer, text);
            }
            Event::ReasoningDelta { text, .. } => self.stream(Section::Reasoning, text),
            Event::Message { message, .. } if message.role() == Role::Assistant => {
                if !self.has_streamed {
                    self.stream(Section::Answer, &message.text());
                }
                self.end_stream();
            }
            Event::Retry { attempt, wait_ms, reason, .. } => {
                self.end_stream();
                let restart = if self.has_streamed { " (the answer starts again)" } else { "" };
                let retry = describe::retry(*attempt, Duration::from_millis(*wait_ms), reason);
                self.has_streamed = false;
                self.note(&format!("{retry}{restart}"), Style::MAGENTA);
            }
            Event::ToolStarted { call, facts, .. } => self.add_running(call, facts.clone()),
            Event::ToolProgress { call_id, text, .. } => self.call_printed(call_id, text),
            Event::ToolFinished { call, facts, result, elapsed_ms, .. } => {
                self.running.retain(|running| running.id != call.id);
                let mut lines = vec![calls::summary(
                    call,
                    facts,
                    result,
                    Duration::from_millis(*elapsed_ms),
                    self.width,
                )];
                let was_shown =
                    self.previewed.as_ref() == Some(&call.id) && facts.kind == CallKind::Edit;
                if !was_shown || result.is_error() {
                    lines.extend(calls::details(facts, result, self.width));
                }
                self.add(Section::Calls, lines);
            }
            Event::Rebased { reason, .. } => {
                self.note(&format!("history changed: {reason}"), Style::DIM)
            }
            Event::Notice { text, .. } => self.note(text, Style::MAGENTA),
            Event::Result(outcome) => {
                self.end_stream();
                self.running.clear();
                if self.answers_are_json
                    && let Ok(answer) = outcome.answer::<Value>()
                {
                    let json = format!("{answer:#}");
                    let line = |line| Line::new(&safe::json(line), Style::PLAIN);
                    self.add(Section::Answer, json.lines().map(line).collect());
                }
            }
            _ => {}
        }
    }

    /// What the user sent.
    pub(super) fn echo(&mut self, typed: &str) {
        let mut lines = Vec::new();
        for (at, text) in typed.lines().take(ECHOED_LINES).enumerate() {
            let lead = Line::new(if at == 0 { "> " } else { "  " }, Style::BOLD | Style::CYAN);
            let line = Line::new(text, Style::BOLD).cut(ECHOED_LINE_CHARS);
            lines.extend(line.wrapped_with_indent(&lead, self.width));
        }
        lines.extend(calls::more(typed.lines().count().saturating_sub(ECHOED_LINES), ""));
        self.add(Section::User, lines);
    }

    /// Words of the program's own, wrapped.
    pub(super) fn note(&mut self, text: &str, style: Style) {
        let lines = text.lines().flat_map(|line| Line::new(line, style).wrapped(self.width));
        self.add(Section::Notes, lines.collect());
    }

    /// A command's report, wrapped. In a list of names and meanings, the meanings keep their column
    /// or, on a narrow screen, stand below the names.
    pub(super) fn report(&mut self, text: &str) {
        let (plain, mut lines) = (|text| Line::new(text, Style::PLAIN), Vec::new());
        for line in text.lines() {
            let meaning = line.trim_start().split_once("  ").map(|(_, rest)| rest.trim_start());
            let (name, meaning) = line.split_at(line.len() - meaning.unwrap_or(line).len());
            if plain(name).width() <= self.width / 2 {
                lines.extend(plain(meaning).wrapped_with_indent(&plain(name), self.width));
            } else {
                lines.extend(plain(name.trim_end()).wrapped(self.width));
                lines.extend(plain(meaning).wrapped_with_indent(&plain("    "), self.width));
            }
        }
        self.add(Section::Notes, lines);
    }

    /// Code or a program's output, whose lines must not be broken.
    pub(super) fn output(&mut self, text: &str) {
        self.add(Section::Notes, describe::plain_lines(text).collect());
    }

    pub(super) fn diff(&mut self, diff: &str) {
        self.add(Section::Notes, describe::diff_lines(diff, None));
    }

    pub(super) fn whole_result(&mut self, result: &ToolResult) {
        self.add(Section::Notes, describe::whole_result(result));
    }

    /// What a question is about. `call` is the call that it would allow, if any.
    pub(super) fn preview_for(&mut self, call: Option<CallId>, lines: Vec<Line>) {
        self.end_stream();
        self.previewed = call;
        if !lines.is_empty() {
            self.section = self.section.and(Some(Section::Notes));
            self.add(Section::Calls, lines);
        }
    }

    /// The last exchanges of a conversation that is taken up again.
    pub(super) fn show_recent(&mut self, messages: &[Message]) {
        for (typed, answer) in describe::recent_exchanges(messages) {
            self.echo(&typed);
            let mut markdown = Markdown::default();
            let mut lines = markdown.push(&answer, self.width);
            lines.extend(markdown.finish(self.width));
            if lines.len() > RESUMED_ANSWER_LINES {
                lines.splice(..lines.len() - RESUMED_ANSWER_LINES, [Line::new("…", Style::DIM)]);
            }
            self.add(Section::Answer, lines);
        }
    }

    /// The user's own command has begun. It belongs to no turn, so no event tells of it.
    pub(super) fn call_started(&mut self, call: &PreparedCall) {
        self.add_running(call.call(), call.facts().clone());
    }

    fn add_running(&mut self, call: &ToolCall, facts: Arc<CallFacts>) {
        self.end_stream();
        self.running.push(RunningCall::new(call, facts));
    }

    pub(super) fn call_printed(&mut self, id: &CallId, text: &str) {
        self.running.iter_mut().filter(|call| call.id == *id).for_each(|call| call.print(text));
    }

    /// The user's own command has ended. They asked for its output, so they get all of it.
    pub(super) fn user_command_finished(&mut self, result: Option<&ToolResult>) {
        self.running.clear();
        self.output(&result.map(ToolResult::text).unwrap_or_default());
    }

    /// The tool's name and the kind of a call that is running, if one is.
    pub(super) fn running_tool(&self) -> Option<(&str, CallKind)> {
        self.running.first().map(|call| (call.name.as_str(), call.facts.kind))
    }

    /// The rows that may still change. They end with a blank one, unless the screen is empty.
    pub(super) fn live_rows(&self, size: Size) -> Vec<Line> {
        let (section, lines) = match &self.stream {
            Some((section, markdown)) => (*section, markdown.preview(size.width, size.height)),
            None => {
                (Section::Calls, self.running.iter().flat_map(|it| it.rows(size.width)).collect())
            }
        };
        let mut rows = Vec::new();
        if !lines.is_empty() && self.needs_gap(section) {
            rows.push(Line::default());
        }
        for line in &lines[lines.len().saturating_sub(size.height)..] {
            rows.extend(section.apply_style(line.clone()).rows(size.width));
        }
        if self.section.is_some() || !rows.is_empty() {
            rows.push(Line::default());
        }
        rows
    }

    fn stream(&mut self, section: Section, text: &str) {
        if self.stream.as_ref().is_some_and(|(open, _)| *open != section) {
            self.end_stream();
        }
        let (_, markdown) = self.stream.get_or_insert_with(|| (section, Markdown::default()));
        let lines = markdown.push(text, self.width);
        self.add(section, lines);
    }

    fn end_stream(&mut self) {
        if let Some((section, markdown)) = self.stream.take() {
            self.add(section, markdown.finish(self.width));
        }
    }

    fn add(&mut self, section: Section, lines: Vec<Line>) {
        if lines.is_empty() {
            return;
        }
        if self.needs_gap(section) {
            self.finished.push(Line::default());
        }
        self.section = Some(section);
        self.finished.extend(lines.into_iter().map(|line| section.apply_style(line)));
    }

    fn needs_gap(&self, next: Section) -> bool {
        self.section.is_some_and(|last| last != next)
    }
}

impl Section {
    fn apply_style(self, line: Line) -> Line {
        if self == Self::Reasoning { line.styled(Style::DIM | Style::ITALIC) } else { line }
    }
}
