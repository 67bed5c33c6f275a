//! Names that look the same and are not. macOS puts a narrow space in the name of a screenshot and
//! writes `é` as two characters, and a model repeats neither.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// How many entries of a folder are compared with a name that is not there.
const MAX_COMPARED_ENTRIES: usize = 20_000;

/// `text` in composed form, with a plain space for each other kind.
pub(crate) fn fold(text: &str) -> String {
    text.nfc()
        .map(|char| if !char.is_ascii() && char.is_whitespace() { ' ' } else { char })
        .collect()
}

/// `path`, with each part that does not exist replaced by the one entry that looks the same.
pub(crate) fn as_on_disk(path: PathBuf) -> PathBuf {
    if !may_have_twin(path.as_os_str()) || path.symlink_metadata().is_ok() {
        return path;
    }
    path.iter().fold(PathBuf::new(), |folder, name| {
        let is_missing = may_have_twin(name) && folder.join(name).symlink_metadata().is_err();
        let twin = is_missing.then(|| only_twin(&folder, name)).flatten();
        folder.join(twin.as_deref().unwrap_or(name))
    })
}

fn may_have_twin(name: &OsStr) -> bool {
    !name.is_ascii() || name.as_encoded_bytes().contains(&b' ')
}

fn only_twin(folder: &Path, name: &OsStr) -> Option<OsString> {
    let folded = fold(name.to_str()?);
    let entries = fs::read_dir(folder).ok()?.flatten().take(MAX_COMPARED_ENTRIES);
    let names = entries.map(|entry| entry.file_name());
    let mut twins = names.filter(|it| it.to_str().is_some_and(|it| fold(it) == folded));
    twins.next().filter(|_| twins.next().is_none())
}
