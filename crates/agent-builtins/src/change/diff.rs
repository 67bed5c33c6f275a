//! The difference between two states of a file, as a unified diff.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use agent_protocol::{ChangeKind, FileChange};
use similar::{ChangeTag, TextDiff};

use crate::text::Format;

/// After this long the diff is still right, but no longer the shortest.
const TIME_LIMIT: Duration = Duration::from_secs(1);

/// The difference between two states of a file.
pub(super) struct Diff {
    is_new_file: bool,
    hunks: String,
    added: usize,
    removed: usize,
}

impl Diff {
    /// `before` is `None` for a new file.
    pub(super) fn between(before: Option<&[u8]>, after: &[u8]) -> Self {
        let (old, new) = (Side::of(before.unwrap_or_default()), Side::of(after));
        let diff = TextDiff::configure().timeout(TIME_LIMIT).diff_lines(&*old.text, &*new.text);
        let count = |side: &Side, tag| match side.is_binary {
            true => 0,
            false => diff.iter_all_changes().filter(|change| change.tag() == tag).count(),
        };
        Self {
            is_new_file: before.is_none(),
            hunks: diff.unified_diff().to_string(),
            added: count(&new, ChangeTag::Insert),
            removed: count(&old, ChangeTag::Delete),
        }
    }

    /// The hunks, under the two lines that name the file.
    pub(super) fn unified(&self, name: &str) -> String {
        match (self.hunks.as_str(), self.is_new_file) {
            ("", _) => String::new(),
            (hunks, true) => format!("--- /dev/null\n+++ b/{name}\n{hunks}"),
            (hunks, false) => format!("--- a/{name}\n+++ b/{name}\n{hunks}"),
        }
    }

    pub(super) fn into_change(self, path: &Path) -> FileChange {
        let kind = if self.is_new_file { ChangeKind::Created } else { ChangeKind::Modified };
        let mut change = FileChange::new(path, kind, self.hunks);
        (change.added, change.removed) = (self.added, self.removed);
        change
    }
}

/// One state of a file, as a diff shows it.
struct Side<'a> {
    text: Cow<'a, str>,
    is_binary: bool,
}

impl<'a> Side<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let format = Format::detect(bytes);
        let text = match format.is_binary {
            true => format!("[{} bytes of binary data]\n", bytes.len()).into(),
            false => format.original_of(bytes),
        };
        Self { text, is_binary: format.is_binary }
    }
}
