//! The live rows, from top to bottom.

use super::Live;
use super::screen::{Frame, Size};
use super::status::activity_row;
use crate::text::{Line, Style, describe};

const SHOWN_WAITING_LINES: usize = 4;

impl Live {
    pub(super) fn frame(&mut self, size: Size) -> Frame {
        let mut frame = Frame { rows: self.transcript.live_rows(size), ..Frame::default() };
        match &mut self.dialog {
            Some(dialog) => {
                frame.rows.extend(dialog.rows(size));
                frame.append(if dialog.takes_keys() {
                    dialog.field_frame(size)
                } else {
                    self.draft.frame(size)
                });
            }
            None => {
                frame.rows.extend(self.activity(size.width));
                frame.rows.extend(self.waiting_rows());
                frame.rows.extend(self.plan_rows(size.width));
                frame.append(self.draft.frame(size));
                frame.rows.extend(self.status.settings_rows(&self.app, size.width));
            }
        }
        frame
    }

    fn activity(&self, width: usize) -> Option<Line> {
        let task_started = self.task.as_ref().map(|task| task.started);
        let elapsed = self.turn.as_ref().map(|turn| turn.started).or(task_started)?.elapsed();
        let (doing, hints): (String, &[&str]) = match &self.turn {
            _ if self.is_stopping() => ("stopping".into(), &["Ctrl+C exits"]),
            None => ("running your command".into(), &["Esc stops"]),
            Some(_) => {
                let doing = self.status.doing(self.transcript.running_tool());
                match self.draft.text() {
                    "" => (doing, &["Esc stops"]),
                    _ => (doing, &["Enter steers", "Tab queues"]),
                }
            }
        };
        Some(activity_row(&doing, elapsed, hints, width))
    }

    fn waiting_rows(&self) -> Vec<Line> {
        let shown = self.waiting.iter().take(SHOWN_WAITING_LINES);
        let mut rows: Vec<Line> = shown
            .map(|it| {
                Line::new(it.label(), Style::DIM).and(&describe::excerpt(&it.typed), Style::PLAIN)
            })
            .collect();
        if self.waiting.len() > rows.len() {
            rows.push(Line::new(
                &format!("  and {} more", self.waiting.len() - rows.len()),
                Style::DIM,
            ));
        }
        rows
    }
}
