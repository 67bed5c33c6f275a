//! What one settings file contributes.

use std::path::PathBuf;

use crate::Settings;

pub(crate) struct Layer {
    pub(crate) path: PathBuf,
    /// The folder from which its relative paths count.
    pub(crate) base: PathBuf,
    pub(crate) settings: Settings,
    /// Whether it is untrusted, and so has given only its restrictions.
    pub(crate) is_skipped: bool,
    pub(crate) notes: Notes,
}

/// What a file says that has no effect here, or not quite the one that was meant.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// What the user is told at every start, because it is about a guard.
    pub(crate) warnings: Vec<String>,
    /// The names of the rest, for `agent doctor`.
    pub(crate) unused: Vec<String>,
}

impl Notes {
    pub(crate) fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(text.into());
    }
}
