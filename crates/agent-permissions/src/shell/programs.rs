//! What one simple command does, once its words are known.

use super::analysis::{Analysis, Stream};
use super::arguments::{Arguments, is_option};
use super::changes::uses_of_paths;
use super::tables::{self, LAUNCHERS, SHELLS, SYSTEM_FOLDERS};
use super::{Access, Command, FileAccess, Part, Word, is_listed, program_name};

/// What the wrappers around a command have done to it.
#[derive(Clone, Default)]
pub(super) struct WrapperState {
    spellings: Vec<Vec<Word>>,
    /// Whether a wrapper may change what the command does. A rule must then name that wrapper too.
    pub(super) may_change_command: bool,
}

impl Analysis<'_> {
    /// Takes a command as the shell finds it, and returns what it prints.
    pub(super) fn run(&mut self, words: &[Word], input: Stream) -> Stream {
        self.run_wrapped(words, WrapperState::default(), input)
    }

    pub(super) fn run_wrapped(
        &mut self,
        words: &[Word],
        wrapping: WrapperState,
        input: Stream,
    ) -> Stream {
        self.nested(|this| this.program(words, wrapping, input)).unwrap_or(Stream::Other)
    }

    fn program(&mut self, words: &[Word], mut wrapping: WrapperState, input: Stream) -> Stream {
        let Some((program, arguments)) = words.split_first() else {
            self.push_command(wrapping, true, Vec::new());
            return Stream::Other;
        };
        self.count_steps(words.len() / 8);
        self.push(Part::MayRun(words.to_vec()));
        if !wrapping.may_change_command {
            wrapping.spellings.push(words.to_vec());
        }
        if let Some((name, value)) = as_assignment(program) {
            wrapping.may_change_command |=
                program.known().is_none() || !tables::is_harmless(name, value);
            return self.run_wrapped(arguments, wrapping, input);
        }
        let Some(path) = program.known() else {
            self.has_unknown_commands = true;
            self.other_program("", arguments, wrapping);
            return Stream::Other;
        };

        // `./ls` could be any program. Deny rules still apply to the command that `./env` wraps.
        let name = program_name(path);
        let folder = &path[..path.len() - name.len()];
        wrapping.may_change_command |= !folder.is_empty() && !is_listed(SYSTEM_FOLDERS, folder);
        if !folder.is_empty() && !wrapping.may_change_command {
            wrapping.spellings.push([&[Word::new(name)], arguments].concat());
        }

        match name {
            "cd" | "pushd" => self.cd(arguments, wrapping),
            "eval" | "trap" => self.eval(name, arguments, wrapping),
            "xargs" => self.xargs(arguments, wrapping, input),
            "find" => return self.find(arguments, wrapping),
            _ if is_listed(SHELLS, name) => self.shell(name, arguments, wrapping),
            _ => return self.program_from_tables(name, arguments, wrapping, input),
        }
        Stream::Other
    }

    fn program_from_tables(
        &mut self,
        name: &str,
        arguments: &[Word],
        wrapping: WrapperState,
        input: Stream,
    ) -> Stream {
        if let Some(reading) = self.as_reader(name, arguments, &input) {
            self.push_command(wrapping, true, reading.accesses);
            return reading.output;
        }
        if let Some(inner) = tables::wrapper(name).and_then(|wrapper| wrapper.unwrap(arguments)) {
            return self.run_wrapped(inner, wrapping, input);
        }
        self.other_program(name, arguments, wrapping);
        Stream::Other
    }

    pub(super) fn push_command(
        &mut self,
        wrapping: WrapperState,
        only_reads: bool,
        accesses: Vec<FileAccess>,
    ) {
        self.count_steps(accesses.len());
        let only_reads = only_reads && !wrapping.may_change_command;
        self.push(Part::Command(Command { spellings: wrapping.spellings, only_reads, accesses }));
    }

    fn cd(&mut self, arguments: &[Word], wrapping: WrapperState) {
        let operands = Arguments::new(arguments, "").operands;
        let is_known = arguments.iter().all(|word| word.known().is_some());
        let target = match operands[..] {
            [] => self.variable("HOME").map(str::to_owned),
            [target] => Some(target.text.clone()).filter(|text| !text.starts_with(['-', '+'])),
            _ => None,
        };
        match target.filter(|_| is_known) {
            Some(target) => self.change_folder(&target),
            None => self.push(Part::Unclear("it changes to a folder that is not spelled out")),
        }
        self.push_command(wrapping, true, Vec::new());
    }

    /// A program that is not known to only read. Any argument may be a path.
    pub(super) fn other_program(&mut self, name: &str, arguments: &[Word], wrapping: WrapperState) {
        let is_known = arguments.iter().all(|word| word.known().is_some());
        self.has_unknown_paths |= !is_known;
        if is_listed(LAUNCHERS, name) || tables::wrapper(name).is_some() {
            let texts: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
            self.guess_commands(&texts.join(" "));
            self.guess_paths(&texts.join(" "));
            self.has_unknown_commands |= !is_known;
        }

        let mut accesses = Vec::new();
        for text in arguments.iter().filter_map(Word::known) {
            // `--file=x` and `if=x`; `@x` for curl; `HEAD:x` for git.
            let inner = text.split_once(['=', '@', ':']).map(|(_, path)| path);
            for path in inner.into_iter().chain([text]).filter(|path| is_path_like(path)) {
                accesses.extend(self.accesses_to(&Access::Mention, path));
            }
        }
        for (access, path) in uses_of_paths(name, arguments).iter().filter(|it| is_path_like(&it.1))
        {
            accesses.extend(self.accesses_to(access, path));
        }
        if let [option, module @ ..] = arguments
            && name.starts_with("python")
            && option.is("-m")
        {
            self.push(Part::MayRun(module.to_vec()));
        }
        self.push_command(wrapping, false, accesses);
    }
}

/// No path is longer than `PATH_MAX`.
fn is_path_like(text: &str) -> bool {
    (1..4096).contains(&text.len()) && !text.contains('\n') && !is_option(text)
}

pub(crate) fn as_assignment(word: &Word) -> Option<(&str, &str)> {
    let (name, value) = word.text.split_once('=')?;
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_+".contains(c);
    (!name.is_empty() && name.chars().all(is_name)).then_some((name, value))
}
