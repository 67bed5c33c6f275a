//! What a sandboxed command can reach outside the workspace. In `auto` such a command runs without
//! a question, so asking when a file tool does the same would protect nothing.

use std::path::{Path, PathBuf};

use crate::places::{PathForms, Places, resolve};
use crate::secrets::CREDENTIAL_STORES;

/// These show the agent other things than they show a command, such as its own memory and terminal.
const PER_PROCESS_FOLDERS: [&str; 2] = ["/proc", "/dev"];
const SCRATCH_FOLDER: &str = "/tmp";

#[derive(Clone, Debug)]
pub(crate) struct SandboxReach {
    hidden: Vec<PathBuf>,
}

impl SandboxReach {
    /// Without a home folder there is none, since the user's credentials could be anywhere.
    pub(crate) fn new(places: &Places, mut hidden: Vec<PathBuf>) -> Option<Self> {
        let home = places.home.as_ref()?;
        hidden.extend(CREDENTIAL_STORES.iter().map(|store| home.join(store)));
        hidden.extend(PER_PROCESS_FOLDERS.map(PathBuf::from));
        Some(Self { hidden })
    }

    /// A folder that holds something hidden does not count, since a search would enter that too.
    pub(crate) fn can_read(&self, path: &PathForms) -> bool {
        let mut hidden = self.hidden.iter().flat_map(|it| [it.clone(), resolve(it)]);
        !hidden.any(|it| path.forms().any(|form| form.starts_with(&it) || it.starts_with(form)))
    }

    pub(crate) fn can_write(&self, path: &PathForms) -> bool {
        path.real.starts_with(resolve(Path::new(SCRATCH_FOLDER))) && self.can_read(path)
    }
}
