//! Slash commands and sub-agents that are defined in Markdown files, in Claude Code's format.
//!
//! ```
//! use agent_session::{commands::Commands, definitions::Definitions, sub_agent::Task};
//!
//! let definitions = Definitions::load(["/project/.agents"]);
//! let warnings = definitions.add_commands(&Commands::new());
//! let task = Task::new().with_agents(definitions.agents());
//! ```

mod agent;
mod arguments;
mod command;
mod shell_lines;
mod tool_names;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_builtins::read_text;

use self::command::CommandFile;
#[doc(hidden)]
pub use self::tool_names::tools_named;
use super::{front_matter, markdown_files};
use crate::commands::Commands;
use crate::sub_agent::NamedAgent;

const MAX_FILE_BYTES: usize = 256 * 1024;

/// The commands and sub-agents found in some folders.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Definitions {
    commands: Vec<CommandFile>,
    agents: Vec<NamedAgent>,
    report: Vec<String>,
    warnings: Vec<String>,
    /// The files that set each field which is meant as a guard, and has no effect here.
    unused_guards: BTreeMap<String, Vec<PathBuf>>,
}

/// One file, split at the end of its front matter.
struct Document<'a> {
    path: &'a Path,
    fields: &'a str,
    body: &'a str,
}

impl Definitions {
    /// Reads `commands/` and `agents/` in each folder, which need not exist. Of two with one name,
    /// the first wins. This blocks while it reads.
    pub fn load(folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut found = Self::default();
        for folder in folders {
            found.read_each(folder.as_ref().join("commands"), Self::add_command);
            found.read_each(folder.as_ref().join("agents"), Self::add_agent);
        }
        for (key, files) in &found.unused_guards {
            let place = match &files[..] {
                [only] => only.display().to_string(),
                _ => format!("{} commands or sub-agents, which `agent doctor` lists", files.len()),
            };
            found.warnings.push(format!("`{key}` has no effect in {place}"));
        }
        found
    }

    /// `add` says what it took from a file, or why it cannot be used.
    fn read_each(
        &mut self,
        folder: PathBuf,
        add: fn(&mut Self, &Document, &Path) -> Result<String, String>,
    ) {
        let mut problems = Vec::new();
        for path in markdown_files::under(&folder, &mut problems) {
            let read = read_text(&path, MAX_FILE_BYTES).map_err(|error| error.to_string());
            let taken = read.and_then(|file| {
                if file.is_cut {
                    return Err(format!("it is over {} KiB; shorten it", MAX_FILE_BYTES >> 10));
                }
                let (fields, body) = front_matter::split_optional(&file.text)?;
                add(self, &Document { path: &path, fields, body: body.trim() }, &folder)
            });
            match taken {
                Ok(what) => self.report.push(format!("{}: {what}", path.display())),
                Err(why) => problems.push(format!("{} was skipped: {why}", path.display())),
            }
        }
        self.report.extend(problems.iter().cloned());
        self.warnings.extend(problems);
    }

    fn add_command(&mut self, document: &Document, folder: &Path) -> Result<String, String> {
        let command = CommandFile::read(document, folder)?;
        if self.commands.iter().any(|known| known.name == command.name) {
            return Ok(format!("not taken, since another file defines /{}", command.name));
        }
        self.note_unused_guards(document, &["hooks", "disallowed-tools"]);
        let taken = format!("/{}{}", command.name, document.unused(command::FIELDS));
        self.commands.push(command);
        Ok(taken)
    }

    fn add_agent(&mut self, document: &Document, _: &Path) -> Result<String, String> {
        if document.fields.trim().is_empty() {
            return Ok("not taken, since it has no front matter".into());
        }
        let (agent, left_out) = agent::read(document)?;
        if self.agents.iter().any(|known| known.name == agent.name) {
            return Ok(format!("not taken, since another file defines `{}`", agent.name));
        }
        self.note_unused_guards(
            document,
            &["hooks", "isolation", "disallowed-tools", "allowed-tools"],
        );
        let mut taken = format!("the sub-agent `{}`{}", agent.name, document.unused(agent::FIELDS));
        if !left_out.is_empty() {
            taken += &format!("; tools left out: {}", left_out.join(", "));
        }
        self.agents.push(agent);
        Ok(taken)
    }

    fn note_unused_guards(&mut self, document: &Document, guards: &[&str]) {
        for key in front_matter::keys(document.fields).filter(|key| guards.contains(key)) {
            self.unused_guards.entry(key.into()).or_default().push(document.path.into());
        }
    }

    /// What the user should be told at start-up, such as which files were skipped.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// A line for each file: what was taken from it, and what was not.
    pub fn describe(&self) -> &[String] {
        &self.report
    }

    /// The sub-agents, for [`Task::with_agents`](crate::sub_agent::Task::with_agents).
    pub fn agents(&self) -> Vec<NamedAgent> {
        self.agents.clone()
    }

    /// Adds the commands. One whose name is taken becomes `/custom:NAME`, and is named in the
    /// warnings that this returns.
    pub fn add_commands(&self, commands: &Commands) -> Vec<String> {
        let mut warnings = Vec::new();
        for mut file in self.commands.iter().cloned() {
            if commands.get(&file.name).is_some() {
                warnings.push(format!(
                    "/{0} exists already, so its file is run by /custom:{0}",
                    file.name
                ));
                file.name.insert_str(0, "custom:");
            }
            commands.add(file.into_command());
        }
        warnings
    }
}

impl Document<'_> {
    /// A clause that names the fields which are not among those `used`, if there are any.
    fn unused(&self, used: &[&str]) -> String {
        let is_unused = |key: &&str| !used.iter().any(|it| it.eq_ignore_ascii_case(key));
        match &front_matter::keys(self.fields).filter(is_unused).collect::<Vec<_>>()[..] {
            [] => String::new(),
            unused => format!("; not taken: {}", unused.join(", ")),
        }
    }

    /// A field whose items may have spaces between them too.
    fn words(&self, key: &str) -> Option<Vec<String>> {
        let items = front_matter::list(self.fields, key)?;
        let words = items
            .iter()
            .flat_map(|it| front_matter::split_outside_brackets(it, char::is_whitespace));
        Some(words.filter(|word| !word.is_empty()).map(String::from).collect())
    }
}
