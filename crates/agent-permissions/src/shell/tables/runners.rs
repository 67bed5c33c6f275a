//! Data: programs that run other commands, and programs that change the files they are given.

use crate::shell::is_listed;

/// A program that runs the command in its arguments and adds no effect of its own.
pub(crate) struct Wrapper {
    name: &'static str,
    /// Harmless options without a value.
    pub(crate) plain: &'static str,
    /// Harmless options with one.
    pub(crate) options_with_value: &'static str,
    /// How many operands come before the command.
    pub(crate) operands: usize,
}

const fn wraps(
    name: &'static str,
    plain: &'static str,
    options_with_value: &'static str,
) -> Wrapper {
    Wrapper { name, plain, options_with_value, operands: 0 }
}

pub(crate) const XARGS: Wrapper =
    wraps("xargs", "-0 -r -t --null --no-run-if-empty", "-I -n -L -P --max-args");

const WRAPPERS: &[Wrapper] = &[
    wraps("builtin", "", ""),
    wraps("command", "-p", ""),
    wraps("env", "", ""),
    wraps("exec", "", ""),
    wraps("nice", "", "-n --adjustment"),
    wraps("nohup", "", ""),
    wraps("stdbuf", "", "-i -o -e"),
    wraps("time", "-p", ""),
    Wrapper { operands: 1, ..wraps("timeout", "--foreground --preserve-status", "-k -s --signal") },
    XARGS,
];

/// Programs and keywords that run their arguments in some other way. Each needs a rule of its
/// own, and deny rules look at all of its arguments.
pub(crate) const LAUNCHERS: &str = "! { alias busybox caffeinate chroot chrt coproc do doas elif \
    else flock if ionice ltrace nsenter parallel pkexec runuser script setsid ssh strace su sudo \
    taskset then unbuffer unshare until watch while";

pub(crate) const SHELLS: &str = "bash sh dash ash ksh zsh fish source .";

/// Only a program in one of these is taken to be the one that its name suggests.
pub(crate) const SYSTEM_FOLDERS: &str = "/bin/ /usr/bin/";

/// Programs that change each of their operands.
pub(crate) const CHANGE_OPERANDS: &str = "bzip2 chgrp chmod chown dos2unix gunzip gzip mkdir rm rmdir shred sponge tee touch truncate unlink xz";

/// Programs, and their options that name a file or folder to write to.
pub(crate) const OUTPUT_OPTIONS: &[(&str, &str)] = &[
    ("cp install ln mv", "-t --target-directory"),
    ("cc clang curl gcc patch sort", "-o --output"),
    ("tar", "-C --directory"),
    ("unzip", "-d"),
    ("wget", "-O -P --output-document --directory-prefix"),
];

/// Programs that write to their last operand, or into it.
pub(crate) const WRITE_LAST_OPERAND: &str = "cp install ln mv rsync";

/// Variables that change how output looks, and not what runs.
const HARMLESS_VARIABLES: &str = "CARGO_TERM_COLOR CI CLICOLOR COLUMNS FORCE_COLOR LANG LC_ALL \
    LC_COLLATE LC_CTYPE NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG \
    TERM TZ";

pub(crate) fn wrapper(name: &str) -> Option<&'static Wrapper> {
    WRAPPERS.iter().find(|wrapper| wrapper.name == name)
}

pub(crate) fn is_harmless(variable: &str, value: &str) -> bool {
    is_listed(HARMLESS_VARIABLES, variable) && !value.contains('/')
        || is_listed("GIT_PAGER PAGER", variable) && value == "cat"
}
