//! The folders that one worker gives its agents. No two workers share any.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub(super) struct Folders {
    /// It holds the others, and is the temporary folder, so a sandboxed command can write there.
    pub(super) root: PathBuf,
    pub(super) home: PathBuf,
    pub(super) data: PathBuf,
    pub(super) workspace: PathBuf,
}

impl Folders {
    pub(super) fn create(root: &Path) -> io::Result<Self> {
        let all = ["home", "data", "workspace"].map(|name| root.join(name));
        all.iter().try_for_each(fs::create_dir_all)?;
        let [home, data, workspace] = all;
        Ok(Self { root: root.into(), home, data, workspace })
    }

    /// All that an agent is given: no key and none of the user's settings.
    pub(super) fn environment(&self) -> [(&str, PathBuf); 5] {
        [
            ("PATH", env::var_os("PATH").unwrap_or_default().into()),
            ("TERM", "xterm-256color".into()),
            ("HOME", self.home.clone()),
            ("AGENT_HOME", self.data.clone()),
            ("TMPDIR", self.root.clone()),
        ]
    }
}
