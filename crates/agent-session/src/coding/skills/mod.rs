//! Skills: folders with a `SKILL.md`, whose instructions are loaded only when they are needed.
//!
//! Only names and descriptions enter the prompt. The model loads a body with the `skill` tool, and
//! the user with `/NAME ARGS`.
//!
//! ```
//! use agent_loop::{RunOptions, providers::Demo};
//! use agent_session::{Context, Session, commands::Commands, skills::Skills};
//!
//! let skills = Skills::load(["/project/.agents/skills"]);
//! let commands = Commands::new();
//! skills.add_commands(&commands);
//! let session = Session::builder(Demo::new())
//!     .prompt_context(skills.add_to(Context::new("/project")))
//!     .options(RunOptions::new().tools(&skills.tools()));
//! ```

mod fields;
mod rules_file;
mod skill;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_loop::{Toolset, tool};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::rules_file::{init_command, remember_command};
use self::skill::Skill;
pub(super) use self::skill::is_name;
use crate::commands::{Action, Command, Commands};
use crate::{Context, excerpt};

const FILE_NAMES: [&str; 2] = ["SKILL.md", "skill.md"];
const MAX_SKILLS: usize = 200;
/// Once the list in the prompt is this long, the remaining skills are listed by name alone.
const MAX_LIST_BYTES: usize = 16 * 1024;

/// The skills found in some folders.
#[derive(Clone, Debug, Default)]
pub struct Skills {
    skills: Vec<Arc<Skill>>,
    warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Load {
    name: String,
    #[serde(default)]
    arguments: String,
}

impl Skills {
    /// Finds each `FOLDER/NAME/SKILL.md`. A folder need not exist. Of two skills with one name, the
    /// first wins. This reads the start of each file, and blocks while it does.
    pub fn load(folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut found = Self::default();
        for folder in folders {
            let folder = folder.as_ref();
            match skill_files(folder) {
                Ok(files) => found.add_all(&files),
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                Err(error) => {
                    found.warnings.push(format!("{} was skipped: {error}", folder.display()));
                }
            }
        }
        found
    }

    fn add_all(&mut self, files: &[PathBuf]) {
        for file in files {
            if self.skills.len() == MAX_SKILLS {
                return self.warnings.push(format!(
                    "{} and the skills after it were skipped: at most {MAX_SKILLS} are loaded",
                    file.display()
                ));
            }
            match Skill::read(file, &mut self.warnings) {
                Ok(skill) if self.skills.iter().any(|known| known.name == skill.name) => {}
                Ok(skill) => self.skills.push(Arc::new(skill)),
                Err(why) => self.warnings.push(format!("{} was skipped: {why}", file.display())),
            }
        }
    }

    /// What was wrong with any file, in words for the user.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The folder of each skill. The model needs permission to read the files in them.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.skills.iter().map(|skill| skill.folder.as_path())
    }

    /// `context` with a section that lists the skills, if there are any.
    pub fn add_to(&self, context: Context) -> Context {
        let mut list = String::new();
        for skill in self.for_model() {
            list += &match list.len() < MAX_LIST_BYTES {
                true => format!("\n- {}: {}", skill.name, skill.description),
                false => format!("\n- {}", skill.name),
            };
        }
        let text = (!list.is_empty()).then(|| {
            format!("When one of these fits the job, load it with `skill` and follow it.{list}")
        });
        context.section("skills", move || text.clone())
    }

    /// The `skill` tool, or nothing if there is no skill for the model to load.
    pub fn tools(&self) -> Toolset {
        let skills: Vec<Arc<Skill>> = self.for_model().cloned().collect();
        let mut tools = Toolset::new();
        if skills.is_empty() {
            return tools;
        }
        let load = tool("skill", "Load a skill's instructions.", move |load: Load, _| {
            let skill = find(&skills, &load.name);
            async move { Ok(skill?.instructions(load.arguments).await?) }
        });
        tools.add(load.read_only()).expect("the name and schema are constant, and valid");
        tools
    }

    /// Adds `/NAME [ARGS]` for each skill whose name is not a command already.
    pub fn add_commands(&self, commands: &Commands) {
        let wanted = |skill: &&Arc<Skill>| skill.for_user && commands.get(&skill.name).is_none();
        for skill in self.skills.iter().filter(wanted).cloned() {
            let (usage, summary) = (format!("{} [ARGS]", skill.name), excerpt(&skill.description));
            commands.add(Command::new(usage, summary, move |it| {
                let skill = skill.clone();
                async move {
                    let typed = format!("/{} {}", skill.name, it.arguments);
                    let instructions = skill.instructions(it.arguments).await?;
                    Ok(Action::Prompt(format!("{}\n\n{instructions}", typed.trim_end()).into()))
                }
            }));
        }
    }

    fn for_model(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.iter().filter(|skill| skill.for_model)
    }
}

/// The skill files one level below `folder`, in a stable order.
fn skill_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let file_in = |folder: PathBuf| {
        // A dangling link counts, so that the user is warned of it.
        FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.symlink_metadata().is_ok())
    };
    let mut files: Vec<_> =
        folder.read_dir()?.flatten().filter_map(|it| file_in(it.path())).collect();
    files.sort();
    Ok(files)
}

fn find(skills: &[Arc<Skill>], name: &str) -> Result<Arc<Skill>, String> {
    let name = name.trim().trim_start_matches('/');
    skills.iter().find(|skill| skill.name == name).cloned().ok_or_else(|| {
        let names: Vec<&str> = skills.iter().map(|skill| skill.name.as_str()).collect();
        format!("There is no skill `{}`. The skills are: {}.", excerpt(name), names.join(", "))
    })
}
