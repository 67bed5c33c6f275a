//! Data: the programs that only read, and the options that make them do more.

use super::Operands::{Anything, Contents, Names, Text};
use super::{Reader, no_operands, programs};
use crate::shell::arguments::Arguments;
use crate::shell::programs::as_assignment;
use crate::shell::{Word, is_listed, scripts, searches};

const READERS: &[Reader] = &[
    programs("echo true false : basename dirname exit continue break", Anything),
    programs("pwd whoami id groups uname arch nproc uptime free locale getconf tty", Text),
    programs("which type whereis printenv seq sleep expr tr pgrep", Text),
    Reader {
        options_with_value: "-o -p -u -C --sort",
        check: shows_no_environment,
        ..programs("ps", Text)
    },
    Reader { check: prints_only, ..programs("printf", Anything) },
    Reader { only: Some("-0"), check: no_operands, ..programs("env", Text) },
    Reader { only: Some("-f -s -i -I"), check: no_operands, ..programs("hostname", Text) },
    Reader { only: Some("-v -V"), check: only_looks_up, ..programs("command", Text) },
    Reader {
        only: Some("-e -u -x"),
        options_with_value: "-o",
        check: only_sets_error_options,
        ..programs("set", Text)
    },
    Reader { check: exports_harmless, ..programs("export", Text) },
    Reader {
        only: Some("-u -R -I --utc --iso-8601 --rfc-3339"),
        options_with_value: "-d --date",
        check: |arguments, _| arguments.operands.iter().all(|word| word.text.starts_with('+')),
        ..programs("date", Text)
    },
    // `-v` and, in `[[`, comparisons of numbers evaluate their operands as code.
    Reader { check: |_, words| lacks(words, "-v -R"), ..programs("test [", Names) },
    Reader {
        check: |_, words| lacks(words, "-v -R -eq -ne -lt -le -gt -ge"),
        ..programs("[[", Names)
    },
    Reader {
        writing: "-L --dereference",
        options_with_value: "-I --ignore --hide",
        ..programs("ls", Names)
    },
    programs("stat readlink realpath df", Names),
    Reader {
        writing: "-L --dereference --files0-from -X --exclude-from",
        options_with_value: "-d --max-depth --exclude",
        ..programs("du", Names)
    },
    Reader { writing: "-o -R -l --fromfile --fromtabfile", ..programs("tree", Names) },
    Reader {
        writing: "-x -X --exec --exec-batch -l --list-details -L --follow",
        options_with_value: "-e --extension -t --type -d --max-depth -E --exclude",
        ..programs("fd fdfind", Names)
    },
    programs("cat tac rev nl comm cmp fold expand od hexdump cksum", Contents),
    Reader { options_with_value: "-n -c --lines --bytes", ..programs("head tail", Contents) },
    Reader { options_with_value: "-d -f -c -b --delimiter --fields", ..programs("cut", Contents) },
    Reader { options_with_value: "-d", ..programs("paste", Contents) },
    Reader { options_with_value: "-t", ..programs("join", Contents) },
    Reader { options_with_value: "-s", ..programs("column", Contents) },
    Reader {
        check: |_, words| !words.iter().any(|w| w.text.starts_with('@')),
        ..programs("strings", Contents)
    },
    Reader { writing: "--files0-from", ..programs("wc", Contents) },
    Reader { writing: "-o --output", ..programs("base64", Contents) },
    Reader {
        writing: "-c --check",
        ..programs("md5sum sha1sum sha256sum sha512sum shasum", Contents)
    },
    Reader {
        writing: "-C --compile -f --files-from -m --magic-file -z -Z --uncompress",
        ..programs("file", Contents)
    },
    Reader {
        writing: "-o --output -T --temporary-directory --compress-program --files0-from",
        options_with_value: "-k -t --key --field-separator",
        ..programs("sort", Contents)
    },
    Reader {
        options_with_value: "-f -s -w",
        check: has_no_output_file,
        ..programs("uniq", Contents)
    },
    Reader {
        only: Some("-p -u -b -i"),
        options_with_value: "-l -s -c -g",
        // It has no clusters: `-ps` is one option, and takes no value.
        check: |arguments, words| {
            has_no_output_file(arguments, words)
                && words.iter().all(|word| !word.text.starts_with('-') || word.text.len() == 2)
        },
        ..programs("xxd", Contents)
    },
    Reader {
        writing: "-l --paginate",
        options_with_value: "-U -C -x -I --exclude",
        search: searches::diff,
        ..programs("diff", Contents)
    },
    Reader {
        options_with_value: "-e -A -B -C -m -d -D --regexp --include --exclude --exclude-dir --max-count \
            --context --after-context --before-context",
        pattern_unless: Some("-e -f --regexp --file --exclude-from"),
        search: searches::grep,
        ..programs("grep egrep fgrep", Contents)
    },
    Reader {
        writing: "--pre --hostname-bin -z --search-zip",
        options_with_value: "-e -A -B -C -m -M -d -g -t -T -r -j -E --regexp --glob --iglob --type --type-not \
            --replace --max-count --max-depth --context --color --sort",
        pattern_unless: Some("-e -f --regexp --file --files --ignore-file"),
        prefers_pipe: true,
        search: searches::ripgrep,
        ..programs("rg", Contents)
    },
    Reader {
        only: Some("-n -E -r -s -u -z --quiet --silent --regexp-extended"),
        options_with_value: "-e --expression",
        pattern_unless: Some("-e --expression"),
        check: scripts::sed_only_prints,
        ..programs("sed", Contents)
    },
    Reader {
        only: Some(""),
        options_with_value: "-F -v",
        pattern_unless: Some(""),
        check: scripts::awk_only_prints,
        ..programs("awk gawk mawk", Contents)
    },
    Reader {
        writing: "-f --from-file -L --library-path --run-tests",
        pattern_unless: Some("--slurpfile --rawfile"),
        check: loads_no_module,
        ..programs("jq", Contents)
    },
];

