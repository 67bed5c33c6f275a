//! The pattern in `bash(...)`. An allow rule matches strictly, word for word. A deny rule also
//! matches the same command with its options spelled or ordered in another way.

use std::path::Path;

use super::spellings::{is_same_operand, meanings, without_version};
use crate::shell::{Word, program_name};

/// Internal markers. Each starts with NUL, which no command line can hold.
const WILDCARD: &str = "\0*";
const WORD_BREAK: &str = "\0 ";
const UNKNOWN: &str = "\0?";

#[derive(Clone, Debug)]
pub(crate) struct CommandPattern {
    /// The pattern as one text, to compare with a whole line.
    line: String,
    /// Its words without quotes, and without a last lone wildcard.
    words: Vec<String>,
    /// Whether it ends in a lone wildcard, which stands for any further words, or none.
    allows_more_words: bool,
}

/// How well a command fits a deny rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    No,
    /// It depends on words that are known only when the command runs.
    Maybe,
    Yes,
}

impl CommandPattern {
    pub(crate) fn new(pattern: &str, home: Option<&Path>) -> Self {
        // `npm test:*` is how other agents spell `npm test *`.
        let pattern = pattern.strip_suffix(":*").map_or(pattern.into(), |head| format!("{head} *"));
        let pieces: Vec<_> = pattern.split("\\*").map(|text| text.replace('*', WILDCARD)).collect();
        let line = pieces.join("*");
        let mut words = split_words(&line);
        let allows_more_words = words.pop_if(|word| word == WILDCARD).is_some();
        for word in words.iter_mut().filter(|word| *word == "~" || word.starts_with("~/")) {
            if let Some(home) = home.and_then(Path::to_str) {
                word.replace_range(..1, home);
            }
        }
        Self { line, words, allows_more_words }
    }

    /// Whether the pattern is this very line, with no wildcard.
    pub(crate) fn equals_line(&self, line: &str) -> bool {
        !self.line.contains(WILDCARD) && self.line == line.trim_ascii()
    }

    /// Whether the line as a whole fits, as it may for `curl * | sh`.
    pub(crate) fn matches_line(&self, line: &str) -> bool {
        wildcard_match(&self.line, line.trim_ascii())
    }

    /// Whether the words are the pattern's. Only a wildcard stands for an unknown word.
    pub(crate) fn allows(&self, command: &[Word]) -> bool {
        let texts: Vec<_> = command.iter().map(|word| word.known().unwrap_or(UNKNOWN)).collect();
        let (pattern, text) = (self.words.join(WORD_BREAK), texts.join(WORD_BREAK));
        let with_more = || wildcard_match(&format!("{pattern}{WORD_BREAK}{WILDCARD}"), &text);
        wildcard_match(&pattern, &text)
            || self.allows_more_words && (self.words.is_empty() || with_more())
    }

    pub(crate) fn denies(&self, command: &[Word]) -> Match {
        let Some((program, arguments)) = command.split_first() else { return Match::No };
        let Some((wanted_program, wanted)) = self.words.split_first() else { return Match::Yes };
        let Some(program) = program.known() else { return Match::Maybe };
        let (name, wanted_name) = (program_name(program), program_name(wanted_program));
        if !wildcard_match(wanted_name, name) && wanted_name != without_version(name) {
            return if self.allows(command) { Match::Yes } else { Match::No };
        }
        let renamed = [&[Word::new(wanted_program.replace(WILDCARD, ""))], arguments].concat();
        if self.allows(command) || self.allows(&renamed) {
            return Match::Yes;
        }
        let (options, operands): (Vec<_>, Vec<_>) =
            wanted.iter().map(String::as_str).partition(|word| is_option(word));
        let command = match (name, operands.first()) {
            ("git", Some(subcommand)) => format!("git-{subcommand}"),
            _ => name.to_owned(),
        };
        let options = options.iter().map(|option| has_option(&command, arguments, option));
        options.fold(self.has_operands(name, arguments, &operands), Match::min)
    }

    /// The operands must come in order. A word after an option may be its value, as `src` is in
    /// `git -C src push`, and so may be passed over.
    fn has_operands(&self, program: &str, arguments: &[Word], mut wanted: &[&str]) -> Match {
        let mut may_be_value = false;
        for argument in arguments {
            let next = wanted.split_first();
            match (argument.known(), next) {
                (_, None) if self.allows_more_words => break,
                (Some(text), _) if is_option(text) => {
                    may_be_value = !text.contains('=');
                    continue;
                }
                (Some(text), Some((next, rest)))
                    if wildcard_match(next, text) || is_same_operand(program, next, text) =>
                {
                    wanted = rest
                }
                (Some(_), Some(_)) if may_be_value => {}
                (Some(_), _) => return Match::No,
                (None, _) => return Match::Maybe,
            }
            may_be_value = false;
        }
        if wanted.is_empty() { Match::Yes } else { Match::No }
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with(['-', '+'])
}

/// `-rf` is also found in `-fR` and `--recursive -f`, and `--force` in `--force=x`.
fn has_option(command: &str, arguments: &[Word], option: &str) -> Match {
    let known = || arguments.iter().filter_map(Word::known);
    let given: Vec<_> =
        known().filter(|it| is_option(it)).flat_map(|it| meanings(command, it)).collect();
    // A rule that gives an option's value names only that value.
    let is_meant =
        !option.contains('=') && meanings(command, option).iter().all(|it| given.contains(it));
    let is_named =
        known().any(|word| wildcard_match(option, word.split('=').next().unwrap_or(word)));
    if is_named || is_meant {
        Match::Yes
    } else if known().count() < arguments.len() {
        Match::Maybe
    } else {
        Match::No
    }
}

/// Splits at spaces outside quotes, and drops the quotes.
fn split_words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut open_quote = None;
    for c in line.chars() {
        match (c, open_quote) {
            (' ' | '\t', None) => words.extend(word.take()),
            ('\'' | '"', None) => {
                open_quote = Some(c);
                word.get_or_insert_default();
            }
            _ if open_quote == Some(c) => open_quote = None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

/// Whether `text` is `pattern` with any text in place of each wildcard.
fn wildcard_match(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once(WILDCARD) else { return pattern == text };
    let (middle, last) = tail.rsplit_once(WILDCARD).unwrap_or(("", tail));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(last));
    let find_each = |text| {
        middle.split(WILDCARD).try_fold(text, |text: &str, piece| Some(text.split_once(piece)?.1))
    };
    between.and_then(find_each).is_some()
}
