//! The changes between snapshots as a unified diff.

use std::io;
use std::time::Duration;

use agent_builtins::decode_text;
use similar::TextDiff;

use super::changes::{State, Step, changes, is_same};
use super::listing::Node;
use super::restore::one_line;
use super::{Operation, git};

/// Past this, the files that remain are only counted.
const MAX_DIFF_BYTES: usize = 1024 * 1024;
/// After this long a file's diff is still right, but no longer the shortest.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(1);

pub(super) fn diff(operation: &Operation, steps: &[Step]) -> io::Result<String> {
    let mut text = String::new();
    let mut changes = changes(operation, steps)?;
    changes.retain(|path, steps| {
        steps.retain(|step| step.author.is_the_agent());
        git::repository_of(path).is_none()
    });
    let mut paths = changes.into_iter();
    while text.len() < MAX_DIFF_BYTES
        && let Some((path, steps)) = paths.next()
    {
        operation.check_cancelled()?;
        // Consecutive steps make one diff, unless somebody else changed the file between them.
        for run in steps.chunk_by(|earlier, later| is_same(earlier.to, later.from)) {
            let (from, to) = (run[0].from, run[run.len() - 1].to);
            text += &describe(operation, &one_line(&path), from, to)?;
        }
    }
    if text.len() >= MAX_DIFF_BYTES {
        text.truncate(text.floor_char_boundary(MAX_DIFF_BYTES));
        text += &format!("\n[The diff is cut here; {} more paths changed.]\n", paths.len());
    }
    Ok(text)
}

fn describe(operation: &Operation, name: &str, from: State, to: State) -> io::Result<String> {
    let mut text = match (from, to) {
        _ if is_same(from, to) => return Ok(String::new()),
        (Some(Node::LeftOut { reason, .. }), _) | (_, Some(Node::LeftOut { reason, .. })) => {
            return Ok(format!("{name} cannot be compared ({reason})\n"));
        }
        (Some(Node::File { mode: old, .. }), Some(Node::File { mode: new, .. }))
        | (Some(Node::Folder { mode: old, .. }), Some(Node::Folder { mode: new, .. }))
            if old != new =>
        {
            format!("Mode of {name} changed from {old:o} to {new:o}\n")
        }
        _ => String::new(),
    };
    let (old, new) = (content(operation, from)?, content(operation, to)?);
    if old == new {
        return Ok(text);
    }
    let label = |side, content: &Option<_>| match content {
        Some(_) => format!("{side}/{name}"),
        None => "/dev/null".into(),
    };
    text += &format!("--- {}\n+++ {}\n", label("a", &old), label("b", &new));
    let [old_text, new_text] =
        [&old, &new].map(|it| decode_text(it.as_deref().unwrap_or_default()));
    if old_text.contains('\0') || new_text.contains('\0') {
        return Ok(text + "Binary files differ\n");
    }
    if old_text == new_text && old.is_some() && new.is_some() {
        return Ok(text + "Only the encoding or the line endings differ\n");
    }
    let lines = TextDiff::configure().timeout(TIME_LIMIT).diff_lines(&old_text, &new_text);
    Ok(text + &lines.unified_diff().to_string())
}

fn content(operation: &Operation, state: State) -> io::Result<Option<Vec<u8>>> {
    Ok(match state {
        Some(Node::File { content, .. }) => Some(operation.objects.get(content)?),
        Some(Node::Link { target }) => {
            Some([b"link to ", &*operation.objects.get(target)?, b"\n"].concat())
        }
        _ => None,
    })
}
