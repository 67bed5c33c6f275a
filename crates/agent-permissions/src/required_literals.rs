//! Tells whether a search could print anything from a file, without running its pattern.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// A larger file is taken to match.
const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// Every match of a pattern contains at least one of these texts, in any regular expression
/// dialect.
#[derive(Clone, Debug)]
pub(crate) struct RequiredLiterals {
    texts: Vec<String>,
    ignores_case: bool,
}

impl RequiredLiterals {
    /// `None` unless each alternative of each pattern starts with plain text.
    pub(crate) fn of(patterns: &[&str], ignores_case: bool) -> Option<Self> {
        // `(?i)` changes how the later alternatives match.
        if patterns.is_empty() || patterns.iter().any(|pattern| pattern.contains("(?")) {
            return None;
        }
        let alternatives = patterns.iter().flat_map(|pattern| pattern.split(['|', '\n']));
        let texts = alternatives.map(|text| plain_start(text).map(str::to_owned));
        Some(Self { texts: texts.collect::<Option<_>>()?, ignores_case })
    }

    pub(crate) fn may_be_in(&self, path: &Path) -> bool {
        let Some(content) = small_text(path) else { return true };
        let fold = |text: &str| if self.ignores_case { text.to_lowercase() } else { text.into() };
        let content = fold(&content);
        self.texts.iter().any(|text| content.contains(&fold(text)))
    }
}

fn plain_start(alternative: &str) -> Option<&str> {
    // A basic regular expression separates alternatives with `\|`, which leaves a backslash here.
    let text = alternative.strip_suffix('\\').unwrap_or(alternative);
    let text = text.trim_start_matches('^').trim_start_matches("\\b");
    let is_plain = |c: char| c.is_alphanumeric() || " _-:=/,'\"<>#@!".contains(c);
    let mut start = text[..text.find(|c| !is_plain(c)).unwrap_or(text.len())].chars();
    // What comes next may make the last character optional.
    if start.as_str() != text {
        start.next_back();
    }
    Some(start.as_str()).filter(|start| !start.is_empty())
}

/// `None` for what a program might decode in another way, such as UTF-16.
fn small_text(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    let mut text = String::new();
    File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_string(&mut text).ok()?;
    Some(text).filter(|text| !text.contains('\0'))
}
