//! Environment variables, as a value that is handed in.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A set of environment variables. Names and values need not be UTF-8.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// Holds these variables. Where a name comes twice, the later value wins.
    pub fn new(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// A variable's value as text, with U+FFFD for any bytes that are not UTF-8.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(OsStr::new(name)).map(|value| value.to_string_lossy().into_owned())
    }

    /// Today's date where the user is, as in `2026-01-31`.
    pub fn today(&self) -> String {
        // `TimeZone::system` lists the whole zone database, which takes longer than all start-up.
        let zone = match self.filled("TZ") {
            Some(name) => {
                TimeZone::posix(&name).ok().or_else(|| zone_in(name.trim_start_matches(':')))
            }
            None => zone_in("/etc/localtime"),
        };
        zone.unwrap_or(TimeZone::UTC).to_datetime(Timestamp::now()).date().to_string()
    }

    /// Like [`Self::get`], but trimmed, and a blank value counts as unset.
    pub(crate) fn filled(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub(crate) fn path(&self, name: &str) -> Option<&Path> {
        self.0.get(OsStr::new(name)).filter(|value| !value.is_empty()).map(Path::new)
    }

    pub(crate) fn without(&self, names: &[String]) -> Vec<(OsString, OsString)> {
        let kept = self.0.iter().filter(|(name, _)| !names.iter().any(|left| **name == **left));
        kept.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

/// The zone of this name, or in the file at this absolute path.
fn zone_in(name: &str) -> Option<TimeZone> {
    let path = Some(Path::new("/usr/share/zoneinfo").join(name)).filter(|path| path.is_file())?;
    TimeZone::tzif(name, &std::fs::read(path).ok()?).ok()
}

/// Leaves out the values, which may be secret.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
