//! Data: the git subcommands that only read.

use super::Operands::{Contents, Names, Text};
use super::{Reader, no_operands, programs};
use crate::shell::arguments::Arguments;
use crate::shell::{Word, is_listed, searches};

/// Options before the subcommand that change nothing that matters.
pub(crate) const GIT_HARMLESS_OPTIONS: &str = "--no-pager -P --no-optional-locks";

/// The same for `-c`, where most other settings can run any program.
pub(crate) const GIT_HARMLESS_SETTINGS: &str =
    "color.ui=false color.ui=never core.pager=cat core.quotepath=false core.quotepath=off";

const HISTORY: Reader = Reader {
    writing: "--output --ext-diff --no-index --show-signature --help",
    options_with_value: "-n -S -G --grep --author --since --until",
    ..programs(
        "log show diff diff-tree diff-files diff-index whatchanged shortlog rev-list",
        Contents,
    )
};

/// `stash:list` stands for the two words `stash list`.
const SUBCOMMANDS: &[Reader] = &[
    HISTORY,
    Reader { names: "stash:list stash:show reflog:show", ..HISTORY },
    Reader {
        names: "reflog",
        check: |arguments, _| arguments.operands.iter().all(|word| is_count(&word.text)),
        ..HISTORY
    },
    Reader { names: "blame annotate", options_with_value: "-L", ..HISTORY },
    Reader {
        writing: "--filters --textconv --batch --batch-command",
        ..programs("cat-file", Contents)
    },
    programs("status ls-files ls-tree check-ignore check-attr", Names),
    programs(
        "rev-parse describe merge-base name-rev show-ref for-each-ref count-objects cherry",
        Text,
    ),
    programs("worktree:list submodule:status remote:get-url", Text),
    Reader { only: Some("-v --verbose"), check: no_operands, ..programs("remote", Text) },
    Reader {
        only: Some("--short -q"),
        check: |arguments, _| arguments.operands.len() == 1,
        ..programs("symbolic-ref", Text)
    },
    Reader {
        only: Some(
            "-a -r -v -l --all --remotes --verbose --list --show-current --contains --merged \
             --no-merged --no-color",
        ),
        options_with_value: "--sort --format --points-at",
        check: only_lists,
        ..programs("branch", Text)
    },
    Reader {
        only: Some("-l -n --list --contains --merged --no-merged"),
        options_with_value: "--sort --format --points-at",
        check: only_lists,
        ..programs("tag", Text)
    },
    Reader {
        only: Some("-l --list --get --get-all --get-regexp --local --global --show-origin"),
        check: reads_config,
        ..programs("config", Text)
    },
    Reader {
        writing: "-O --open-files-in-pager --no-index --untracked --no-exclude-standard --textconv",
        options_with_value: "-e -A -B -C -m",
        pattern_unless: Some("-e -f"),
        search: searches::git_grep,
        ..programs("grep", Contents)
    },
];

/// The entry for the subcommand that `words` start with, and the words after it.
pub(in crate::shell) fn git_reader(words: &[Word]) -> Option<(&'static Reader, &[Word])> {
    [2, 1].into_iter().find_map(|count| {
        let (name, rest) = words.split_at_checked(count)?;
        let name: Vec<_> = name.iter().map(Word::known).collect::<Option<_>>()?;
        let is_plain = !name.iter().any(|word| word.contains(':'));
        let reader = SUBCOMMANDS.iter().find(|reader| is_listed(reader.names, &name.join(":")));
        Some((reader.filter(|_| is_plain)?, rest))
    })
}

/// Whether a git command that does not only read is one that edits git's settings.
pub(crate) fn changes_git_config(words: &[Word]) -> bool {
    let arguments = Arguments::new(words, "-C -c --git-dir --work-tree");
    let operands: Vec<_> = arguments.operands.iter().map(|word| word.text.as_str()).collect();
    matches!(
        operands[..],
        ["config", ..] | ["remote", "add" | "set-url" | "rename" | "remove" | "rm", ..]
    )
}

/// Without one of these options, an operand is a branch or tag to create.
fn only_lists(arguments: &Arguments, _: &[Word]) -> bool {
    arguments.operands.is_empty() || arguments.has("-l --list --contains --merged --no-merged")
}

/// `git config KEY` reads and `git config KEY VALUE` writes, even if the value is `--get`.
fn reads_config(arguments: &Arguments, words: &[Word]) -> bool {
    let mut from_first_operand = words.iter().skip_while(|word| word.text.starts_with('-'));
    match (from_first_operand.next(), from_first_operand.next()) {
        (None, _) => true,
        (Some(key), None) => {
            key.text.contains('.') || key.is("list") || arguments.has("--get-regexp")
        }
        (Some(action), Some(_)) => action.is("get"),
    }
}

fn is_count(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit()) || text == "HEAD"
}
