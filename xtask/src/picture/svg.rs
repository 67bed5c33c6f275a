//! An emulated screen as SVG.

use vt100::{Cell, Color, Screen};

const CELL_WIDTH: u16 = 9;
const CELL_HEIGHT: u16 = 19;
const MARGIN: u16 = 16;
const BASELINE: u16 = 14;
const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#dcdfe4";
const PALETTE: [&str; 8] =
    ["#5c6370", "#f07178", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#dcdfe4"];
const FONT: &str = "'DejaVu Sans Mono', Menlo, Consolas, monospace";

pub(super) fn draw(screen: &Screen) -> String {
    let columns = screen.size().1.get();
    let rows = (1..).zip(screen.contents().lines()).last().map_or(0, |(count, _)| count);
    let (width, height) = (left(columns) + MARGIN, top(rows) + MARGIN);
    let (cursor_row, cursor_column) = screen.cursor_position();
    let (x, y) = (left(cursor_column), top(cursor_row));

    let mut lines = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}""#),
        format!(r#" viewBox="0 0 {width} {height}" font-family="{FONT}" font-size="15">"#),
        format!(r#"<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>"#),
        format!(r#"<rect x="{x}" y="{y}" width="2" height="{CELL_HEIGHT}" fill="{FOREGROUND}"/>"#),
    ];
    lines.extend((0..rows).flat_map(|row| draw_row(screen, row, columns)));
    lines.join("\n") + "\n</svg>\n"
}

/// Each character is given its own position, so the grid holds in whatever font the viewer has.
fn draw_row(screen: &Screen, row: u16, columns: u16) -> Vec<String> {
    let cells = (0..columns).filter_map(|column| Some((column, screen.cell(row, column)?)));
    let inked: Vec<_> = cells.filter(|(_, cell)| !cell.contents().trim().is_empty()).collect();
    let draw_run = |run: &[(u16, &Cell)]| {
        let xs: Vec<String> = run.iter().map(|(column, _)| left(*column).to_string()).collect();
        let text: String = run.iter().map(|(_, cell)| cell.contents()).collect();
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let (xs, y, style) = (xs.join(" "), top(row) + BASELINE, style(run[0].1));
        format!(r#"<text x="{xs}" y="{y}" {style}>{text}</text>"#)
    };
    inked.chunk_by(|(_, a), (_, b)| style(a) == style(b)).map(draw_run).collect()
}

fn style(cell: &Cell) -> String {
    let fill = match cell.fgcolor() {
        Color::Idx(index) => PALETTE[usize::from(index) % PALETTE.len()],
        _ => FOREGROUND,
    };
    let attributes = [
        (cell.bold(), r#" font-weight="bold""#),
        (cell.dim(), r#" opacity="0.6""#),
        (cell.italic(), r#" font-style="italic""#),
        (cell.underline(), r#" text-decoration="underline""#),
    ];
    let set: String =
        attributes.into_iter().filter_map(|(is_set, it)| is_set.then_some(it)).collect();
    format!(r#"fill="{fill}"{set}"#)
}

fn left(column: u16) -> u16 {
    MARGIN + column * CELL_WIDTH
}

fn top(row: u16) -> u16 {
    MARGIN + row * CELL_HEIGHT
}
