//! The variables that a command sees: the caller's, adjusted for a run with nobody at the keyboard.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

const OVERRIDDEN: [(&str, &str); 13] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("CLICOLOR", "0"),
    ("CARGO_TERM_COLOR", "never"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("AWS_PAGER", ""),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Python holds back output to a pipe, and loses it if it is then killed.
    ("PYTHONUNBUFFERED", "1"),
];

/// The first three force colour. The rest would make a line do other than what was judged.
const REMOVED: [&str; 7] =
    ["FORCE_COLOR", "CLICOLOR_FORCE", "COLORTERM", "BASH_ENV", "BASHOPTS", "SHELLOPTS", "CDPATH"];

pub(super) struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub(super) fn new(
        given: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        Self(given.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// The variables to set, in order. If a name comes twice, the later value wins.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        let given = self.0.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()));
        let kept = given.filter(|(name, _)| !REMOVED.iter().any(|removed| name == removed));
        kept.chain(OVERRIDDEN.map(|(name, value)| (name.as_ref(), value.as_ref())))
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub(super) fn temporary_folder(&self) -> &Path {
        let named = self.get("TMPDIR").map(Path::new);
        named.filter(|folder| folder.is_absolute()).unwrap_or(Path::new("/tmp"))
    }
}
