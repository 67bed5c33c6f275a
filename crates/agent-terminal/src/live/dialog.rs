//! A question on the screen, in place of the draft.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::screen::{Frame, Size};
use super::status::pack;
use super::typing::{Field, Key, list_rows, wrapping_step};
use crate::question::{Answer, Kind, Question};
use crate::text::{Line, Style};

/// An approval can appear in mid-sentence, so it takes no key until typing has paused this long.
/// Until then keys go to the draft, for which they were meant.
const TYPING_PAUSE: Duration = Duration::from_millis(800);
const SHOWN_CHOICES: usize = 10;

pub(super) struct Dialog {
    question: Question,
    pub(super) reply: oneshot::Sender<Answer>,
    field: Field,
    opens_at: Instant,
    /// A position among the choices that match what is typed.
    selected: usize,
    /// How many rows the preview takes, to warn if its start has scrolled away.
    preview_rows: usize,
    was_misanswered: bool,
    was_postponed: bool,
    /// The user is writing a draft, which keeps the keys however long they pause, until Tab.
    pub(super) draft_has_keys: bool,
}

/// What a key led to.
pub(super) enum Pressed {
    Nothing,
    Answered(Answer),
    /// The line is no answer, so it may have been meant for the draft.
    NoAnswer(String),
}

impl Dialog {
    pub(super) fn new(
        question: Question,
        reply: oneshot::Sender<Answer>,
        preview_rows: usize,
    ) -> Self {
        let is_approval = matches!(question.kind, Kind::Approval { .. });
        let opens_at = Instant::now() + if is_approval { TYPING_PAUSE } else { Duration::ZERO };
        let field = Field::default();
        Self {
            question,
            reply,
            field,
            opens_at,
            selected: 0,
            preview_rows,
            was_misanswered: false,
            was_postponed: false,
            draft_has_keys: false,
        }
    }

    pub(super) fn is_approval(&self) -> bool {
        matches!(self.question.kind, Kind::Approval { .. })
    }

    /// The rules that "always" would save.
    pub(super) fn always(&self) -> Option<&str> {
        match &self.question.kind {
            Kind::Approval { always, .. } => always.as_deref(),
            _ => None,
        }
    }

    pub(super) fn takes_keys(&self) -> bool {
        !self.draft_has_keys && self.opens_at().is_none()
    }

    /// When it begins to take keys, if it does not yet.
    pub(super) fn opens_at(&self) -> Option<Instant> {
        Some(self.opens_at).filter(|&at| at > Instant::now())
    }

    /// Starts the wait for a pause again, since the user is still typing their draft.
    pub(super) fn postpone(&mut self) {
        self.opens_at = Instant::now() + TYPING_PAUSE;
        self.was_postponed = true;
    }

    pub(super) fn press(&mut self, key: &Key) -> Pressed {
        let matching = self.matching();
        match (key, &self.question.kind) {
            (Key::Enter, Kind::Choice(_)) => {
                let chosen = matching.get(self.selected).map(|(at, _)| Answer::Choice(*at));
                return chosen.map_or(Pressed::Nothing, Pressed::Answered);
            }
            (Key::Enter, _) => {
                let line = self.field.replace(String::new());
                self.was_misanswered = true;
                return self
                    .question
                    .read(&line)
                    .map_or(Pressed::NoAnswer(line), Pressed::Answered);
            }
            (Key::Up, _) => self.selected = wrapping_step(self.selected, -1, matching.len()),
            (Key::Down | Key::Tab, _) => {
                self.selected = wrapping_step(self.selected, 1, matching.len())
            }
            _ => {
                self.field.press(key);
                self.selected = 0;
            }
        }
        Pressed::Nothing
    }

    /// The choices that hold what is typed, with their positions.
    fn matching(&self) -> Vec<(usize, &String)> {
        let Kind::Choice(choices) = &self.question.kind else { return Vec::new() };
        let typed = self.field.text().to_lowercase();
        choices.iter().enumerate().filter(|(_, it)| it.to_lowercase().contains(&typed)).collect()
    }

    /// The question and its options.
    pub(super) fn rows(&self, size: Size) -> Vec<Line> {
        let mut rows =
            Line::new(&self.question.title, Style::BOLD | Style::MAGENTA).wrapped(size.width);
        if let Kind::Choice(_) = self.question.kind {
            let labels = self.matching().into_iter().map(|(_, it)| Line::new(it, Style::PLAIN));
            rows.extend(list_rows(
                labels,
                self.selected,
                SHOWN_CHOICES.min(size.height / 2).max(1),
            ));
            rows.extend(self.keys_hint(size));
            return rows;
        }
        let style = if self.takes_keys() { Style::PLAIN } else { Style::DIM };
        for (key, meaning) in self.question.options() {
            let lead = Line::new(&format!(" {key} "), style | Style::BOLD);
            rows.extend(Line::new(&meaning, style).wrapped_with_indent(&lead, size.width));
        }
        // A rule that is wider than the screen must still be read in full.
        let mut rows: Vec<Line> = rows.iter().flat_map(|row| row.rows(size.width)).collect();
        if self.preview_rows > 0 && self.preview_rows + rows.len() + 3 > size.height {
            rows.extend(Line::new("Scroll up to see all of it.", Style::RED).wrapped(size.width));
        }
        rows.extend(self.keys_hint(size));
        rows
    }

    fn keys_hint(&self, size: Size) -> Vec<Line> {
        let hint = match self.opens_at() {
            None if self.draft_has_keys => "Keys go to your draft. Tab answers.",
            Some(_) if self.was_postponed => "Keys go to your draft. Pause to answer.",
            _ => return Vec::new(),
        };
        Line::new(hint, Style::MAGENTA).wrapped(size.width)
    }

    /// The line on which the answer is typed, and a hint.
    pub(super) fn field_frame(&mut self, size: Size) -> Frame {
        let (prompt, hints): (String, &[&str]) = match self.question.kind {
            Kind::Choice(_) => ("filter: ".into(), &["↑↓ move", "Enter picks", "Esc cancels"]),
            Kind::Secret if !self.field.text().is_empty() => {
                let count = self.field.text().chars().count();
                (format!("[hidden: {count} characters] "), &["Enter answers", "Esc cancels"])
            }
            _ => (format!("[{}] ", self.question.hint()), &["Enter answers", "Esc stops"]),
        };
        let is_secret = matches!(self.question.kind, Kind::Secret);
        let shown = if is_secret { &mut Field::default() } else { &mut self.field };
        let mut frame = shown.frame(&Line::new(&prompt, Style::BOLD), size.width, 3);
        frame.rows.extend(match self.was_misanswered {
            true => {
                Line::new("Type one of these letters, then Enter.", Style::RED).wrapped(size.width)
            }
            false => pack(hints, size.width),
        });
        frame
    }
}
