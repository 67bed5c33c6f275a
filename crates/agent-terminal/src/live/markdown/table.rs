//! A table, fitted to the width of the screen.

use super::inline;
use crate::text::{Line, Style};

const GAP: &str = "  ";
/// A column is not squeezed below this. If that is not enough, each row becomes a small list.
const MIN_COLUMN_WIDTH: usize = 10;

/// Whether `row` is the line of dashes below a table's head.
pub(super) fn is_rule(row: &str) -> bool {
    row.contains('-') && row.chars().all(|one| "|-: \t".contains(one))
}

/// `source` is the head, the rule, and then the body.
pub(super) fn render(source: &[String], width: usize) -> Vec<Line> {
    let [head, rule, body @ ..] = source else { return Vec::new() };
    let cells_of = |row: &str, style| -> Vec<Line> {
        split(row).iter().map(|cell| inline::render(cell, style)).collect()
    };
    let mut rows = vec![cells_of(head, Style::BOLD)];
    rows.extend(body.iter().map(|row| cells_of(row, Style::PLAIN)));
    let Some(widths) = column_widths(&rows, width) else { return as_lists(&rows, width) };

    let is_right_aligned: Vec<bool> =
        split(rule).iter().map(|cell| cell.ends_with(':') && !cell.starts_with(':')).collect();
    let dashes: Vec<String> = widths.iter().map(|&width| "─".repeat(width)).collect();
    let mut lines = lay_out(&rows[0], &widths, &is_right_aligned);
    lines.push(Line::new(&dashes.join(GAP), Style::DIM));
    lines.extend(rows[1..].iter().flat_map(|row| lay_out(row, &widths, &is_right_aligned)));
    lines
}

fn split(row: &str) -> Vec<String> {
    // A row holds no line break, so one can stand in for an escaped bar.
    let mut row = row.trim().replace("\\|", "\n");
    // Models seldom escape a bar in code. Every second piece between backticks is code.
    if row.matches('`').count().is_multiple_of(2) {
        let hide = |(at, piece): (usize, &str)| {
            if at % 2 == 1 { piece.replace('|', "\n") } else { piece.into() }
        };
        row = row.split('`').enumerate().map(hide).collect::<Vec<_>>().join("`");
    }
    let row = row.strip_prefix('|').unwrap_or(&row);
    let cells = row.strip_suffix('|').unwrap_or(row).split('|');
    cells.map(|cell| cell.trim().replace('\n', "|").replace("<br>", " ")).collect()
}

/// Narrows the widest columns first. `None` if the table cannot be made to fit.
fn column_widths(rows: &[Vec<Line>], width: usize) -> Option<Vec<usize>> {
    let count = rows.iter().map(Vec::len).max()?;
    let room = width.checked_sub(GAP.len() * (count - 1))?;
    let widest = |at: usize| rows.iter().filter_map(|row| row.get(at)).map(Line::width).max();
    let wanted: Vec<usize> = (0..count).map(|at| widest(at).unwrap_or(0).max(1)).collect();
    let capped = |cap: usize| wanted.iter().map(move |&width| width.min(cap));
    let cap = (MIN_COLUMN_WIDTH..=width).rev().find(|&cap| capped(cap).sum::<usize>() <= room)?;
    Some(capped(cap).collect())
}

fn lay_out(row: &[Line], widths: &[usize], is_right_aligned: &[bool]) -> Vec<Line> {
    let fold = |(cell, &width): (&Line, &usize)| -> Vec<Line> {
        cell.wrapped(width).iter().flat_map(|piece| piece.rows(width)).collect()
    };
    let cells: Vec<Vec<Line>> = row.iter().zip(widths).map(fold).collect();
    let line_at = |height: usize| {
        let (mut line, mut column_start) = (Line::default(), 0);
        for (at, (cell, width)) in cells.iter().zip(widths).enumerate() {
            if let Some(piece) = cell.get(height).filter(|piece| !piece.is_empty()) {
                let spare = width.saturating_sub(piece.width());
                let start =
                    column_start + if is_right_aligned.get(at) == Some(&true) { spare } else { 0 };
                let padding = " ".repeat(start.saturating_sub(line.width()));
                line = line.and(&padding, Style::PLAIN).and_line(piece);
            }
            column_start += width + GAP.len();
        }
        line
    };
    (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(line_at).collect()
}

fn as_lists(rows: &[Vec<Line>], width: usize) -> Vec<Line> {
    let [head, body @ ..] = rows else { return Vec::new() };
    // A heading that the lists would cut short, or never name, is shown whole above them.
    let columns = body.iter().map(Vec::len).max().unwrap_or(0);
    let left_out =
        head.iter().enumerate().filter(|&(at, name)| at >= columns || name.cut(width) != *name);
    let mut lines: Vec<Line> = left_out.flat_map(|(_, name)| name.wrapped(width)).collect();
    for row in body {
        for (at, cell) in row.iter().enumerate() {
            let name = head.get(at).map(|name| name.cut(width).and(": ", Style::PLAIN));
            let lead = Line::new(if at == 0 { "• " } else { "  " }, Style::DIM);
            lines.extend(name.unwrap_or_default().and_line(cell).wrapped_with_indent(&lead, width));
        }
    }
    lines
}
