//! Data: the different ways to write one thing, which a deny rule takes for the same.

use crate::shell::is_listed;

/// Programs, or `git` with a subcommand, and their options: each a list of spellings.
const OPTIONS: &[(&str, &[&str])] = &[
    ("rm", &["-r -R --recursive", "-f --force", "-d --dir"]),
    ("cp", &["-r -R --recursive -a --archive", "-f --force"]),
    ("mv ln", &["-f --force", "-s --symbolic"]),
    ("chmod chown chgrp", &["-R --recursive"]),
    ("sed", &["-i --in-place"]),
    (
        "curl",
        &[
            "-X --request",
            "-d --data --data-raw --data-binary",
            "-T --upload-file",
            "-k --insecure",
        ],
    ),
    ("kill pkill killall", &["-9 -KILL -SIGKILL"]),
    ("npm pnpm", &["-g --global"]),
    ("docker podman", &["-f --force", "-a --all"]),
    ("git-push", &["-f --force --force-with-lease --mirror +", "-d --delete"]),
    ("git-clean", &["-f --force", "-x -X"]),
    ("git-commit", &["-n --no-verify", "-a --all"]),
    ("git-branch git-tag", &["-d --delete -D", "-f --force -D"]),
    ("git-add git-checkout git-rm git-switch", &["-f --force", "-A --all"]),
];

/// Programs, and a list of names for one of their subcommands.
const SUBCOMMANDS: &[(&str, &str)] = &[
    ("npm pnpm bun", "install i add"),
    ("npm pnpm bun", "uninstall remove rm un"),
    ("npm", "run run-script"),
    ("cargo", "remove rm"),
];

/// `pip` for `pip3`, and `python` for `python3.12`.
pub(super) fn without_version(program: &str) -> &str {
    let name = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if is_listed("pip python", name) { name } else { program }
}

/// What an option of `command` asks for, in one spelling: `-r` and `-f` for both `-Rf` and
/// `--recursive --force`. A long option may be abbreviated.
pub(super) fn meanings(command: &str, word: &str) -> Vec<String> {
    let rows = OPTIONS.iter().filter(|(commands, _)| is_listed(commands, command));
    let options: Vec<&str> = rows.flat_map(|(_, options)| options.iter().copied()).collect();
    let meanings_of = |name: &str| -> Vec<String> {
        let is_meant = |it: &str| {
            it == name || name.len() > 2 && name.starts_with("--") && it.starts_with(name)
        };
        let meant = options.iter().filter(|spellings| spellings.split(' ').any(is_meant));
        let known: Vec<_> = meant.filter_map(|it| it.split(' ').next()).map(String::from).collect();
        if known.is_empty() { vec![name.into()] } else { known }
    };
    let name = word.split('=').next().unwrap_or(word);
    match word.strip_prefix('-') {
        // `git push origin +main` forces.
        None if command == "git-push" => meanings_of("+"),
        None => vec![word.into()],
        Some(_) if name.starts_with("--") || options.iter().any(|it| is_listed(it, name)) => {
            meanings_of(name)
        }
        Some(letters) => {
            letters.chars().flat_map(|letter| meanings_of(&format!("-{letter}"))).collect()
        }
    }
}

/// Whether two operands of `program` name one subcommand, or one path as `src` and `./src/` do.
pub(super) fn is_same_operand(program: &str, one: &str, other: &str) -> bool {
    let parts = |path| std::path::Path::new(path).components().filter(|it| it.as_os_str() != ".");
    let names_both = |(programs, names): &(&str, &str)| {
        is_listed(programs, program) && is_listed(names, one) && is_listed(names, other)
    };
    !other.is_empty() && parts(one).eq(parts(other)) || SUBCOMMANDS.iter().any(names_both)
}
