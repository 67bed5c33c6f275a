//! Decides from the tables whether a command only reads, and what it reads.

use super::analysis::{Analysis, Stream};
use super::arguments::Arguments;
use super::tables::{self, Operands, Reader};
use super::{Access, FileAccess, Word, is_listed, searches};

pub(super) struct Reading {
    pub(super) accesses: Vec<FileAccess>,
    pub(super) output: Stream,
}

impl Analysis<'_> {
    /// `None` unless the command is certain to only read.
    pub(super) fn as_reader(
        &mut self,
        name: &str,
        words: &[Word],
        input: &Stream,
    ) -> Option<Reading> {
        if tables::asks_version(name, words) {
            return Some(Reading { accesses: Vec::new(), output: Stream::Other });
        }
        if name == "git" {
            return self.git(words);
        }
        let reader = tables::reader(name)?;
        let accesses = self.paths_read_by(reader, words, input)?;
        Some(Reading { accesses, output: self.output_of(name, reader, words, input) })
    }

    fn git(&mut self, words: &[Word]) -> Option<Reading> {
        let (first, rest) = words.split_first()?;
        if is_listed(tables::GIT_HARMLESS_OPTIONS, first.known()?) {
            return self.nested(|this| this.git(rest))?;
        }
        if first.is("-c") {
            let (setting, rest) = rest.split_first()?;
            let is_harmless = is_listed(tables::GIT_HARMLESS_SETTINGS, setting.known()?);
            return is_harmless.then(|| self.nested(|this| this.git(rest)))??;
        }
        if first.is("-C") {
            let (folder, rest) = rest.split_first()?;
            let folders = self.destinations(folder.known()?);
            let listed = self.accesses_to(&Access::List, folder.known()?);
            let reading = self.nested(|this| this.within(folders, |this| this.git(rest)))??;
            return Some(Reading {
                accesses: [listed, reading.accesses].concat(),
                output: Stream::Other,
            });
        }

        let (reader, words) = tables::git_reader(words)?;
        let mut accesses = self.paths_read_by(reader, words, &Stream::Other)?;
        // `HEAD:.env` and `-L1,9:.env` name files too.
        if reader.operands == Operands::Contents {
            for (_, path) in words.iter().filter_map(|word| word.text.rsplit_once(':')) {
                if !path.is_empty() && !path.starts_with('/') {
                    accesses.extend(self.accesses_to(&Access::Read, path));
                }
            }
        }
        let lists_names = first.is("ls-files")
            && words
                .iter()
                .all(|word| word.is("-z") || !word.text.starts_with(['-', ':', '/', '.']));
        let output = match lists_names {
            true => {
                Stream::Names(self.accesses_to(&Access::Search(searches::git_files(words)), "."))
            }
            false => Stream::Other,
        };
        Some(Reading { accesses, output })
    }

    fn paths_read_by(
        &self,
        reader: &Reader,
        words: &[Word],
        input: &Stream,
    ) -> Option<Vec<FileAccess>> {
        let arguments = Arguments::new(words, reader.options_with_value);
        let is_known = words.iter().all(|word| word.known().is_some());
        let only_reads = (is_known || reader.operands == Operands::Anything)
            && !arguments.may_have(reader.writing)
            && reader.only.is_none_or(|options| arguments.has_only(options))
            && (reader.check)(&arguments, words);
        if !only_reads {
            return None;
        }
        let search = (reader.search)(&arguments);
        let access = match (reader.operands, search.clone()) {
            (Operands::Anything | Operands::Text, _) => return Some(Vec::new()),
            (Operands::Names, _) => Access::List,
            (_, Some(search)) => Access::Search(search),
            (_, None) => Access::Read,
        };

        let starts_with_pattern = reader.pattern_unless.is_some_and(|options| {
            !arguments.may_have(options) && arguments.first_operand().is_some()
        });
        let operands = arguments.operands.iter().skip(usize::from(starts_with_pattern));
        let mut paths: Vec<_> = operands.map(|word| word.text.as_str()).collect();
        let reads_pipe = reader.prefers_pipe
            && !matches!(input, Stream::Other)
            && !arguments.may_have("-f --file");
        let has_path_operand = paths.len() > arguments.possible_option_values();
        if search.is_some() && !reads_pipe && !has_path_operand {
            paths.push(".");
        }
        let mut accesses: Vec<_> =
            paths.iter().flat_map(|path| self.accesses_to(&access, path)).collect();
        for path in arguments.maybe_paths.iter().filter(|path| self.exists(path)) {
            accesses.extend(self.accesses_to(&access, path));
        }
        Some(accesses)
    }

    /// What a command reads if each `{}` in it is a name from `searches`, and if it only reads.
    pub(super) fn reads_of_found_names(
        &self,
        words: &[Word],
        searches: Vec<FileAccess>,
    ) -> Option<Vec<FileAccess>> {
        let (program, arguments) = words.split_first()?;
        let name = program.known().filter(|name| is_listed(tables::SAFE_WITH_FILE_NAMES, name))?;
        let (placeholders, others): (Vec<_>, Vec<_>) =
            arguments.iter().cloned().partition(|word| word.text.contains("{}"));
        let is_last = arguments.last().is_some_and(|word| word.is("{}"));
        if placeholders.len() != 1 || !is_last {
            return None;
        }
        let reader = tables::reader(name)?;
        // With `-r`, a folder's name would lead to files that the search did not select.
        if (reader.search)(&Arguments::new(&others, reader.options_with_value)).is_some() {
            return None;
        }
        Some([self.paths_read_by(reader, &others, &Stream::Other)?, searches].concat())
    }
}
