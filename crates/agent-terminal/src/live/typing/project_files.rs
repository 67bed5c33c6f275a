//! The project's files, for matching an `@path` by any of its letters.

use std::path::Path;
use std::time::{Duration, Instant};

use ignore::WalkBuilder;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};

const MAX_FILES: usize = 50_000;
/// The listing holds up the key that needs it.
const LISTING_TIME: Duration = Duration::from_millis(200);
const MAX_MATCHES: usize = 50;

/// Paths from the working folder. A folder's ends in a slash.
pub(super) struct ProjectFiles(Vec<String>);

impl ProjectFiles {
    /// Lists what is neither hidden nor ignored by git.
    pub(super) fn list(folder: &Path) -> Self {
        let deadline = Instant::now() + LISTING_TIME;
        let entries = WalkBuilder::new(folder).require_git(false).build().flatten().skip(1);
        let paths =
            entries.take(MAX_FILES).take_while(|_| Instant::now() < deadline).filter_map(|entry| {
                let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
                Some(format!("{}{slash}", entry.path().strip_prefix(folder).ok()?.to_str()?))
            });
        Self(paths.collect())
    }

    /// The paths that hold the letters of `typed` in order, the best first.
    pub(super) fn matching(&self, typed: &str) -> Vec<String> {
        let pattern =
            Pattern::new(typed, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut found =
            pattern.match_list(&self.0, &mut Matcher::new(Config::DEFAULT.match_paths()));
        found.sort_by_key(|&(path, score)| (std::cmp::Reverse(score), path.len(), path));
        found.into_iter().take(MAX_MATCHES).map(|(path, _)| path.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_match_across_folders_and_the_closest_comes_first() {
        let paths = ["docs/manual/index.md", "src/live/menu.rs", "src/main.rs", "Cargo.toml"];
        let files = ProjectFiles(paths.map(String::from).into());
        assert_eq!(files.matching("lvmenu"), ["src/live/menu.rs"]);
        assert_eq!(files.matching("MAIN"), ["src/main.rs", "docs/manual/index.md"]);
    }
}
