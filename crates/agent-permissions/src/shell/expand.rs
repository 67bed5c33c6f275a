//! Expands braces, `~` and globs, so that a command is judged on the arguments it would get.

use std::fs;
use std::path::Path;

use globset::{Glob, GlobMatcher};

use super::analysis::Analysis;
use super::lexer::Symbol::{self, Plain, Quote, Quoted, Unknown};
use super::{Access, Origin, Word};

/// A word whose braces take more steps than this to expand is unknown.
const MAX_BRACE_STEPS: usize = 256;

/// A word whose glob matches more paths than this is unknown.
const MAX_GLOB_MATCHES: usize = 2000;

impl Analysis<'_> {
    pub(super) fn expand(&mut self, word: &[Symbol]) -> Vec<Word> {
        let mut words = Vec::new();
        for word in expand_braces(word).unwrap_or_else(|| vec![vec![Unknown]]) {
            if !self.count_steps(1 + word.len() / 64) {
                return vec![Word::unknown()];
            }
            let word = self.expand_tilde(word);
            words.extend(self.expand_glob(&word));
        }
        words
    }

    fn expand_tilde(&self, word: Vec<Symbol>) -> Vec<Symbol> {
        let home = self.variable("HOME");
        match (word.as_slice(), home) {
            ([Plain('~')] | [Plain('~'), Plain('/'), ..], Some(home)) => {
                home.chars().map(Quoted).chain(word[1..].iter().copied()).collect()
            }
            ([Plain('~'), ..], _) => vec![Unknown],
            _ => word,
        }
    }

    fn expand_glob(&mut self, word: &[Symbol]) -> Vec<Word> {
        if word.contains(&Unknown) {
            return vec![Word { text: text_of(word), origin: Origin::Unknown }];
        }
        if !is_glob(word) {
            return vec![Word::new(text_of(word))];
        }
        let Some(mut paths) = self.matching_paths(word) else { return vec![Word::unknown()] };
        if paths.is_empty() {
            return vec![Word::new(text_of(word))];
        }
        paths.sort();
        paths.dedup();
        self.count_steps(paths.len());
        paths.into_iter().map(|text| Word { text, origin: Origin::Glob }).collect()
    }

    /// It may find more than bash would, but never fewer.
    fn matching_paths(&mut self, word: &[Symbol]) -> Option<Vec<String>> {
        let names: Vec<_> = word.split(|c| matches!(c, Plain('/') | Quoted('/'))).collect();
        let mut paths = vec![String::new()];
        for (index, name) in names.iter().enumerate() {
            let slash = if index + 1 == names.len() { "" } else { "/" };
            let mut longer = Vec::new();
            let glob = if is_glob(name) { Some(NameGlob::new(name)?) } else { None };
            for path in &paths {
                let found = match &glob {
                    Some(glob) => self.matching_names(path, glob, !slash.is_empty())?,
                    None => vec![text_of(name)],
                };
                longer.extend(found.iter().map(|name| format!("{path}{name}{slash}")));
                if longer.len() > MAX_GLOB_MATCHES || !self.count_steps(1) {
                    return None;
                }
            }
            paths = longer;
        }
        paths.retain(|path| self.exists(path));
        Some(paths)
    }

    fn matching_names(
        &mut self,
        folder: &str,
        glob: &NameGlob,
        is_inner: bool,
    ) -> Option<Vec<String>> {
        self.push_access(&Access::List, folder);
        let listings = self.folders.iter().flat_map(|start| fs::read_dir(start.join(folder)));
        let mut names = Vec::new();
        for entry in listings.flatten().flatten() {
            let name = entry.file_name();
            if glob.matches(&name.to_string_lossy()) && names.len() <= MAX_GLOB_MATCHES {
                names.push(name.into_string().ok()?);
            }
        }
        // Before version 5.2, bash lets `.*` match the parent folder.
        names.extend((is_inner && glob.matches("..")).then(|| "..".into()));
        Some(names)
    }
}

struct NameGlob {
    matcher: GlobMatcher,
    matches_hidden: bool,
    /// The matcher counts bytes where bash may count characters.
    counts_characters: bool,
}

impl NameGlob {
    fn new(name: &[Symbol]) -> Option<Self> {
        let text = text_of(name);
        let has_class = name.contains(&Plain('['));
        let has_quotes = name.iter().any(|symbol| matches!(symbol, Quoted(_)));
        if has_class && (has_quotes || ["[:", "[=", "[."].iter().any(|odd| text.contains(odd))) {
            return None;
        }
        let mut glob = String::new();
        for symbol in name {
            match *symbol {
                Plain('*') if glob.ends_with('*') && !glob.ends_with("\\*") => {}
                Plain(c) if c != '{' && c != '}' => glob.push(c),
                Plain(c) | Quoted(c) => glob.extend(['\\', c]),
                Quote | Unknown => {}
            }
        }
        Some(Self {
            matcher: Glob::new(&glob).ok()?.compile_matcher(),
            matches_hidden: text.starts_with('.'),
            counts_characters: has_class || name.contains(&Plain('?')),
        })
    }

    fn matches(&self, name: &str) -> bool {
        (self.matches_hidden || !name.starts_with('.'))
            && (self.matcher.is_match(Path::new(name))
                || self.counts_characters && !name.is_ascii())
    }
}

fn is_glob(word: &[Symbol]) -> bool {
    let has_class = word.iter().skip_while(|c| **c != Plain('[')).any(|c| *c == Plain(']'));
    has_class || word.contains(&Plain('*')) || word.contains(&Plain('?'))
}

/// The text up to the first unknown symbol.
fn text_of(word: &[Symbol]) -> String {
    let known = word.iter().take_while(|symbol| **symbol != Unknown);
    known
        .filter_map(|symbol| if let Plain(c) | Quoted(c) = symbol { Some(c) } else { None })
        .collect()
}

/// `None` for a range such as `{1..9}`, for nested braces, or past the bound.
fn expand_braces(word: &[Symbol]) -> Option<Vec<Vec<Symbol>>> {
    let mut done = Vec::new();
    let mut pending = vec![word.to_vec()];
    for _ in 0..MAX_BRACE_STEPS {
        let Some(word) = pending.pop() else { return Some(done) };
        let open = word.iter().position(|c| *c == Plain('{')).unwrap_or(word.len());
        let has_range = word[open..].windows(2).any(|pair| pair == [Plain('.'); 2]);
        let has_list = word[open..].contains(&Plain(','));
        let close = word[open..].iter().position(|c| *c == Plain('}')).map(|at| open + at);
        let Some(close) = close.filter(|_| has_list || has_range) else {
            done.extend((!word.is_empty()).then_some(word));
            continue;
        };
        let inside = &word[open + 1..close];
        if inside.contains(&Plain('{')) || !inside.contains(&Plain(',')) {
            // `@{u}..HEAD` holds no range: the dots come after the only brace has closed.
            let is_literal = !word[close + 1..].contains(&Plain('}'))
                && !inside.contains(&Plain('.'))
                && !inside.contains(&Plain('{'));
            done.push(is_literal.then_some(word)?);
            continue;
        }
        let choices = inside.split(|c| *c == Plain(',')).rev().take(MAX_BRACE_STEPS);
        pending.extend(choices.map(|choice| [&word[..open], choice, &word[close + 1..]].concat()));
    }
    None
}
