//! `find`, whose arguments are a small language of their own.

use super::analysis::{Analysis, Stream};
use super::programs::Wrapping;
use super::tables::{FIND_RUNNING, FIND_WRITING};
use super::{Access, Touch, Word, is_listed};
use crate::search::{Search, is_odd_name, name_glob};

impl Analysis<'_> {
    pub(super) fn find(&mut self, arguments: &[Word], wrapping: Wrapping) -> Stream {
        let is_root = |word: &&Word| !word.text.starts_with('-') && !is_listed("( !", &word.text);
        let (roots, expression) = arguments.split_at(arguments.iter().take_while(is_root).count());
        let roots: Vec<_> = match roots {
            [] => vec!["."],
            _ => roots.iter().map(|root| root.text.as_str()).collect(),
        };
        let touch_roots = |access: Access| -> Vec<Touch> {
            roots.iter().flat_map(|root| self.touches(&access, root)).collect()
        };
        let listed = touch_roots(Access::List);
        let names = Stream::Names(touch_roots(Access::Search(search_of(expression))));

        // A value may look like an action, as in `-name -exec`, so every word is taken for one.
        for (at, word) in expression.iter().enumerate() {
            if is_listed(FIND_RUNNING, &word.text) && self.spend(expression.len() / 8) {
                let command = command_at(&expression[at + 1..]);
                self.run_on_names(command, Wrapping::default(), names.clone());
            }
        }
        let is_harmless = |word: &Word| word.known().is_some_and(|w| !is_listed(FIND_WRITING, w));
        if !arguments.iter().all(is_harmless) {
            self.other_program("find", arguments, wrapping);
            return Stream::Other;
        }
        self.finish(wrapping, true, listed);
        let prints_more = |word: &Word| is_listed("-exec -ls -printf -help --help", &word.text);
        let is_garbled =
            expression.iter().any(prints_more) || roots.iter().any(|root| is_odd_name(root));
        if is_garbled { Stream::Other } else { names }
    }
}

/// The command of an `-exec` ends at `;`, or at `+` after `{}`.
fn command_at(words: &[Word]) -> &[Word] {
    let ends_at =
        |at: &usize| words[*at].is(";") || words[*at].is("+") && *at > 0 && words[at - 1].is("{}");
    &words[..(0..words.len()).find(ends_at).unwrap_or(words.len())]
}

/// The files that the expression may select. Only a `-name` that must hold narrows them.
fn search_of(expression: &[Word]) -> Search {
    let texts: Vec<_> = expression.iter().map(|word| word.text.as_str()).collect();
    let is_action = |text: &&str| text.starts_with("-print") || text.starts_with("-exec");
    let tests = texts.split(is_action).next().unwrap_or_default();
    let is_conjunction = !texts.iter().any(|text| is_listed("-o -or , (", text));
    let is_negated = |at: usize| at > 0 && is_listed("! -not", tests[at - 1]);
    let name = (0..tests.len()).find(|at| tests[*at] == "-name" && !is_negated(*at));
    let glob = name.filter(|_| is_conjunction).and_then(|at| name_glob(tests.get(at + 1)?));
    Search { passes_names: true, only_names: glob.into_iter().collect(), ..Search::default() }
}
