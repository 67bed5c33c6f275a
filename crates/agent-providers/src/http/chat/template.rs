//! Saves parsing most chunks in full: they differ from the one before in only one string.

use crate::http::field::Field;

/// What the changing string of a chunk is.
#[derive(Clone, Copy)]
pub(super) enum StringKind {
    Text,
    /// More arguments for the call at this `index`.
    Arguments(u64),
}

/// The JSON before and after the string, in the latest chunk whose only news was that string.
#[derive(Default)]
pub(super) struct ChunkTemplate {
    before: String,
    after: String,
    kind: Option<StringKind>,
}

impl ChunkTemplate {
    /// Makes `chunk` the template. `string` must be borrowed from it.
    pub(super) fn learn(&mut self, chunk: &str, string: Field<'_>, kind: StringKind) {
        let start = string.json().as_ptr().addr().wrapping_sub(chunk.as_ptr().addr());
        let parts = chunk.split_at_checked(start);
        if let Some((before, rest)) = parts
            && let Some(after) = rest.strip_prefix(string.json())
        {
            before.clone_into(&mut self.before);
            after.clone_into(&mut self.after);
            self.kind = Some(kind);
        }
    }

    pub(super) fn forget(&mut self) {
        self.kind = None;
    }

    /// The string in `chunk`, if all else is the same as in the template.
    pub(super) fn string_in<'a>(&self, chunk: &'a str) -> Option<(StringKind, Field<'a>)> {
        let kind = self.kind?;
        let middle = chunk.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
        let string: Field<'a> = serde_json::from_str(middle).ok()?;
        string.json().starts_with('"').then_some((kind, string))
    }
}
