//! Finding the text that an edit names, or explaining why it cannot be found.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;

use agent_tools::cap_text;

use crate::blocking::Stop;

/// The most places that one edit changes.
const MAX_MATCHES: usize = 100_000;
/// The most lines that an explanation shows.
const MAX_SHOWN_LINES: usize = 20;
/// The most of each line that is shown or compared.
const MAX_SHOWN_LINE_BYTES: usize = 300;
/// The most lines that are compared by likeness, which is slow.
const MAX_COMPARED_LINES: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    One,
    All,
}

/// The spans of `text` that match `old`. If none matches exactly, trailing spaces and the style of
/// quotes are ignored. The error is for the model to read.
pub(super) fn find(
    text: &str,
    old: &str,
    wanted: Wanted,
    stop: &Stop,
) -> Result<Vec<Range<usize>>, String> {
    let mut spans = occurrences(text, old, wanted);
    if spans.is_empty() {
        spans = normalized_occurrences(text, old, wanted);
    }
    match (spans.len(), wanted) {
        (0, _) => Err(explain_miss("old_string", text, old, stop)),
        (2.., Wanted::One) => Err(explain_ambiguity(text, &spans)),
        (count, _) if count > MAX_MATCHES => {
            Err(format!("old_string matches over {MAX_MATCHES} places. Use the shell."))
        }
        _ => Ok(spans),
    }
}

fn occurrences(text: &str, old: &str, wanted: Wanted) -> Vec<Range<usize>> {
    let starts = text.match_indices(old).map(|(start, _)| start);
    let mut starts: Vec<_> = starts.take(MAX_MATCHES + 1).collect();
    // `aa` is in `aaa` twice, though only one of the two can be replaced.
    if let (&[only], Wanted::One) = (&*starts, wanted) {
        let next = text.ceil_char_boundary(only + 1);
        starts.extend(text[next..].find(old).map(|distance| next + distance));
    }
    starts.into_iter().map(|start| start..start + old.len()).collect()
}

fn normalized_occurrences(text: &str, old: &str, wanted: Wanted) -> Vec<Range<usize>> {
    let (normalized, old) = (Normalized::new(text), Normalized::new(old).text);
    if old.trim().is_empty() {
        return Vec::new();
    }
    let mut spans = occurrences(&normalized.text, &old, wanted);
    if spans.is_empty() {
        // Spaces at the end of `old` count as trailing, if the match is at the end of a line.
        spans = occurrences(&normalized.text, old.trim_end_matches(BLANKS), wanted);
        spans.retain(|span| matches!(normalized.text.as_bytes().get(span.end), None | Some(b'\n')));
    }
    let in_source = |span: Range<usize>| {
        normalized.source_offset(span.start)
            ..text.ceil_char_boundary(normalized.source_offset(span.end - 1) + 1)
    };
    spans.into_iter().map(in_source).collect()
}

const BLANKS: [char; 2] = [' ', '\t'];

/// A text with straight quotes and no trailing spaces, and a map of its offsets to the source's.
struct Normalized {
    text: String,
    /// Pairs of an offset in `text`, and the total bytes dropped before it.
    dropped: Vec<(usize, usize)>,
}

impl Normalized {
    fn new(source: &str) -> Self {
        let mut normalized =
            Self { text: String::with_capacity(source.len()), dropped: Vec::new() };
        for line in source.split_inclusive('\n') {
            let body = line.strip_suffix('\n');
            let kept = body.map_or(line, |body| body.trim_end_matches(BLANKS));
            for character in kept.chars() {
                let straight = straighten(character);
                normalized.text.push(straight);
                normalized.drop_bytes(character.len_utf8() - straight.len_utf8());
            }
            if let Some(body) = body {
                normalized.drop_bytes(body.len() - kept.len());
                normalized.text.push('\n');
            }
        }
        normalized
    }

    fn drop_bytes(&mut self, count: usize) {
        if count > 0 {
            let earlier = self.dropped.last().map_or(0, |(_, total)| *total);
            self.dropped.push((self.text.len(), earlier + count));
        }
    }

    /// Where the byte at `offset` came from.
    fn source_offset(&self, offset: usize) -> usize {
        let passed = self.dropped.partition_point(|(from, _)| *from <= offset);
        offset + self.dropped[..passed].last().map_or(0, |(_, total)| *total)
    }
}

pub(super) fn straighten(character: char) -> char {
    match character {
        '‘' | '’' | '‚' | '‛' => '\'',
        '“' | '”' | '„' | '‟' => '"',
        other => other,
    }
}

