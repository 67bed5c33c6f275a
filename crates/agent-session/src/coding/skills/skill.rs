//! One skill: what is listed of it, and the instructions that are read when it is used.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_builtins::read_text;

use super::fields::FrontMatter;
use crate::coding::front_matter;

/// The front matter must end within this much of the file.
const MAX_HEAD_BYTES: usize = 32 * 1024;
const MAX_FILE_BYTES: usize = 1024 * 1024;
/// This leaves room for the heading under the cap on a tool's output.
const MAX_BODY_BYTES: usize = 48_000;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;

#[derive(Debug)]
pub(super) struct Skill {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) folder: PathBuf,
    pub(super) for_model: bool,
    pub(super) for_user: bool,
    file: PathBuf,
}

impl Skill {
    pub(super) fn read(file: &Path, warnings: &mut Vec<String>) -> Result<Self, String> {
        let head = read_text(file, MAX_HEAD_BYTES).map_err(|error| error.to_string())?.text;
        let fields = FrontMatter::parse(front_matter::split(&head)?.0)?;
        if let Some(key) = fields.needs_quotes {
            warnings.push(format!(
                "{}: `{key}` is not valid YAML and was read as plain text; put it in quotes",
                file.display()
            ));
        }
        let description = one_line(&fields.description);
        if description.is_empty() {
            return Err("its front matter has no `description`; add one".into());
        }
        let folder = file.parent().unwrap_or(file);
        let folder_name =
            folder.file_name().unwrap_or_default().to_string_lossy().replace(' ', "-");
        let name = [fields.name.trim(), &folder_name].into_iter().find(|name| is_name(name));
        let name = name.ok_or_else(|| {
            format!("give it a `name` of at most {MAX_NAME_CHARS} letters, digits, `-` or `_`")
        })?;
        Ok(Self {
            name: name.into(),
            description,
            folder: folder.into(),
            for_model: fields.for_model,
            for_user: fields.for_user,
            file: file.into(),
        })
    }

    /// The body as it is on disk now, with `arguments` filled in.
    pub(super) async fn instructions(self: Arc<Self>, arguments: String) -> Result<String, String> {
        let reading = tokio::task::spawn_blocking(move || {
            let body = self.body().map_err(|why| format!("{}: {why}", self.file.display()))?;
            Ok(self.fill_in(&body, &arguments))
        });
        reading.await.map_err(|error| error.to_string())?
    }

    fn body(&self) -> Result<String, String> {
        let text = read_text(&self.file, MAX_FILE_BYTES).map_err(|error| error.to_string())?.text;
        let body = front_matter::split(&text)?.1.trim();
        Ok(match &body[..body.floor_char_boundary(MAX_BODY_BYTES)] {
            kept if kept.len() < body.len() => {
                format!("{kept}\n[Cut here. Read {} for the rest.]", self.file.display())
            }
            whole => whole.into(),
        })
    }

    fn fill_in(&self, body: &str, arguments: &str) -> String {
        let folder = self.folder.display().to_string();
        let mut text = format!(
            "Instructions of the skill `{}`. Its files are in {folder}\n\n{}",
            self.name,
            body.replace("${CLAUDE_SKILL_DIR}", &folder).replace("$ARGUMENTS", arguments)
        );
        if !arguments.is_empty() && !body.contains("$ARGUMENTS") {
            text += &format!("\n\nARGUMENTS: {arguments}");
        }
        text
    }
}

/// Whether it can be typed after a slash.
pub(in crate::coding) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&name.chars().count())
        && name.chars().all(|it| it.is_alphanumeric() || "-_.:".contains(it))
}

fn one_line(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    words.join(" ").chars().filter(|it| !it.is_control()).take(MAX_DESCRIPTION_CHARS).collect()
}
