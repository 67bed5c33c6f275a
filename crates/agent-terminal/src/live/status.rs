//! The two status lines: what the turn is waiting for, and the settings and totals.

use std::time::{Duration, Instant};

use agent_loop::{CallKind, Event, Usage};

use crate::App;
use crate::text::{Line, Style, describe};

/// How often the spinner and the clocks move.
pub(super) const TICK: Duration = Duration::from_millis(100);
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SEPARATOR: &str = " · ";

#[derive(Default)]
pub(super) struct Status {
    activity: Activity,
    earlier_turns: Usage,
    this_turn: Usage,
    /// How full the context window is. It is cached, since working it out walks the whole history.
    window: Option<String>,
}

#[derive(Default)]
enum Activity {
    #[default]
    Model,
    Thinking,
    Writing,
    Retry(Instant),
    Hook(String),
}

impl Status {
    pub(super) fn follow(&mut self, event: &Event) {
        self.activity = match event {
            Event::TextDelta { .. } => Activity::Writing,
            Event::ReasoningDelta { .. } => Activity::Thinking,
            Event::Waiting { what, .. } => Activity::Hook(what.clone()),
            Event::Retry { wait_ms, .. } => {
                Activity::Retry(Instant::now() + Duration::from_millis(*wait_ms))
            }
            Event::Notice { .. } | Event::ToolProgress { .. } => return,
            Event::Usage { turn, .. } => return self.this_turn = *turn,
            Event::Result(outcome) => {
                self.earlier_turns += outcome.usage();
                (self.this_turn, self.window) = (Usage::default(), None);
                Activity::Model
            }
            _ => {
                self.window = None;
                Activity::Model
            }
        };
    }

    /// The history or the model may have changed outside a turn.
    pub(super) fn refresh(&mut self) {
        self.window = None;
    }

    /// What a turn is busy with, given the tool that is running, if any.
    pub(super) fn doing(&self, tool: Option<(&str, CallKind)>) -> String {
        match (tool, &self.activity) {
            (Some((_, CallKind::Job)), _) => "waiting for a job".into(),
            (Some((tool, _)), _) => format!("running {tool}"),
            (_, Activity::Thinking) => "thinking".into(),
            (_, Activity::Writing) => "writing".into(),
            (_, Activity::Hook(what)) => format!("waiting for {what}"),
            (_, Activity::Retry(at)) if *at > Instant::now() => {
                format!("retry in {}", describe::seconds(*at - Instant::now()))
            }
            _ => "waiting for the model".into(),
        }
    }

    pub(super) fn settings_rows(&mut self, app: &App, width: usize) -> Vec<Line> {
        let mut total = self.earlier_turns;
        total += self.this_turn;
        let jobs = app.coder.running_jobs();
        let parts = [
            Some(app.session().provider().model().id.name.clone()),
            app.has_mode.then(|| format!("{} mode", app.coder.mode())),
            Some(self.window.get_or_insert_with(|| window_share(app)).clone()),
            (total.total() > 0).then(|| format!("{} tokens", describe::count(total.total()))),
            describe::cost(total),
            (jobs > 0).then(|| format!("{jobs} {}", if jobs == 1 { "job" } else { "jobs" })),
        ];
        pack(parts.into_iter().flatten(), width)
    }
}

fn window_share(app: &App) -> String {
    let used = app.session().window_use();
    match used.window() {
        Some(window) => format!("window {}%", used.tokens().saturating_mul(100) / window.max(1)),
        None => format!("window {} used", describe::count(used.tokens())),
    }
}

/// A spinner, what is going on and for how long, and the `hints` that fit.
pub(super) fn activity_row(doing: &str, elapsed: Duration, hints: &[&str], width: usize) -> Line {
    let spinner = SPINNER[(elapsed.as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
    let time = Line::new(&format!("{SEPARATOR}{}", describe::seconds(elapsed)), Style::DIM);
    let doing = Line::new(spinner, Style::CYAN).and(" ", Style::PLAIN).and(doing, Style::PLAIN);
    let mut row = doing.cut(width.saturating_sub(time.width())).and_line(&time);
    for hint in hints {
        let longer = row.clone().and(SEPARATOR, Style::DIM).and(hint, Style::DIM);
        if longer.width() <= width {
            row = longer;
        }
    }
    row
}

/// As many parts to a row as fit.
pub(super) fn pack(parts: impl IntoIterator<Item = impl AsRef<str>>, width: usize) -> Vec<Line> {
    let mut rows: Vec<Line> = Vec::new();
    for part in parts {
        let part = Line::new(part.as_ref(), Style::DIM);
        let longer = rows.last().map(|row| row.clone().and(SEPARATOR, Style::DIM).and_line(&part));
        match (rows.last_mut(), longer) {
            (Some(row), Some(longer)) if longer.width() <= width => *row = longer,
            _ => rows.push(part),
        }
    }
    rows
}
