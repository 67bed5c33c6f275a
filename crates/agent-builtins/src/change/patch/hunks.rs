//! Finds the place of each hunk in a text. Only removed and added lines become replacements, so
//! the lines around them keep their bytes even where they matched loosely.

use std::ops::Range;

use super::parse::{Hunk, Sign};
use crate::blocking::Stop;
use crate::change::matching::{explain_miss, straighten};

/// A span of the text, and what takes its place.
type Replacement = (Range<usize>, String);

/// The replacements that `hunks` make in `text`, in order. The error is for the model.
pub(super) fn locate(text: &str, hunks: &[Hunk], stop: &Stop) -> Result<Vec<Replacement>, String> {
    let lines: Vec<&str> = text.split_terminator('\n').collect();
    let mut starts = vec![0];
    starts.extend(text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some(*end)
    }));
    let (mut replacements, mut next_line) = (Vec::<Replacement>::new(), 0);
    for (hunk, number) in hunks.iter().zip(1..) {
        next_line = position(text, &lines, next_line, hunk, stop)
            .map_err(|why| format!("in hunk {number}, {why}"))?;
        for &(sign, line) in &hunk.lines {
            let start = starts[next_line];
            next_line += usize::from(sign != Sign::Added);
            let added = match sign {
                Sign::Kept => continue,
                Sign::Removed => String::new(),
                Sign::Added => format!("{line}\n"),
            };
            match replacements.last_mut().filter(|(span, _)| span.end == start) {
                Some((span, new)) => {
                    span.end = starts[next_line];
                    *new += &added;
                }
                None => replacements.push((start..starts[next_line], added)),
            }
        }
    }
    if let Some(last) = replacements.last_mut() {
        keep_missing_final_newline(text, last);
    }
    Ok(replacements)
}

/// A patch cannot say whether the last line has an ending, so that stays as it is.
fn keep_missing_final_newline(text: &str, (span, new): &mut Replacement) {
    if span.end == text.len() && !text.is_empty() && !text.ends_with('\n') && new.pop().is_some() {
        let follows_last_line = span.start == text.len();
        new.insert_str(0, if follows_last_line { "\n" } else { "" });
    }
}

/// The line at which `hunk` starts, which is not before `from`.
fn position(
    text: &str,
    lines: &[&str],
    mut from: usize,
    hunk: &Hunk,
    stop: &Stop,
) -> Result<usize, String> {
    let old = hunk.lines.iter().filter(|(sign, _)| *sign != Sign::Added);
    let old: Vec<&str> = old.map(|(_, line)| *line).collect();
    let mut anchor_line = None;
    for anchor in &hunk.anchors {
        let start = anchor_line.map_or(from, |line| line + 1);
        let is_anchor = |line: &&str| line.trim() == *anchor;
        let found = lines[start..].iter().position(is_anchor);
        match found.or_else(|| lines[start..].iter().position(|it| it.trim().starts_with(anchor))) {
            Some(distance) => anchor_line = Some(start + distance),
            // Two hunks in one function both name it.
            None if !old.is_empty() && lines[..start].iter().any(is_anchor) => {}
            None => return Err(format!("the line `{anchor}` after @@ was not found.")),
        }
    }
    if old.is_empty() {
        return Ok(anchor_line.filter(|_| !hunk.is_at_end).map_or(lines.len(), |line| line + 1));
    }
    from = anchor_line.unwrap_or(from);
    if hunk.is_at_end {
        from = from.max(lines.len().saturating_sub(old.len()));
    }
    let matches = |is_same: fn(&str, &str) -> bool| -> Vec<usize> {
        let windows = lines[from..].windows(old.len()).zip(from..);
        let windows = windows.take_while(|_| !stop.is_cancelled());
        let fitting = windows.filter(|(it, _)| it.iter().zip(&old).all(|(a, b)| is_same(a, b)));
        fitting.map(|(_, line)| line).take(2).collect()
    };
    let exact = Some(matches(|a, b| a == b)).filter(|found| !found.is_empty());
    match exact.unwrap_or_else(|| matches(is_loosely_same))[..] {
        [] => Err(explain_miss("the old text", text, &old.join("\n"), stop)),
        [first, second] if anchor_line.is_none() => Err(format!(
            "the old text is at line {} and again at line {}. Add lines around it, or name the \
             function after @@.",
            first + 1,
            second + 1
        )),
        [first, ..] => Ok(first),
    }
}

/// As in `edit`, trailing spaces and the style of quotes are forgiven.
fn is_loosely_same(a: &str, b: &str) -> bool {
    a.trim_end().chars().map(straighten).eq(b.trim_end().chars().map(straighten))
}
