//! Data: what is known about programs. Lists are words with spaces between them.

mod git;
mod readers;
mod runners;

pub(super) use git::{GIT_HARMLESS_OPTIONS, GIT_HARMLESS_SETTINGS, changes_git_config, git_reader};
pub(super) use readers::{FIND_RUNNING, FIND_WRITING, SAFE_WITH_FILE_NAMES, asks_version, reader};
pub(super) use runners::{
    CHANGE_OPERANDS, LAUNCHERS, OUTPUT_OPTIONS, SHELLS, SYSTEM_FOLDERS, WRITE_LAST_OPERAND,
    Wrapper, XARGS, is_harmless, wrapper,
};

use super::Word;
use super::arguments::Arguments;
use crate::search::Search;

/// What a program does with its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operands {
    /// No argument can make it do harm, so they need not be known.
    Anything,
    /// They are not paths.
    Text,
    /// It shows their names or sizes.
    Names,
    /// It shows what is in them.
    Contents,
}

/// Programs that only read, unless an option says otherwise.
pub(super) struct Reader {
    names: &'static str,
    pub(super) operands: Operands,
    /// Options that write, run something, or read files that are not named.
    pub(super) writing: &'static str,
    /// Options with a value that is not a path.
    pub(super) options_with_value: &'static str,
    /// If set, no options but these and the valued ones are harmless.
    pub(super) only: Option<&'static str>,
    /// If set, the first operand is a pattern or a script, unless one of these options is given.
    pub(super) pattern_unless: Option<&'static str>,
    /// Whether it reads a pipe, if it has one, in place of searching the working folder.
    pub(super) prefers_pipe: bool,
    /// A further condition for only reading.
    pub(super) check: fn(&Arguments, &[Word]) -> bool,
    pub(super) search: fn(&Arguments) -> Option<Search>,
}

const fn programs(names: &'static str, operands: Operands) -> Reader {
    Reader {
        names,
        operands,
        writing: "",
        options_with_value: "",
        only: None,
        pattern_unless: None,
        prefers_pipe: false,
        check: |_, _| true,
        search: |_| None,
    }
}

fn no_operands(arguments: &Arguments, _: &[Word]) -> bool {
    arguments.operands.is_empty()
}
