//! A rough search of text that could not be understood, for whatever a rule might forbid.
//!
//! It takes any word for the start of a command, or for a path. That finds too much, which is
//! safe: nothing is ever allowed because of what is found here.

use std::collections::HashSet;

use super::analysis::Analysis;
use super::{Access, Part, Word};

/// How many words of a guessed command are compared with deny rules.
const MAX_GUESSED_WORDS: usize = 16;

const COMMAND_BREAKS: [char; 7] = [';', '&', '|', '\n', '(', ')', '`'];

impl Analysis<'_> {
    pub(super) fn guess_commands(&mut self, text: &str) {
        for command in unquoted(text).split(COMMAND_BREAKS) {
            let words: Vec<_> = words_of(command).map(Word::new).collect();
            for start in 0..words.len() {
                let end = words.len().min(start + MAX_GUESSED_WORDS);
                self.push(Part::MayRun(words[start..end].to_vec()));
            }
        }
    }

    pub(super) fn guess_paths(&mut self, text: &str) {
        let text = unquoted(text).replace(COMMAND_BREAKS, " ");
        let mut seen = HashSet::new();
        for word in words_of(&text).filter(|word| seen.insert(*word)) {
            // Of `$DIR/.env`, the known end is tried in the working folder.
            let known =
                word.rsplit_once('$').map_or(Some(word), |(_, end)| Some(end.split_once('/')?.1));
            if let Some(path) = known {
                self.push_access(&Access::Mention, path);
            }
        }
    }
}

fn unquoted(text: &str) -> String {
    text.replace("\\\n", "").replace(['\'', '"', '\\'], "")
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    let is_break = |c: char| c.is_whitespace() || "=<>{},".contains(c);
    text.split(is_break).filter(|word| !word.is_empty())
}
