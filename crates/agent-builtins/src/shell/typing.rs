//! What typing into a program amounts to: for a shell it is a command. Any other program may run
//! what it is given too, as a REPL does, so typing there is judged as starting the program again.

use std::path::Path;

use agent_tools::{Effect, Effects};

use super::terminal::Terminal;

const SHELLS: [&str; 10] = ["ash", "bash", "csh", "dash", "fish", "ksh", "nu", "sh", "tcsh", "zsh"];
/// Programs that pass keys on to a shell which is not among their own processes, or not visibly so.
const LEAD_TO_SHELL: [&str; 8] = ["doas", "mosh", "screen", "script", "ssh", "su", "sudo", "tmux"];
/// Ctrl+C and Ctrl+D.
const STOP_KEYS: [&str; 2] = ["\x03", "\x04"];

/// Input for one job.
pub(super) struct Typing {
    pub(super) effects: Effects,
    /// What the terminal's unfinished line is afterwards.
    pub(super) unfinished_line: String,
}

impl Typing {
    /// `line` started the job, and commands are judged from `workspace`. The error is for the model.
    pub(super) fn new(
        input: &str,
        terminal: &Terminal,
        line: &str,
        workspace: &Path,
    ) -> Result<Self, String> {
        let programs = terminal.processes.programs();
        let shell = programs.iter().rfind(|it| reads_commands(&it.words));
        // Keys wait in the terminal, so a shell that the line has yet to start would get them too.
        let mut commands = line.split([';', '&', '|', '(', ')', '\n']);
        let starts_shell =
            commands.any(|it| reads_commands(&it.split_whitespace().collect::<Vec<_>>()));
        let earlier = terminal.unfinished_line.lock().clone();
        let keys = Effect::Input(input.into());
        if STOP_KEYS.contains(&input) {
            let unfinished_line = if input == STOP_KEYS[0] { String::new() } else { earlier };
            return Ok(Self { effects: keys.into(), unfinished_line });
        }
        if shell.is_none() && !starts_shell {
            let folder = terminal.started_in.clone().filter(|it| it != workspace);
            let program = terminal.confinement.effects_of(line, folder);
            return Ok(Self { effects: program.chain([keys]).collect(), unfinished_line: earlier });
        }

        let typed = earlier + &input.replace("\r\n", "\n").replace('\r', "\n");
        if typed.contains(|it: char| it.is_control() && it != '\n') || recalls_history(&typed) {
            return Err(
                "Not sent: a shell takes plain lines, or Ctrl+C or Ctrl+D alone. Tab, other \
                keys and `!` could make it run something other than what was typed."
                    .into(),
            );
        }
        let folder = shell.and_then(|it| it.folder.clone());
        let folder = folder.filter(|it| workspace.canonicalize().ok().as_ref() != Some(it));
        let effects = terminal.confinement.effects_of(typed.trim_end(), folder).collect();
        Ok(Self { effects, unfinished_line: unfinished_part(&typed).into() })
    }
}

/// Whether these words start a shell that runs what is typed, and not a script.
fn reads_commands(words: &[impl AsRef<str>]) -> bool {
    let words: Vec<_> = words.iter().map(|it| it.as_ref().trim_matches(['"', '\''])).collect();
    // A login shell's name starts with a dash.
    let names = || words.iter().map(|it| it.rsplit('/').next().unwrap_or(it));
    let is_shell = |name: &str| SHELLS.contains(&name) || name == "-bash" || name == "-zsh";
    if names().next().is_some_and(|name| LEAD_TO_SHELL.contains(&name)) {
        return true;
    }
    let Some(at) = names().position(is_shell) else { return false };
    let is_plain_option = |word: &&&str| match word.strip_prefix('-') {
        Some("-norc" | "-noprofile" | "-login") => true,
        Some(letters) => letters.chars().all(|it| "celuvx".contains(it)),
        None => false,
    };
    let first_operand = words[at + 1..].iter().find(|word| !is_plain_option(word));
    let has_script = words[at + 1..].contains(&"-c")
        || first_operand.is_some_and(|word| {
            word.starts_with(|it: char| it.is_alphabetic() || "./~_$".contains(it))
                && !word.starts_with("/dev/")
        });
    !has_script
}

/// An interactive shell replaces `!word`, and a line such as `^old^new`, with an earlier command.
fn recalls_history(typed: &str) -> bool {
    let outside_single_quotes = typed.split('\'').step_by(2);
    let recalls = |text: &str| {
        text.match_indices('!').any(|(at, _)| {
            !text[..at].ends_with(['$', '\\'])
                && text[at + 1..].starts_with(|it: char| !" \n=(\"".contains(it))
        })
    };
    outside_single_quotes.into_iter().any(recalls)
        || typed.lines().any(|line| line.starts_with('^'))
}

/// What follows the last line break that ends a command. It is judged again with the next input.
fn unfinished_part(typed: &str) -> &str {
    let (mut start, mut quote, mut chars) = (0, None, typed.char_indices());
    while let Some((at, char)) = chars.next() {
        match (char, quote) {
            ('\\', None | Some('"')) => _ = chars.next(),
            ('\'' | '"' | '`', None) => quote = Some(char),
            ('\n', None) if !typed[..at].trim_end().ends_with(['|', '&']) => start = at + 1,
            _ if quote == Some(char) => quote = None,
            _ => {}
        }
    }
    &typed[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_is_told_from_a_script() {
        let check = |line: &str| reads_commands(&line.split(' ').collect::<Vec<_>>());
        for line in [
            "bash",
            "/bin/sh -i",
            "env A=1 zsh -l",
            "bash --rcfile x",
            "sh -s a",
            "sh /dev/stdin",
            "ssh host",
            "docker exec -it db sh",
            "bash 2>",
        ] {
            assert!(check(line), "{line}");
        }
        for line in
            ["python3", "sh install.sh", "bash -e ./setup", "bash --noprofile --norc -c -- pdb"]
        {
            assert!(!check(line), "{line}");
        }
    }

    #[test]
    fn a_command_is_unfinished_until_a_line_break_ends_it() {
        for (typed, rest) in [
            ("ls\n", ""),
            ("ls\nrm -r", "rm -r"),
            ("rm \\\n", "rm \\\n"),
            ("a\nrm 'x\n", "rm 'x\n"),
            ("ls |\n", "ls |\n"),
        ] {
            assert_eq!(unfinished_part(typed), rest);
        }
    }
}
