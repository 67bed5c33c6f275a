//! The paths that well-known programs visibly change, and the folders that they take whole.

use super::arguments::Arguments;
use super::tables::{self, CHANGE_OPERANDS, OUTPUT_OPTIONS, WRITE_LAST_OPERAND};
use super::{Access, Word, is_listed, program_name};
use crate::search::Search;

pub(super) fn uses_of_paths(name: &str, words: &[Word]) -> Vec<(Access, String)> {
    let output = OUTPUT_OPTIONS.iter().find(|(programs, _)| is_listed(programs, name));
    let output_options = output.map_or("", |(_, options)| options);
    let arguments = Arguments::new(words, output_options);
    let operands: Vec<_> = arguments.operands.iter().filter_map(|word| word.known()).collect();
    let outputs: Vec<_> = arguments.values(output_options).filter(|it| *it != "-").collect();
    let is_recursive = arguments.may_have("-r -R -a --recursive --archive");
    let edits_in_place = match name {
        "sed" | "perl" | "ruby" => arguments.may_have("-i --in-place"),
        "awk" | "gawk" => operands.contains(&"inplace"),
        _ => false,
    };

    let mut uses = Uses::default();
    match (name, operands.as_slice()) {
        ("git", _) if tables::changes_git_config(words) => uses.write(&[".git/config"]),
        ("git", ["rm" | "mv" | "restore", paths @ ..]) => {
            uses.write(paths);
            uses.change_all(if arguments.has("--staged --cached") { &[] } else { paths });
        }
        ("git", ["clean", paths @ ..]) if !arguments.may_have("-n --dry-run") => {
            uses.change_all(paths)
        }
        ("git", ["checkout", ..]) => {
            let after_dashes = words.iter().skip_while(|word| !word.is("--")).skip(1);
            uses.change_all(&after_dashes.filter_map(Word::known).collect::<Vec<_>>());
        }
        ("dd", _) => {
            uses.write(&operands.iter().filter_map(|it| it.strip_prefix("of=")).collect::<Vec<_>>())
        }
        ("tar" | "zip", _) if !arguments.may_have("-x --extract --exclude") => {
            uses.read_all(&operands)
        }
        _ if is_listed(WRITE_LAST_OPERAND, name) => {
            match (outputs.first(), operands.split_last()) {
                (Some(target), _) => uses.copy(name, &operands, target),
                (None, Some((target, sources))) => uses.copy(name, sources, target),
                (None, None) => {}
            }
        }
        _ if edits_in_place || is_listed(CHANGE_OPERANDS, name) => {
            uses.write(&operands);
            uses.change_all(if is_recursive { &operands } else { &[] });
        }
        _ => uses.write(&outputs),
    }
    uses.0
}

/// Whether a command changes the files that `{}` stands for, behind a wrapper or in `sh -c` too.
pub(super) fn changes_placeholder(words: &[Word]) -> bool {
    let split = words.iter().flat_map(|word| word.text.split([' ', ';']));
    let is_name = |text: &str| text.contains("{}") || text.trim_start_matches('"').starts_with('$');
    let words: Vec<_> =
        split.map(|text| Word::new(if is_name(text) { "{}" } else { text })).collect();
    (0..words.len().min(MAX_WORDS_BEFORE_PROGRAM)).any(|at| {
        let uses = uses_of_paths(program_name(&words[at].text), &words[at + 1..]);
        uses.iter().any(|(access, path)| matches!(access, Access::Write) && path == "{}")
    })
}

const MAX_WORDS_BEFORE_PROGRAM: usize = 32;

#[derive(Default)]
struct Uses(Vec<(Access, String)>);

impl Uses {
    fn add(&mut self, access: &Access, paths: &[&str]) {
        self.0.extend(paths.iter().map(|path| (access.clone(), path.to_string())));
    }

    fn write(&mut self, paths: &[&str]) {
        self.add(&Access::Write, paths);
    }

    fn change_all(&mut self, paths: &[&str]) {
        self.add(&Access::ChangeAll(Search::default()), paths);
    }

    fn read_all(&mut self, paths: &[&str]) {
        self.add(&Access::ReadAll, paths);
    }

    fn copy(&mut self, name: &str, sources: &[&str], target: &str) {
        if name == "mv" {
            self.write(sources);
            self.change_all(sources);
        } else if name != "ln" {
            self.read_all(sources);
        }
        self.write(&[target]);
        for source in sources {
            let inside = format!("{target}/{}", program_name(source));
            self.write(&[&inside]);
            self.change_all(&[&inside]);
        }
    }
}
