//! Which commands print only file names, so that `xargs` can be judged on those files.

use super::analysis::{Analysis, Stream};
use super::arguments::Arguments;
use super::tables::Reader;
use super::{Access, FileAccess, Part, Word, is_listed, searches};
use crate::search::{NamePassing, Search, is_unsafe_as_argument};

/// Options of `grep` and `rg` that leave a list of names as it is.
const LISTING_OPTIONS: &str = "-r -l -i -w -s -E -F --files --files-with-matches --hidden";

impl Analysis<'_> {
    /// What a command that only reads gives to the next in a pipeline.
    pub(super) fn output_of(
        &self,
        name: &str,
        reader: &Reader,
        words: &[Word],
        input: &Stream,
    ) -> Stream {
        let arguments = Arguments::new(words, reader.options_with_value);
        match input {
            Stream::Names(_) if only_filters_lines(name, &arguments) => input.clone(),
            Stream::Other => self.listing(name, &arguments).map_or(Stream::Other, Stream::Names),
            _ => Stream::Other,
        }
    }

    /// Notes that the files whose names are in `stream` are changed.
    pub(super) fn change_all(&mut self, stream: &Stream) {
        let Stream::Names(searches) = stream else { return };
        for FileAccess { access, path } in searches {
            if let Access::Search(search) = access {
                let access = Access::ChangeAll(search.clone());
                self.push(Part::File(FileAccess { access, path: path.clone() }));
            }
        }
    }

    /// The searches behind `grep -rl`, `rg -l` and `rg --files`.
    fn listing(&self, name: &str, arguments: &Arguments) -> Option<Vec<FileAccess>> {
        let (search, patterns) = match name {
            "rg" if arguments.has("--files") => (searches::ripgrep_files(arguments), 0),
            _ if !arguments.has("-l --files-with-matches") => return None,
            "rg" => (searches::ripgrep_files(arguments), 1),
            "grep" => (searches::grep(arguments)?, 1),
            _ => return None,
        };
        let mut roots: Vec<_> =
            arguments.operands.iter().skip(patterns).map(|w| &*w.text).collect();
        let is_plain = arguments.has_only(LISTING_OPTIONS) && !arguments.has("-e --regexp");
        if !is_plain || arguments.has_glob() || roots.iter().any(|root| is_unsafe_as_argument(root))
        {
            return None;
        }
        roots.extend(roots.is_empty().then_some("."));
        // The required literals still apply, since a file that holds none is not listed.
        let access = Access::Search(Search { name_passing: NamePassing::Split, ..search });
        Some(roots.iter().flat_map(|root| self.accesses_to(&access, root)).collect())
    }
}

/// Whether it prints only whole lines of its input.
fn only_filters_lines(name: &str, arguments: &Arguments) -> bool {
    let (options, operands) = match name {
        "head" | "tail" => ("-n -0 -1 -2 -3 -4 -5 -6 -7 -8 -9", 0),
        "sort" => ("-u -r -n", 0),
        "grep" => ("-v -i -w -E -F", 1),
        _ => return false,
    };
    let is_harmless = |(option, _): &(String, &str)| is_listed(options, option);
    arguments.operands.len() == operands && arguments.options.iter().all(is_harmless)
}

impl Stream {
    /// The same names, for a program that makes one argument of each.
    pub(super) fn passed_whole(mut self) -> Self {
        if let Self::Names(accesses) = &mut self {
            for file in accesses {
                if let Access::Search(search) = &mut file.access {
                    search.name_passing = NamePassing::Whole;
                }
            }
        }
        self
    }
}
