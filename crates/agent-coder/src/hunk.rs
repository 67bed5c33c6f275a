//! A change as the text before and after it, for a front end that draws its own diffs.

use std::path::{Path, PathBuf};

use agent_loop::{ChangeKind, FileChange};

/// One changed stretch of a file, with a few unchanged lines around it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Hunk {
    /// The file's absolute path.
    pub path: PathBuf,
    /// The line of the changed file at which it starts, from 1.
    pub line: usize,
    /// The text before the change, or `None` if the file is new.
    pub before: Option<String>,
    /// The text after it.
    pub after: String,
}

impl Hunk {
    /// The hunks of a change that a call made. If its diff is cut, they are those before the cut,
    /// or the start of a new file.
    pub fn of_change(change: &FileChange) -> Vec<Self> {
        let diff = change.diff.as_ref().map_or("", |diff| &diff.text);
        let (mut lines, mut hunks) = (diff.split_inclusive('\n').peekable(), Vec::new());
        let is_new = change.change == ChangeKind::Created;
        while let Some((hunk, is_whole)) = next_hunk(&mut lines, &change.path, is_new) {
            hunks.extend((is_whole || is_new).then_some(hunk));
        }
        hunks
    }

    /// The hunks of a [`Subject::Diff`](crate::Subject::Diff) from the coder of `folder`. `None` if
    /// they would not tell all of it: a person must then be shown the diff itself.
    pub fn of_preview(folder: &Path, diff: &str) -> Option<Vec<Self>> {
        let (mut lines, mut hunks) = (diff.split_inclusive('\n').peekable(), Vec::new());
        while let Some(first) = lines.next() {
            let (old, new) = (first.strip_prefix("--- ")?, lines.next()?.strip_prefix("+++ ")?);
            let (old, new) = (old.strip_prefix("a/"), new.strip_prefix("b/"));
            // A hunk has one path, so it cannot show that a file is moved or deleted.
            let path =
                folder.join(new.filter(|_| old.is_none() || old == new)?.strip_suffix('\n')?);
            while let Some((hunk, is_whole)) = next_hunk(&mut lines, &path, old.is_none()) {
                hunks.push(is_whole.then_some(hunk)?);
            }
        }
        Some(hunks).filter(|hunks| !hunks.is_empty())
    }
}

type Lines<'a> = std::iter::Peekable<std::str::SplitInclusive<'a, char>>;

/// Reads a hunk if one comes next, and says whether it has all the lines that its header counts.
fn next_hunk(lines: &mut Lines, path: &Path, is_new_file: bool) -> Option<(Hunk, bool)> {
    let header = lines.next_if(|line| line.starts_with("@@ -"))?;
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let ((_, mut old_left), (line, mut new_left)) = (start_and_count(old)?, start_and_count(new)?);
    let (mut before, mut after) = (String::new(), String::new());
    while old_left + new_left > 0
        && let Some(line) = lines.next_if(|line| line.starts_with([' ', '-', '+']))
    {
        let lacks_line_break = lines.next_if(|next| next.starts_with('\\')).is_some();
        let text = if lacks_line_break { line[1..].trim_end_matches('\n') } else { &line[1..] };
        if !line.starts_with('+') {
            before += text;
            old_left = old_left.checked_sub(1)?;
        }
        if !line.starts_with('-') {
            after += text;
            new_left = new_left.checked_sub(1)?;
        }
    }
    let before = (!is_new_file).then_some(before);
    Some((Hunk { path: path.into(), line: line.max(1), before, after }, old_left + new_left == 0))
}

fn start_and_count(range: &str) -> Option<(usize, u64)> {
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    Some((start.parse().ok()?, count.parse::<u32>().ok()?.into()))
}
