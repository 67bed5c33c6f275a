//! Which options make a program search folders, and which files it then leaves out.

use globset::GlobMatcher;

use super::Word;
use super::arguments::Arguments;
use crate::required_literals::RequiredLiterals;
use crate::search::{NamePassing, Search, name_glob};

/// How many globs of one option are understood. Each costs a regular expression.
const MAX_GLOBS: usize = 16;

/// Options of `grep` and `rg` with which a file that has no match prints nothing but its name.
const PRINTING_MATCHES: &str = "-r -R -n -i -w -x -l -c -o -h -H -I -s -E -F -P -S --recursive \
    --line-number --ignore-case --smart-case --word-regexp --fixed-strings --files-with-matches \
    --count --color --hidden --no-heading --no-ignore";

pub(super) fn grep(arguments: &Arguments) -> Option<Search> {
    let follows_links = arguments.may_have("-R --dereference-recursive");
    if !follows_links && !arguments.may_have("-r --recursive -d --directories") {
        return None;
    }
    let mut search = Search { follows_links, literals: literals(arguments), ..Search::default() };
    search.skipped_folders = excluding_globs(arguments.values("--exclude-dir"));
    // Given both kinds, or abbreviated ones, grep lets their order decide.
    let is_filter = |name: &str| name.starts_with("--inc") || name.starts_with("--exc");
    let filters = || arguments.options.iter().map(|(name, _)| name).filter(|name| is_filter(name));
    let has_only = |kind| filters().all(|name| name == kind || name == "--exclude-dir");
    if has_only("--include") {
        search.only_names = including_globs(arguments.values("--include"));
    } else if has_only("--exclude") {
        search.skipped_names = excluding_globs(arguments.values("--exclude"));
    }
    Some(search)
}

pub(super) fn ripgrep(arguments: &Arguments) -> Option<Search> {
    (!arguments.has("--files")).then(|| ripgrep_files(arguments))
}

pub(super) fn ripgrep_files(arguments: &Arguments) -> Search {
    // A glob or a type brings back files that would be left out.
    let wanted = || arguments.values("-g --glob").filter(|glob| !glob.starts_with('!'));
    let unusual_globs = arguments.has("--iglob --glob-case-insensitive --ignore-file");
    let has_globs = wanted().next().is_some() || unusual_globs;
    let no_ignore = arguments.options.iter().any(|(name, _)| name.starts_with("--no-ignore"));
    let skips_ignored = !has_globs && !no_ignore && !arguments.has("-u --unrestricted");
    Search {
        literals: literals(arguments),
        skips_ignored,
        skips_hidden: skips_ignored && !arguments.has("-. --hidden -t --type"),
        follows_links: arguments.has("-L --follow"),
        only_names: if unusual_globs { Vec::new() } else { including_globs(wanted()) },
        ..Search::default()
    }
}

fn literals(arguments: &Arguments) -> Option<RequiredLiterals> {
    let mut patterns: Vec<_> = arguments.values("-e --regexp").collect();
    if patterns.is_empty() {
        patterns.extend(arguments.first_operand());
    }
    let ignores_case = arguments.has("-i -S --ignore-case --smart-case");
    // A glob is never taken for an option's value, so the pattern may not be the word it seems.
    let is_understood = arguments.has_only(PRINTING_MATCHES) && !arguments.has_glob();
    // For `rg`, `-E` names another encoding to read files in.
    let changes_encoding = arguments.values("-E").any(|value| !value.is_empty());
    RequiredLiterals::of(&patterns, ignores_case).filter(|_| is_understood && !changes_encoding)
}

pub(super) fn git_grep(_: &Arguments) -> Option<Search> {
    Some(Search { skips_ignored: true, ..Search::default() })
}

/// The files that `git ls-files` names. In a path of git's, `*` crosses folders.
pub(super) fn git_files(paths: &[Word]) -> Search {
    let endings = paths.iter().map(|path| path.text.as_str()).filter(|path| *path != "-z");
    let is_ending = |path: &str| path.starts_with("*.") && !path[1..].contains(['*', '?']);
    let only_names =
        if endings.clone().all(is_ending) { including_globs(endings) } else { Vec::new() };
    Search {
        skips_ignored: true,
        name_passing: NamePassing::Split,
        only_names,
        ..Search::default()
    }
}

/// Given folders, `diff` prints the files in them.
pub(super) fn diff(_: &Arguments) -> Option<Search> {
    Some(Search { follows_links: true, ..Search::default() })
}

/// For files that are left out: a glob that is not understood leaves out none.
fn excluding_globs<'a>(globs: impl Iterator<Item = &'a str>) -> Vec<GlobMatcher> {
    globs.take(MAX_GLOBS).filter_map(name_glob).collect()
}

/// For files that are selected: a glob that is not understood selects them all.
fn including_globs<'a>(globs: impl Iterator<Item = &'a str>) -> Vec<GlobMatcher> {
    let understood = |(index, glob)| (index < MAX_GLOBS).then(|| name_glob(glob)).flatten();
    globs.enumerate().map(understood).collect::<Option<_>>().unwrap_or_default()
}
