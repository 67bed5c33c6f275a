//! `/init` and `/remember`: the commands that write the project's `AGENTS.md`.

use std::fs::OpenOptions;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use agent_builtins::decode_text;

use crate::coding::context::repository_root;
use crate::commands::{Action, Command};

const FILE_NAME: &str = "AGENTS.md";
const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// `/init [NOTES]`: asks the model to draft the repository's `AGENTS.md`, or to improve the one
/// that is nearest to `folder`.
pub fn init_command(folder: impl AsRef<Path>) -> Command {
    let folder = folder.as_ref().to_owned();
    Command::new("init [NOTES]", "Draft an AGENTS.md for this repository", move |it| {
        let prompt = format!(
            "Write {}, the notes that a coding agent reads before it works in this repository. \
             First look at the README, build files, CI set-up, any rules for other agents, and the \
             layout. Then state the exact commands to build, lint and test (one test too), the \
             architecture that no single file shows, and the conventions that a newcomer would \
             break. Keep it under 60 lines, with no general advice and nothing that you did not \
             see. If the file exists, read it and improve it, keeping what is still true.\n\n{}",
            rules_file(&folder).display(),
            it.arguments
        );
        async move { Ok(Action::Prompt(prompt.trim_end().into())) }
    })
}

/// `/remember TEXT`: adds a line to the file that [`init_command`] writes.
pub fn remember_command(folder: impl AsRef<Path>) -> Command {
    let folder = folder.as_ref().to_owned();
    Command::new("remember TEXT", "Add a line to AGENTS.md", move |it| {
        let file = rules_file(&folder);
        async move {
            let words: Vec<&str> = it.arguments.split_whitespace().collect();
            if words.is_empty() {
                return Err(
                    "say what to remember, as in: /remember run tests with `make check`".into()
                );
            }
            let line = format!("- {}", words.join(" "));
            let adding = tokio::task::spawn_blocking(move || match append(&file, &line) {
                Ok(()) => Ok(format!("Added to {}: {line}", file.display())),
                Err(error) => Err(format!("{} was not changed: {error}", file.display())),
            });
            Ok(Action::Show(adding.await??))
        }
    })
}

/// The nearest one from `folder` up to the top of its repository, or else a new one at the top.
fn rules_file(folder: &Path) -> PathBuf {
    let root = repository_root(folder).unwrap_or(folder);
    let mut upward = folder.ancestors().take_while(|above| above.starts_with(root));
    upward.find(|above| above.join(FILE_NAME).exists()).unwrap_or(root).join(FILE_NAME)
}

/// Adds `line` in the file's own encoding and line endings.
fn append(path: &Path, line: &str) -> io::Result<()> {
    // A cloned repository could otherwise link this file to a shell's start-up script.
    if path.is_symlink() && path.canonicalize()?.extension().is_none_or(|it| it != "md") {
        return Err(io::Error::other("it is a link, and not to a .md file"));
    }
    if path.metadata().is_ok_and(|it| !it.is_file() || it.len() > MAX_FILE_BYTES) {
        return Err(io::Error::other("it is not a regular file of at most 1 MiB"));
    }
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;

    let is_crlf =
        [&b"\r\n"[..], b"\r\0\n"].iter().any(|it| old.windows(it.len()).any(|w| w == *it));
    let newline = if is_crlf { "\r\n" } else { "\n" };
    let is_mid_line = decode_text(&old).chars().next_back().is_some_and(|last| last != '\n');
    let added = format!("{}{line}{newline}", if is_mid_line { newline } else { "" });
    file.write_all(&encode_like(&old, &added).ok_or_else(|| {
        io::Error::other("this text cannot be added in its encoding; save the file as UTF-8")
    })?)
}

fn encode_like(old: &[u8], text: &str) -> Option<Vec<u8>> {
    match old {
        [0xff, 0xfe, 0, 0, ..] => None,
        [0xff, 0xfe, ..] => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        [0xfe, 0xff, ..] => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        _ if old.contains(&0) => None,
        // ASCII is the same in every legacy encoding that is read.
        _ => (text.is_ascii() || str::from_utf8(old).is_ok()).then(|| text.into()),
    }
}
