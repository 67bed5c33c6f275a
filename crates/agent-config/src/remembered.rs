//! What the user has accepted for a folder. It is kept among the user's own data, where nothing
//! that comes with a repository can reach it.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use agent_permissions::Rule;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::file::File;
use crate::{ConfigError, Folders};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Remembered {
    /// For a person who opens the file. The program finds the file by its name alone.
    folder: String,
    /// The rules that "always" has saved.
    pub(crate) allow: Vec<Rule>,
    /// The digest of each accepted file's settings, by its path inside the folder.
    pub(crate) accepted: BTreeMap<String, String>,
}

impl Remembered {
    pub(crate) fn path(folders: &Folders, folder: &Path) -> PathBuf {
        let digest = digest(folder.as_os_str().as_encoded_bytes());
        folders.data().join("projects").join(format!("{}.toml", &digest[..32]))
    }

    /// Without `folders`, nothing is remembered.
    pub(crate) fn load(folders: Option<&Folders>, folder: &Path) -> Result<Self, ConfigError> {
        let Some(folders) = folders else { return Ok(Self::default()) };
        File::read(&Self::path(folders, folder))?.map_or(Ok(Self::default()), |file| file.toml())
    }

    /// Changes the file as it is now, so that what another process has saved meanwhile stays.
    pub(crate) fn update(
        folders: Option<&Folders>,
        folder: &Path,
        change: impl FnOnce(&mut Self),
    ) -> Result<(), ConfigError> {
        let Some(folders) = folders else { return Ok(()) };
        let mut remembered = Self::load(Some(folders), folder)?;
        remembered.folder = folder.display().to_string();
        change(&mut remembered);
        let path = Self::path(folders, folder);
        let unsaved =
            |error| ConfigError::in_file(&path, None, format!("it cannot be saved: {error}"));
        let text = toml::to_string_pretty(&remembered).map_err(io::Error::other);
        text.and_then(|text| write_for_owner(&path, &text)).map_err(unsaved)
    }
}

/// Replaces a file in one step, with one that only its owner can read.
pub(crate) fn write_for_owner(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
