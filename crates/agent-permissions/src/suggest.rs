//! The narrow rule that would allow what had to be asked about.

use std::path::Path;

use url::Url;

use crate::Rule;
use crate::places::Places;
use crate::rule::Kind;
use crate::ruling::Suggestion;
use crate::shell::{Word, as_assignment, is_listed};

/// Nobody reviews a longer rule, or runs such a line twice.
const MAX_RULE_BYTES: usize = 1000;

/// How many characters of a command a reason quotes.
const MAX_QUOTED_CHARS: usize = 60;

/// Programs with one modest job, whatever their arguments.
const SINGLE_PURPOSE: &str =
    "black eslint jest mkdir mypy prettier pytest rustfmt touch tsc vitest";

/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str =
    "bun bundle cargo deno dotnet git go gradle just make mvn npm npx pnpm poetry ruff uv yarn";

/// Subcommands that destroy or publish, or that run or install whatever they are given.
const RISKY_SUBCOMMANDS: &str = "bisect branch checkout clean config dlx eval exec install publish \
    push rebase remote reset restore rm run stash submodule x";

/// `cargo test --lib` gives `cargo test *`. A program that can do anything gives its exact words.
/// Variables that are set in front stay in the rule, since they can change what a program does.
pub(crate) fn for_command(words: &[Word]) -> Suggestion {
    let is_subcommand = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_lowercase())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
            && !is_listed(RISKY_SUBCOMMANDS, word)
    };
    let known: Vec<&str> = words.iter().map_while(Word::known).collect();
    let is_variable =
        |word: &&Word| as_assignment(word).is_some() && word.known().is_some_and(is_plain);
    let variables = words.iter().take_while(is_variable).count();
    let starting_with = |count: usize| format!("{} *", known[..variables + count].join(" "));
    let pattern = match known[variables..] {
        [program, ..] if is_listed(SINGLE_PURPOSE, program) => starting_with(1),
        ["npm" | "pnpm" | "yarn", "run", script, ..] if is_subcommand(script) => starting_with(3),
        [program, task, ..] if is_listed(WITH_SUBCOMMANDS, program) && is_subcommand(task) => {
            starting_with(2)
        }
        _ if known.len() == words.len() && known.iter().all(|word| is_plain(word)) => {
            known.join(" ")
        }
        _ => return Suggestion::WholeLine,
    };
    rule(Kind::Command, &pattern).map_or(Suggestion::WholeLine, Suggestion::Rule)
}

/// Whether a word means the same in a rule without quotes.
fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@%".contains(c))
}

pub(crate) fn for_line(line: &str) -> Option<Rule> {
    rule(Kind::Command, &line.trim_ascii().replace('*', "\\*"))
}

pub(crate) fn for_path(kind: Kind, path: &Path, places: &Places) -> Suggestion {
    // A rule for home, the workspace or a folder above them would allow too much.
    if places.home.iter().chain([&places.workspace]).any(|place| place.starts_with(path)) {
        return Suggestion::WholeLine;
    }
    let Some(text) = path.strip_prefix(&places.workspace).unwrap_or(path).to_str() else {
        return Suggestion::None;
    };
    // A bare name would match at any depth.
    let is_anchored = text.contains('/') && !text.starts_with('~');
    let anchor = if is_anchored { "" } else { "./" };
    let pattern = format!("{anchor}{}", globset::escape(text).replace('\\', "\\\\"));
    rule(kind, &pattern).map_or(Suggestion::None, Suggestion::Rule)
}

pub(crate) fn for_url(url: &Url) -> Suggestion {
    let host = url.host_str().unwrap_or_default();
    let pattern = url.port().map_or(host.to_owned(), |port| format!("{host}:{port}"));
    rule(Kind::Fetch, &pattern)
        .filter(|_| !host.contains('*'))
        .map_or(Suggestion::None, Suggestion::Rule)
}

/// A rule is offered only if it can be shown on one line and reads back as itself.
fn rule(kind: Kind, pattern: &str) -> Option<Rule> {
    let is_showable = pattern.len() <= MAX_RULE_BYTES
        && !pattern.contains(char::is_control)
        && pattern.trim() == pattern;
    is_showable.then(|| Rule::new(kind, pattern).ok()).flatten()
}

/// The start of a command, to name it in a reason.
pub(crate) fn abbreviate(words: &[Word]) -> String {
    let texts: Vec<_> = words.iter().map(|word| word.known().unwrap_or("...")).collect();
    let text = texts.join(" ").replace(char::is_control, " ");
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
