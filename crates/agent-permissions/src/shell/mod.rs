//! Takes a bash command line apart: what it runs, and which paths it touches. It knows nothing
//! of modes or rules.
//!
//! tree-sitter finds the commands (`parse`, `syntax`, `redirects`). Their words are read as bash
//! reads them (`lexer`, `expand`), and what each program does with them comes from `tables`
//! (`programs`, `readers`). Whatever is not understood becomes [`Part::Unclear`], and is then
//! searched roughly for anything that a deny rule might name (`guess`).

mod analysis;
mod arguments;
mod changes;
mod expand;
mod find;
mod guess;
mod lexer;
mod names;
mod parse;
mod programs;
mod readers;
mod redirects;
mod scripts;
mod searches;
mod syntax;
mod tables;
mod wrappers;

use std::path::PathBuf;

pub(crate) use analysis::parts_of;
pub(crate) use programs::as_assignment;

use crate::search::Search;

/// One thing that a line does.
#[derive(Debug)]
pub(crate) enum Part {
    Command(Command),
    /// Words that run, or might. Only deny rules look at these.
    MayRun(Vec<Word>),
    /// A path that the shell itself uses, as in a redirect. No rule for a command covers it.
    File(FileAccess),
    /// Something that could do anything, and why.
    Unclear(&'static str),
    /// The line passed a bound, and the rest of it was not looked at.
    TooLarge,
}

impl Part {
    pub(crate) fn only_reads(&self) -> bool {
        let reads = |it: &FileAccess| !matches!(it.access, Access::Write | Access::ChangeAll(_));
        match self {
            Self::Command(command) => command.only_reads && command.accesses.iter().all(reads),
            Self::MayRun(_) => true,
            Self::File(access) => reads(access),
            Self::Unclear(_) | Self::TooLarge => false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Command {
    /// Its words, and then its words without each harmless wrapper in turn.
    pub(crate) spellings: Vec<Vec<Word>>,
    pub(crate) only_reads: bool,
    pub(crate) accesses: Vec<FileAccess>,
}

/// One use of one path.
#[derive(Clone, Debug)]
pub(crate) struct FileAccess {
    pub(crate) access: Access,
    pub(crate) path: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) enum Access {
    /// Sees names and sizes, but no content.
    List,
    Read,
    /// Reads the files in a folder.
    Search(Search),
    /// Passes it as an argument to a program that might do anything with it.
    Mention,
    Write,
    /// Copies or packs a whole folder. Only deny rules look at this and the next.
    ReadAll,
    /// Changes or deletes what a search finds in a folder.
    ChangeAll(Search),
}

/// An argument as the program would get it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Word {
    /// For an unknown word, only the known start.
    text: String,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Written,
    /// A file name from a glob. Its position among the glob's other matches is not known.
    Glob,
    /// It is decided when the line runs, and may then be any number of words.
    Unknown,
}

impl Word {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), origin: Origin::Written }
    }

    fn unknown() -> Self {
        Self { text: String::new(), origin: Origin::Unknown }
    }

    pub(crate) fn known(&self) -> Option<&str> {
        (self.origin != Origin::Unknown).then_some(&self.text)
    }

    fn is(&self, text: &str) -> bool {
        self.known() == Some(text)
    }
}

/// `rm` for `/bin/rm`.
pub(crate) fn program_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether `word` is in a list of words with spaces between them.
pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
