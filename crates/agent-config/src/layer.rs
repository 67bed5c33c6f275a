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
}
