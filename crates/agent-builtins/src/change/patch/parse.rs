//! Reads a patch in the `*** Begin Patch` format. It knows nothing of the files themselves.

use std::iter::Peekable;

use agent_tools::cap_text;

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const END_OF_FILE: &str = "*** End of File";
const ADD: &str = "*** Add File:";
const DELETE: &str = "*** Delete File:";
const UPDATE: &str = "*** Update File:";
const MOVE: &str = "*** Move to:";
/// The most files that one patch names.
const MAX_FILES: usize = 200;

/// What a patch does to one file.
pub(super) struct Section<'a> {
    pub(super) path: &'a str,
    pub(super) action: Action<'a>,
}

pub(super) enum Action<'a> {
    Add(String),
    Delete,
    Update { hunks: Vec<Hunk<'a>>, move_to: Option<&'a str> },
}

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// The text after each `@@`: lines to pass, in order, on the way to the change.
    pub(super) anchors: Vec<&'a str>,
    pub(super) lines: Vec<(Sign, &'a str)>,
    pub(super) is_at_end: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Kept,
    Removed,
    Added,
}

/// The error is for the model.
pub(super) fn parse(patch: &str) -> Result<Vec<Section<'_>>, String> {
    let mut lines = body(patch)?.into_iter().peekable();
    let mut sections: Vec<Section> = Vec::new();
    while let Some(line) = lines.next() {
        let (path, action) = if let Some(path) = line.strip_prefix(ADD) {
            (path, Action::Add(added_text(&mut lines)?))
        } else if let Some(path) = line.strip_prefix(DELETE) {
            (path, Action::Delete)
        } else if let Some(path) = line.strip_prefix(UPDATE) {
            let move_to =
                lines.next_if(|it| it.starts_with(MOVE)).map(|it| it[MOVE.len()..].trim());
            (path, Action::Update { move_to, hunks: hunks(&mut lines)? })
        } else if line.trim().is_empty() {
            continue;
        } else {
            return Err(unexpected(line, &format!("`{ADD}`, `{UPDATE}` or `{DELETE}`")));
        };
        let path = path.trim();
        // Deleting a file and adding it again is how models rewrite one.
        if matches!(action, Action::Add(_)) {
            sections.pop_if(|last| last.path == path && matches!(last.action, Action::Delete));
        }
        sections.push(Section { path, action });
    }
    match sections.len() {
        1..=MAX_FILES => Ok(sections),
        _ => Err(format!("a patch must name 1 to {MAX_FILES} files")),
    }
}

/// The lines between the markers. Models may put a code fence or a here-document around those.
fn body(patch: &str) -> Result<Vec<&str>, String> {
    let lines: Vec<&str> = patch.lines().collect();
    let begin = lines.iter().position(|line| line.trim() == BEGIN);
    let end = lines.iter().rposition(|line| line.trim() == END);
    let body = begin.zip(end).and_then(|(begin, end)| lines.get(begin + 1..end));
    let headers = |lines: &[&str]| lines.iter().filter(|line| is_header(line)).count();
    body.filter(|body| headers(body) == headers(&lines))
        .map(<[_]>::to_vec)
        .ok_or_else(|| format!("a patch starts with the line `{BEGIN}` and ends with `{END}`"))
}

fn is_header(line: &str) -> bool {
    [ADD, DELETE, UPDATE].iter().any(|header| line.starts_with(header))
}

/// The lines up to the next file's, without the empty ones that only set the two apart.
fn section_lines<'a>(lines: &mut Peekable<impl Iterator<Item = &'a str>>) -> Vec<&'a str> {
    let mut own: Vec<_> = std::iter::from_fn(|| lines.next_if(|line| !is_header(line))).collect();
    while own.pop_if(|line| line.is_empty()).is_some() {}
    own
}

fn added_text<'a>(lines: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<String, String> {
    let text_of = |line: &str| match line.strip_prefix('+') {
        Some(text) => Ok(format!("{text}\n")),
        None if line.is_empty() => Ok("\n".to_owned()),
        None => Err(unexpected(line, "`+`")),
    };
    section_lines(lines).into_iter().map(text_of).collect()
}

fn hunks<'a>(lines: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<Vec<Hunk<'a>>, String> {
    let (mut hunks, mut hunk) = (Vec::new(), Hunk::default());
    for line in section_lines(lines) {
        match line.split_at_checked(1) {
            _ if line.starts_with("@@") => {
                if !hunk.lines.is_empty() {
                    hunks.push(std::mem::take(&mut hunk));
                }
                hunk.anchors.extend(anchor(line));
            }
            _ if line.trim_end() == END_OF_FILE => hunk.is_at_end = true,
            _ if line.is_empty() => hunk.lines.push((Sign::Kept, "")),
            Some((" ", text)) => hunk.lines.push((Sign::Kept, text)),
            Some(("-", text)) => hunk.lines.push((Sign::Removed, text)),
            Some(("+", text)) => hunk.lines.push((Sign::Added, text)),
            _ => return Err(unexpected(line, "a space, `-`, `+` or `@@`")),
        }
    }
    hunks.extend(Some(hunk).filter(|hunk| !hunk.lines.is_empty()));
    Ok(hunks)
}

/// The line numbers of a unified diff, as in `@@ -1,3 +1,4 @@`, are no anchor.
fn anchor(line: &str) -> Option<&str> {
    let text = line.trim_start_matches('@').trim();
    let is_numbered = text.starts_with('-') && text.contains("@@");
    Some(text).filter(|text| !text.is_empty() && !is_numbered)
}

fn unexpected(line: &str, starts: &str) -> String {
    format!("the line `{}` should start with {starts}", cap_text(line, 200))
}
