//! The rules files: the user's own, then the project's from its root down to the working folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_builtins::read_text;

const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_FILE_BYTES: usize = 32 * 1024;
const MAX_TOTAL_BYTES: usize = 96 * 1024;
const TIME_LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Rules {
    pub(super) text: Option<String>,
    pub(super) warnings: Vec<String>,
}

pub(super) async fn gather(user_rules: Option<PathBuf>, root: &Path, folder: &Path) -> Rules {
    let (root, folder) = (root.to_owned(), folder.to_owned());
    let reading = tokio::task::spawn_blocking(move || read_all(user_rules, &root, &folder));
    match tokio::time::timeout(TIME_LIMIT, reading).await {
        Ok(Ok(rules)) => rules,
        _ => Rules {
            text: None,
            warnings: vec![format!("the rules files could not be read in {TIME_LIMIT:?}")],
        },
    }
}

fn read_all(user_rules: Option<PathBuf>, root: &Path, folder: &Path) -> Rules {
    let mut warnings = Vec::new();
    // The user's own and the nearest matter most, so they have first claim on the space.
    let nearest_first = folder.ancestors().take_while(|folder| folder.starts_with(root));
    let project_files =
        nearest_first.flat_map(|folder| FILE_NAMES.iter().rev().map(|name| folder.join(name)));
    let mut files: Vec<(PathBuf, String)> = Vec::new();
    let mut room = MAX_TOTAL_BYTES;
    for path in user_rules.iter().cloned().chain(project_files) {
        if Some(&path) != user_rules.as_ref() && is_unsafe_link(&path, root) {
            warnings.push(format!(
                "{} was skipped: it links outside the project, and not to a .md file",
                path.display()
            ));
        } else if let Some(text) = read_one(&path, room.min(MAX_FILE_BYTES), &mut warnings)
            && files.iter().all(|(_, seen)| *seen != text)
        {
            room = room.saturating_sub(text.len());
            files.push((path, text));
        }
    }
    let own = usize::from(files.first().is_some_and(|(path, _)| Some(path) == user_rules.as_ref()));
    files[own..].reverse();

    let quoted: String =
        files.iter().map(|(path, text)| format!("\n\n## {}\n{text}", path.display())).collect();
    let text = (!files.is_empty())
        .then(|| format!("Follow these rules. Where they differ, a later file wins.{quoted}"));
    Rules { text, warnings }
}

/// Whether `path` links outside the project, to something other than Markdown.
///
/// A cloned repository could otherwise link its rules to a key file, and have that sent.
fn is_unsafe_link(path: &Path, root: &Path) -> bool {
    let (true, Ok(target), Ok(root)) =
        (path.is_symlink(), path.canonicalize(), root.canonicalize())
    else {
        return false;
    };
    !target.starts_with(root) && target.extension().is_none_or(|extension| extension != "md")
}

fn read_one(path: &Path, limit: usize, warnings: &mut Vec<String>) -> Option<String> {
    match read_text(path, limit) {
        Ok(file) if file.is_cut => {
            let name = path.display();
            warnings.push(if limit < MAX_FILE_BYTES {
                let total = MAX_TOTAL_BYTES >> 10;
                format!("{name} is cut, since all rules files share {total} KiB; shorten them")
            } else {
                format!("only the first {limit} bytes of {name} are given to the model; shorten it")
            });
            Some(format!("{}\n[The file is cut here. Read it for the rest.]", file.text))
        }
        Ok(file) => Some(file.text.trim().to_owned()).filter(|text| !text.is_empty()),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            None
        }
        Err(error) => {
            warnings.push(format!("{} was skipped: {error}", path.display()));
            None
        }
    }
}
