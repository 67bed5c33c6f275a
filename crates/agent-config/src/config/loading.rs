//! Reading the files, in two steps, so that the user can be asked about trust in between.

use std::path::{Path, PathBuf};

use agent_loop::providers::Preset;

use super::Config;
use crate::file::File;
use crate::layer::{Layer, Notes};
use crate::project::{self, Project};
use crate::remembered::Remembered;
use crate::{ConfigError, Environment, Folders, Settings, Trust, TrustRequest};

/// Files that have been read, and wait for an answer about trust. It is public only for
/// `agent-coder`, which asks without blocking.
#[doc(hidden)]
pub struct Loading {
    folder: PathBuf,
    environment: Environment,
    folders: Option<Folders>,
    flags: Settings,
    user_file: Option<Layer>,
    project: Project,
}

impl Loading {
    /// Reads the user's file and the project's.
    #[doc(hidden)]
    pub fn new(
        folder: &Path,
        environment: Environment,
        flags: Settings,
    ) -> Result<Self, ConfigError> {
        let folders = Folders::find(folder, &environment)?;
        Self::read(folder, environment, Some(folders), flags)
    }

    /// Reads the project's files, and nothing of the user's. No answer is remembered.
    #[doc(hidden)]
    pub fn project_only(folder: &Path, environment: Environment) -> Result<Self, ConfigError> {
        Self::read(folder, environment, None, Settings::default())
    }

    fn read(
        folder: &Path,
        environment: Environment,
        folders: Option<Folders>,
        flags: Settings,
    ) -> Result<Self, ConfigError> {
        let mut user_file = None;
        if let Some(folders) = &folders
            && let Some(file) = File::read(&folders.config_file())?
        {
            let (base, settings) = (folder.into(), file.toml()?);
            user_file = Some(Layer {
                path: file.path,
                base,
                settings,
                is_skipped: false,
                notes: Notes::default(),
            });
        }
        let mut own = user_file.as_ref().map(|it| it.settings.clone()).unwrap_or_default();
        own.claude_settings = flags.claude_settings.or(own.claude_settings);
        let claude = folders.as_ref().and_then(Folders::claude);
        let project = Project::read(folder, folders.clone(), claude, &own)?;
        Ok(Self { folder: folder.into(), environment, folders, flags, user_file, project })
    }

    /// What to ask the user, if the project has files that need their trust.
    #[doc(hidden)]
    pub fn trust_request(&self) -> Option<TrustRequest> {
        self.project.trust_request()
    }

    /// The settings, given the answer to [`Self::trust_request`] if there was one.
    #[doc(hidden)]
    pub fn finish(self, answer: Option<Trust>) -> Result<Config, ConfigError> {
        let Self { folder, environment, folders, flags, user_file, project } = self;
        let mut warnings = Vec::new();
        let (claude, project) = project.layers(answer.unwrap_or(Trust::Refused), &mut warnings)?;
        let files: Vec<_> = claude.into_iter().chain(user_file).chain(project).collect();

        let mut presets = Preset::builtin();
        for Layer { path, settings, notes, .. } in &files {
            for (name, row) in &settings.providers {
                row.add_to(&mut presets, name)
                    .map_err(|why| ConfigError::in_file(path, None, why))?;
            }
            let unused = settings.hooks.warnings().into_iter().chain(notes.warnings.clone());
            warnings.extend(unused.map(|warning| format!("{}: {warning}", path.display())));
        }
        let mut config = Config {
            saved_rules: Remembered::load(folders.as_ref(), &folder)?.allow,
            root: project::root_of(&folder).into(),
            folder,
            environment,
            folders,
            files,
            flags,
            presets,
            warnings,
        };
        config.warnings.extend(config.guards_without_effect());
        Ok(config)
    }
}
