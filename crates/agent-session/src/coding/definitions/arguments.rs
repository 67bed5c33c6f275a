//! Puts what was typed after a command in the place of `$ARGUMENTS`, `$1` and the like.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:ARGUMENTS\[([0-9]+)\]|(ARGUMENTS)|([0-9])\b|([A-Za-z_][A-Za-z0-9_]*(?:-[A-Za-z0-9_]+)*))")
        .expect("the pattern is constant, and valid")
});

pub(super) struct Arguments<'a> {
    typed: &'a str,
    words: Vec<String>,
    /// The names that the file gives to the words, in order.
    names: &'a [String],
    /// The number of the first word. Claude Code counts from 0 now, but once counted from 1 as Codex
    /// does, and most files were written for that.
    first: usize,
}

impl<'a> Arguments<'a> {
    pub(super) fn new(typed: &'a str, names: &'a [String], body: &str) -> Self {
        let plain_words = || typed.split_whitespace().map(String::from).collect();
        // To a shell, but not here, `#123` starts a comment.
        let words = shlex::split(&format!(" {typed}").replace(" #", " \0"))
            .map_or_else(plain_words, |words| {
                words.iter().map(|word| word.replace('\0', "#")).collect()
            });
        let uses_zero =
            PLACEHOLDER.captures_iter(body).any(|it| &it[0] == "$0" || it.get(1).is_some());
        Self { typed, words, names, first: usize::from(!uses_zero) }
    }

    pub(super) fn are_used_in(&self, body: &str) -> bool {
        PLACEHOLDER.captures_iter(body).any(|found| self.words_for(&found).is_some())
    }

    pub(super) fn fill_text(&self, text: &str) -> String {
        let fill = |found: &Captures| match self.words_for(found) {
            Some(_) if found.get(2).is_some() => self.typed.into(),
            Some(words) => words.join(" "),
            None => found[0].to_owned(),
        };
        PLACEHOLDER.replace_all(text, fill).into()
    }

    /// Each word is quoted, so that it stays one argument.
    pub(super) fn fill_shell_line(&self, line: &str) -> String {
        let fill = |found: &Captures| match self.words_for(found) {
            Some(words) => shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(),
            None => found[0].to_owned(),
        };
        PLACEHOLDER.replace_all(line, fill).into()
    }

    /// `None` if it is no placeholder, as with `$HOME`, or a price of `$5` when there is no such word.
    fn words_for(&self, found: &Captures) -> Option<&[String]> {
        let word = |at: usize| self.words.get(at..=at);
        match [1, 2, 3, 4].map(|group| found.get(group).map(|it| it.as_str())) {
            [Some(index), ..] => Some(index.parse().ok().and_then(word).unwrap_or_default()),
            [_, Some(_), ..] => Some(&self.words),
            [_, _, Some(digit), _] => word(digit.parse::<usize>().ok()?.checked_sub(self.first)?),
            [.., name] => {
                let at = self.names.iter().position(|known| Some(known.as_str()) == name)?;
                Some(word(at).unwrap_or_default())
            }
        }
    }
}