/// Programs that do nothing else when `--version` is their one argument.
const VERSIONED: &str = "bash cargo cc clang cmake curl docker g++ gcc git java javac jq make node \
    npm perl pip pip3 python python3 rg ruby rustc rustup uv";

/// The readers that `xargs` and `find -exec` may hand file names to.
pub(crate) const SAFE_WITH_FILE_NAMES: &str =
    "basename cat dirname du echo egrep fgrep file grep head ls md5sum sha256sum stat tail wc";

/// The parts of a `find` expression that write, or that leave the folders it was given.
pub(crate) const FIND_WRITING: &str = "-delete -fls -fprint -fprint0 -fprintf -execdir -ok -okdir \
    -files0-from -follow -H -L -P -D -O0 -O1 -O2 -O3 -E -X -d -f -s -x --";

pub(crate) const FIND_RUNNING: &str = "-exec -execdir -ok -okdir";

pub(in crate::shell) fn reader(name: &str) -> Option<&'static Reader> {
    READERS.iter().find(|reader| is_listed(reader.names, name))
}

pub(crate) fn asks_version(name: &str, words: &[Word]) -> bool {
    let [word] = words else { return false };
    word.is("--version") && is_listed(VERSIONED, name)
        || word.is("-V") && is_listed("cargo python python3 rustc", name)
        || word.is("-v") && is_listed("node npm", name)
        || word.is("version") && is_listed("git go", name)
}

fn lacks(words: &[Word], forbidden: &str) -> bool {
    !words.iter().any(|word| is_listed(forbidden, &word.text))
}

fn mentions(words: &[Word], text: &str) -> bool {
    words.iter().any(|word| word.text.contains(text))
}

/// In jq, `include` loads a file, and `.include` is only a key.
fn loads_no_module(_: &Arguments, words: &[Word]) -> bool {
    let mut names =
        words.iter().flat_map(|word| word.text.split(|c: char| c != '.' && !c.is_alphabetic()));
    !names.any(|name| is_listed("import include", name))
}

/// `printf -v` and `%n` assign to a variable.
fn prints_only(_: &Arguments, words: &[Word]) -> bool {
    let Some(format) = words.first().and_then(Word::known) else { return false };
    let is_modifier = |c: char| c.is_ascii_digit() || "-+ #'*.hjlLtz".contains(c);
    let mut conversions = format.split('%').skip(1);
    !format.starts_with('-')
        && !conversions.any(|text| text.trim_start_matches(is_modifier).starts_with('n'))
}

/// `ps e` shows the environment of other processes, and with it the agent's provider keys.
fn shows_no_environment(arguments: &Arguments, words: &[Word]) -> bool {
    let is_usual = |word: &Word| is_listed("-e -ef -eo -efww", &word.text);
    let is_cluster = |word: &&Word| word.text.starts_with('-') && !word.text.starts_with("--");
    let mut letters = words.iter().filter(is_cluster).chain(arguments.operands.iter().copied());
    let is_bsd_style = !arguments.operands.is_empty() || arguments.has("-x");
    !mentions(words, "env")
        && letters.all(|word| !word.text.contains(['e', 'E']) || is_usual(word) && !is_bsd_style)
}

fn only_looks_up(_: &Arguments, words: &[Word]) -> bool {
    words.first().is_some_and(|word| word.is("-v") || word.is("-V"))
}

fn only_sets_error_options(arguments: &Arguments, _: &[Word]) -> bool {
    arguments.operands.is_empty()
        && arguments.values("-o").all(|name| is_listed("errexit nounset pipefail xtrace", name))
}

fn exports_harmless(_: &Arguments, words: &[Word]) -> bool {
    words.iter().all(|word| {
        as_assignment(word).is_some_and(|(name, value)| super::is_harmless(name, value))
    })
}

/// A second operand is a file to write. So is any word after the first operand, on systems where
/// options must come first.
fn has_no_output_file(arguments: &Arguments, words: &[Word]) -> bool {
    match arguments.operands[..] {
        [] => true,
        [only] => words.last().is_some_and(|last| std::ptr::eq(last, only)),
        _ => false,
    }
}
