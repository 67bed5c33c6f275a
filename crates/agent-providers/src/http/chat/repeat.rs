//! Spares most chunks a full parse: each repeats the one before, but for one string.

use crate::http::field::Field;

/// What the changing string of a chunk is.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Text,
    /// More arguments for the call at this `index`.
    Arguments(u64),
}

/// The latest chunk that said nothing but one string, with that string cut out.
#[derive(Default)]
pub(super) struct Pattern {
    before: String,
    after: String,
    slot: Option<Slot>,
}

impl Pattern {
    /// Takes the shape of `chunk`, from which `string` is borrowed.
    pub(super) fn learn(&mut self, chunk: &str, string: Field<'_>, slot: Slot) {
        let start = string.json().as_ptr().addr().wrapping_sub(chunk.as_ptr().addr());
        let parts = chunk.split_at_checked(start);
        if let Some((before, rest)) = parts
            && let Some(after) = rest.strip_prefix(string.json())
        {
            before.clone_into(&mut self.before);
            after.clone_into(&mut self.after);
            self.slot = Some(slot);
        }
    }

    pub(super) fn forget(&mut self) {
        self.slot = None;
    }

    /// The string in `chunk`, if all else is the same as in the pattern.
    pub(super) fn string_in<'a>(&self, chunk: &'a str) -> Option<(Slot, Field<'a>)> {
        let slot = self.slot?;
        let middle = chunk.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
        let string: Field<'a> = serde_json::from_str(middle).ok()?;
        string.json().starts_with('"').then_some((slot, string))
    }
}
