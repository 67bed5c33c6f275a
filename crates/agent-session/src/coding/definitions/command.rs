//! A command's file, and the prompt that it makes.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use agent_loop::RunOptions;
use regex::Regex;

use super::Document;
use super::arguments::Arguments;
use super::shell_lines::ShellLines;
use crate::coding::front_matter;
use crate::coding::skills::is_name;
use crate::commands::{Action, Command, CommandError, Invocation};
use crate::excerpt;

pub(super) const FIELDS: &[&str] =
    &["description", "argument-hint", "arguments", "disable-model-invocation"];
const MAX_SHELL_LINES: usize = 32;

/// `` !`command` `` at the start of a word, or a block that is fenced with `` ```! ``.
static SHELL_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|[ \t])!`([^`\n]+)`|^```![ \t]*\n((?s).*?)\n```")
        .expect("the pattern is constant, and valid")
});

#[derive(Clone, Debug)]
pub(super) struct CommandFile {
    pub(super) name: String,
    hint: String,
    summary: String,
    argument_names: Vec<String>,
    body: Arc<str>,
}

impl CommandFile {
    /// A file in a subfolder of `folder` is named `SUBFOLDER:FILE`.
    pub(super) fn read(document: &Document, folder: &Path) -> Result<Self, String> {
        let path = document.path.strip_prefix(folder).unwrap_or(document.path).with_extension("");
        let name = path.to_string_lossy().replace('/', ":").replace(' ', "-");
        if !is_name(&name) {
            return Err("name it with letters, digits, `-` and `_`".into());
        }
        let description = front_matter::text(document.fields, "description");
        let Some(first_line) = document.body.lines().next() else {
            return Err("it holds no prompt".into());
        };
        let summary =
            if description.is_empty() { first_line.trim_start_matches('#') } else { &description };
        Ok(Self {
            name,
            hint: excerpt(&front_matter::text(document.fields, "argument-hint")),
            summary: excerpt(summary),
            argument_names: document.words("arguments").unwrap_or_default(),
            body: document.body.into(),
        })
    }

    pub(super) fn into_command(self) -> Command {
        let usage = format!("{} {}", self.name, self.hint);
        Command::new(usage.trim_end(), self.summary.clone(), move |it| {
            let file = self.clone();
            async move { file.run(&it) }
        })
    }

    /// Shell lines are found before the arguments are put in, so that an argument cannot add one.
    fn run(&self, it: &Invocation) -> Result<Action, CommandError> {
        let arguments = Arguments::new(&it.arguments, &self.argument_names, &self.body);
        let mut prompt = arguments.fill_text(&self.body);
        if !it.arguments.is_empty() && !arguments.are_used_in(&self.body) {
            prompt += &format!("\n\nARGUMENTS: {}", it.arguments);
        }
        let found = SHELL_LINE.captures_iter(&self.body).filter_map(|it| it.get(1).or(it.get(2)));
        let lines: Vec<String> =
            found.map(|line| arguments.fill_shell_line(line.as_str())).collect();
        if lines.is_empty() {
            return Ok(Action::Prompt(prompt.into()));
        }
        if lines.len() > MAX_SHELL_LINES {
            return Err(format!(
                "/{} has over {MAX_SHELL_LINES} shell lines; join some",
                self.name
            )
            .into());
        }
        let options = RunOptions::new().hook(ShellLines::new(lines));
        Ok(Action::Watch(it.session.run_turn_with(it.whole_prompt(prompt), options)?))
    }
}