fn explain_ambiguity(text: &str, spans: &[Range<usize>]) -> String {
    let count = match spans.len() {
        count if count > MAX_MATCHES => format!("over {MAX_MATCHES}"),
        count => count.to_string(),
    };
    let mut explanation = format!(
        "old_string matches {count} places. Add lines around it to make it unique, or set \
         replace_all. The matches start at:\n"
    );
    for span in spans.iter().take(MAX_SHOWN_LINES) {
        let before = &text[..span.start];
        let index = memchr::memchr_iter(b'\n', before.as_bytes()).count();
        let from_line = &text[before.rfind('\n').map_or(0, |end| end + 1)..];
        explanation += &numbered(index, from_line.lines().next().unwrap_or_default());
    }
    if spans.len() > MAX_SHOWN_LINES {
        explanation += "[and more]";
    }
    explanation
}

/// Says what in `text` is nearest to `old`, which the model knows as `what`.
pub(super) fn explain_miss(what: &str, text: &str, old: &str, stop: &Stop) -> String {
    let Some(first) = by_equal_lines(text, old).or_else(|| by_similarity(text, old, stop)) else {
        return format!("{what} was not found, nor anything like it. Read the file again.");
    };
    let count = (old.lines().count() + 2).min(MAX_SHOWN_LINES);
    let lines = text.lines().enumerate().skip(first.saturating_sub(1)).take(count);
    let difference = indentation_difference(what, text, first, old).unwrap_or_default();
    iter::once(format!("{what} was not found.{difference} The closest lines are:\n"))
        .chain(lines.map(|(index, line)| numbered(index, line)))
        .collect()
}

/// Names the first difference, if `old` and the lines from `first` on differ only in indentation.
fn indentation_difference(what: &str, text: &str, first: usize, old: &str) -> Option<String> {
    fn indentation(line: &str) -> &str {
        &line[..line.len() - line.trim_start().len()]
    }
    let pairs = || text.lines().zip(1..).skip(first).zip(old.lines());
    if !pairs().all(|((line, _), old)| line.trim_start().starts_with(old.trim())) {
        return None;
    }
    let ((line, number), old) = pairs()
        .find(|((line, _), old)| !old.trim().is_empty() && indentation(line) != indentation(old))?;
    Some(format!(
        " It differs in indentation: line {number} starts with {}, where {what} has {}.",
        describe_blanks(indentation(line)),
        describe_blanks(indentation(old))
    ))
}

fn describe_blanks(blanks: &str) -> String {
    let count = |blank, name| match blanks.matches(blank).count() {
        0 => None,
        1 => Some(format!("1 {name}")),
        count => Some(format!("{count} {name}s")),
    };
    let counts = [count('\t', "tab"), count(' ', "space")].into_iter().flatten();
    counts.reduce(|tabs, spaces| format!("{tabs} and {spaces}")).unwrap_or("no space".into())
}

/// The index of the line where `old` most likely starts, judged by lines that are equal apart from
/// indentation.
fn by_equal_lines(text: &str, old: &str) -> Option<usize> {
    // A line such as `}` is found everywhere, and says nothing.
    let distinctive = old.lines().map(str::trim).zip(0..).filter(|(line, _)| line.len() > 3);
    let positions: HashMap<&str, usize> = distinctive.collect();
    let mut scores = HashMap::<usize, usize>::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if let Some(&position) = positions.get(line) {
            *scores.entry(index.saturating_sub(position)).or_default() += line.len();
        }
    }
    scores.into_iter().max_by(|a, b| a.1.cmp(&b.1).then(b.0.cmp(&a.0))).map(|(start, _)| start)
}

/// The same, judged by the line that is most like the longest one of `old`.
fn by_similarity(text: &str, old: &str, stop: &Stop) -> Option<usize> {
    fn start_of(line: &str) -> &str {
        &line[..line.floor_char_boundary(MAX_SHOWN_LINE_BYTES)]
    }
    let (position, longest) = old.lines().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let lines =
        text.lines().take(MAX_COMPARED_LINES).take_while(|_| !stop.is_cancelled_or_timed_out());
    let scores = lines.map(|line| strsim::sorensen_dice(start_of(line), start_of(longest)));
    let alike = scores.enumerate().filter(|(_, score)| *score > 0.0);
    let (index, _) = alike.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))?;
    Some(index.saturating_sub(position))
}

fn numbered(index: usize, line: &str) -> String {
    format!("{}\t{}\n", index + 1, cap_text(line, MAX_SHOWN_LINE_BYTES))
}
