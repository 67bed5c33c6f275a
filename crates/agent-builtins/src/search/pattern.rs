//! Globs as models write them.

use std::path::Path;

use agent_tools::ToolError;
use globset::{GlobBuilder, GlobSet};

use crate::spelling::fold;

/// A glob in which `*` stays within one folder and `**` crosses them. Brackets also stand for
/// themselves, as in `app/[id]/*.tsx`, and names that [look the same](crate::spelling) match alike.
#[derive(Clone)]
pub(super) struct Pattern(GlobSet);

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Self, ToolError> {
        let pattern = fold(pattern);
        let (folders, name) = pattern.split_at(pattern.rfind('/').unwrap_or(0));
        let mut readings =
            vec![pattern.clone(), literal_brackets(folders) + name, literal_brackets(&pattern)];
        readings.dedup();
        let compile = |reading: &str| {
            GlobBuilder::new(reading).literal_separator(true).empty_alternates(true).build()
        };
        let mut globs: Vec<_> = readings.iter().flat_map(|reading| compile(reading)).collect();
        if globs.is_empty() {
            globs.push(compile(&pattern)?);
        }
        Ok(Self(GlobSet::new(globs)?))
    }

    pub(super) fn is_match(&self, path: &Path) -> bool {
        match path.to_str().filter(|path| !path.is_ascii()) {
            Some(path) => self.0.is_match(fold(path)),
            None => self.0.is_match(path),
        }
    }
}

fn literal_brackets(pattern: &str) -> String {
    pattern.replace(r"\[", "[").replace('[', r"\[")
}
