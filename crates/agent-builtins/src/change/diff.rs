//! The difference between two states of a file, as a unified diff.

use std::borrow::Cow;
use std::time::Duration;

use similar::TextDiff;

use crate::text::Format;

/// After this long the diff is still right, but no longer the shortest.
const TIME_LIMIT: Duration = Duration::from_secs(1);

/// The diff from `before`, which is `None` for a new file, to `after`.
pub(super) fn unified(name: &str, before: Option<&[u8]>, after: &[u8]) -> String {
    let old_name = if before.is_some() { format!("a/{name}") } else { "/dev/null".into() };
    let (old, new) = (shown(before.unwrap_or_default()), shown(after));
    let diff = TextDiff::configure().timeout(TIME_LIMIT).diff_lines(&*old, &*new);
    diff.unified_diff().header(&old_name, &format!("b/{name}")).to_string()
}

fn shown(bytes: &[u8]) -> Cow<'_, str> {
    match Format::detect(bytes) {
        format if format.is_binary => format!("[{} bytes of binary data]\n", bytes.len()).into(),
        format => format.original_of(bytes),
    }
}
