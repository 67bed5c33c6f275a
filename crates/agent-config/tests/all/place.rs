//! A scratch home and project.

use std::fs;
use std::path::PathBuf;

use agent_config::{Config, ConfigError, Environment, Settings, Trust, TrustRequest};
use tempfile::TempDir;

pub(crate) const USER: &str = "home/.config/agent/config.toml";
pub(crate) const PROJECT: &str = "work/.agents/config.toml";

pub(crate) struct Place {
    root: TempDir,
    pub(crate) folder: PathBuf,
    pub(crate) variables: Vec<(&'static str, String)>,
    pub(crate) flags: Settings,
}

impl Place {
    pub(crate) fn new() -> Self {
        let root = TempDir::new().unwrap();
        let folder = root.path().join("work");
        fs::create_dir_all(folder.join(".git")).unwrap();
        let home = root.path().join("home").display().to_string();
        let variables = vec![("HOME", home), ("PATH", "/usr/bin:/bin".into())];
        Self { root, folder, variables, flags: Settings::default() }
    }

    pub(crate) fn with(path: &str, content: impl AsRef<[u8]>) -> Self {
        let place = Self::new();
        place.put(path, content);
        place
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub(crate) fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn set(&mut self, name: &'static str, value: &str) {
        self.variables.push((name, value.into()));
    }

    pub(crate) fn try_load(
        &self,
        ask: impl FnOnce(&TrustRequest) -> Trust,
    ) -> Result<Config, ConfigError> {
        Config::load(
            &self.folder,
            Environment::new(self.variables.clone()),
            self.flags.clone(),
            ask,
        )
    }

    pub(crate) fn load(&self, trust: Trust) -> Config {
        self.try_load(|_| trust).unwrap()
    }

    /// Loads, and fails the test if that needs the user's word.
    pub(crate) fn load_unasked(&self) -> Config {
        self.try_load(|request| panic!("asked about {}", request.details)).unwrap()
    }
}
