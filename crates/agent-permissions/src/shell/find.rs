//! `find`, whose arguments are a small language of their own.

use globset::GlobMatcher;

use super::analysis::{Analysis, Stream};
use super::programs::WrapperState;
use super::tables::{FIND_RUNNING, FIND_WRITING};
use super::{Access, FileAccess, Word, is_listed};
use crate::search::{NamePassing, Search, is_unsafe_as_argument, name_glob};

/// A longer expression is taken to select every file. Each name costs a regular expression.
const MAX_EXPRESSION_WORDS: usize = 100;

impl Analysis<'_> {
    pub(super) fn find(&mut self, arguments: &[Word], wrapping: WrapperState) -> Stream {
        let is_link_option = |word: &&Word| is_listed("-H -L -P", &word.text);
        let rest = &arguments[arguments.iter().take_while(is_link_option).count()..];
        let is_root = |word: &&Word| !word.text.starts_with('-') && !is_listed("( !", &word.text);
        let (roots, expression) = rest.split_at(rest.iter().take_while(is_root).count());
        let roots: Vec<_> = match roots {
            [] => vec!["."],
            _ => roots.iter().map(|root| root.text.as_str()).collect(),
        };
        let accesses_to_roots = |access: Access| -> Vec<FileAccess> {
            roots.iter().flat_map(|root| self.accesses_to(&access, root)).collect()
        };
        let listed = accesses_to_roots(Access::List);
        let names = Stream::Names(accesses_to_roots(Access::Search(search_of(expression))));

        if expression.iter().any(|word| word.is("-delete")) {
            self.change_all(&names);
        }

        // In `-name -exec`, `-exec` is only a value. To be safe, every such word counts as an
        // action.
        for (at, word) in expression.iter().enumerate() {
            if is_listed(FIND_RUNNING, &word.text) && self.count_steps(expression.len() / 8) {
                let command = command_at(&expression[at + 1..]);
                self.run_on_names(command, WrapperState::default(), names.clone().passed_whole());
            }
        }
        let is_harmless = |word: &Word| word.known().is_some_and(|w| !is_listed(FIND_WRITING, w));
        if !arguments.iter().all(is_harmless) {
            self.other_program("find", arguments, wrapping);
            return Stream::Other;
        }
        self.push_command(wrapping, true, listed);
        let prints_more = |word: &Word| is_listed("-exec -ls -printf -help --help", &word.text);
        let is_not_name_list = expression.iter().any(prints_more)
            || roots.iter().any(|root| is_unsafe_as_argument(root));
        if is_not_name_list { Stream::Other } else { names }
    }
}

/// The command of an `-exec` ends at `;`, or at `+` after `{}`.
fn command_at(words: &[Word]) -> &[Word] {
    let ends_at =
        |at: &usize| words[*at].is(";") || words[*at].is("+") && *at > 0 && words[at - 1].is("{}");
    &words[..(0..words.len()).find(ends_at).unwrap_or(words.len())]
}

/// The files that the expression may select. Only `-name` narrows them.
fn search_of(expression: &[Word]) -> Search {
    let texts: Vec<_> = expression.iter().map(|word| word.text.as_str()).collect();
    let is_understood = texts.len() <= MAX_EXPRESSION_WORDS && !texts.contains(&",");
    let only_names = is_understood.then(|| names_of(&texts)).flatten().unwrap_or_default();
    Search { name_passing: NamePassing::Split, only_names, ..Search::default() }
}

/// Globs of which a file must match one, if each alternative of the expression requires that.
fn names_of(expression: &[&str]) -> Option<Vec<GlobMatcher>> {
    let mut depth = 0;
    let alternatives = expression.split(|word| {
        depth += nesting(word);
        depth == 0 && is_listed("-o -or", word)
    });
    alternatives.map(required_names).collect::<Option<Vec<_>>>().map(|names| names.concat())
}

/// Like [`names_of`], for tests that must all hold. Tests after an action do not restrict it.
fn required_names(tests: &[&str]) -> Option<Vec<GlobMatcher>> {
    let is_action =
        |word: &str| ["-print", "-exec", "-ok", "-delete"].iter().any(|it| word.starts_with(it));
    let mut depth = 0;
    for (at, word) in tests.iter().enumerate().take_while(|(_, word)| !is_action(word)) {
        let must_hold = depth == 0 && !(at > 0 && is_listed("! -not", tests[at - 1]));
        let rest = &tests[at + 1..];
        match *word {
            "-name" if must_hold => return Some(vec![name_glob(rest.first()?)?]),
            "(" if must_hold => {
                let closes = |word: &&str| {
                    depth += nesting(word);
                    depth < 0
                };
                return names_of(&rest[..rest.iter().position(closes)?]);
            }
            _ => depth += nesting(word),
        }
    }
    None
}

fn nesting(word: &str) -> i32 {
    i32::from(word == "(") - i32::from(word == ")")
}
