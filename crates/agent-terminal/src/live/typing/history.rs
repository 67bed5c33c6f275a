//! The history of prompts. Its file holds one JSON string on each line, and several agents can
//! share it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 1000;
/// A longer entry is remembered until the program ends, but not saved.
const MAX_SAVED_ENTRY_BYTES: usize = 16 * 1024;
/// How much of the file's end is read. At twice this size the file is cut down to it.
const KEPT_BYTES: u64 = 1024 * 1024;

pub(super) struct History {
    /// Oldest first.
    pub(super) entries: Vec<String>,
    file: Option<PathBuf>,
}

impl History {
    /// A missing or damaged file only means fewer entries.
    pub(super) fn load(file: Option<PathBuf>) -> Self {
        let tail = file.as_deref().and_then(|path| read_tail(path).ok()).unwrap_or_default();
        let lines = tail.split(|&byte| byte == b'\n');
        let mut entries: Vec<String> = lines.flat_map(serde_json::from_slice).collect();
        entries.drain(..entries.len().saturating_sub(MAX_ENTRIES));
        Self { entries, file }
    }

    /// As in a shell, a line that starts with a space is not saved. Saving stops at the first
    /// failure.
    pub(super) fn add(&mut self, entry: &str) -> Result<(), String> {
        if self.entries.last().is_some_and(|last| last == entry) {
            return Ok(());
        }
        self.entries.drain(..(self.entries.len() + 1).saturating_sub(MAX_ENTRIES));
        self.entries.push(entry.into());
        if entry.starts_with(' ') || entry.len() > MAX_SAVED_ENTRY_BYTES {
            return Ok(());
        }
        let Some(path) = self.file.take() else { return Ok(()) };
        append(&path, entry).map_err(|error| {
            format!("what you type is not saved to {}: {error}", path.display())
        })?;
        self.file = Some(path);
        Ok(())
    }

    /// The latest entry before position `end` that holds `query`, in any case, and is no repeat of
    /// the one at `end`.
    pub(super) fn find(&self, query: &str, end: usize) -> Option<usize> {
        let query = query.to_lowercase();
        let is_new = |entry| Some(entry) != self.entries.get(end);
        self.entries[..end].iter().rposition(|it| is_new(it) && it.to_lowercase().contains(&query))
    }
}

/// Opens without waiting, should the path be a pipe. Only the user may read a new file.
fn open(path: &Path, options: &mut fs::OpenOptions) -> io::Result<File> {
    options.mode(0o600).custom_flags(libc::O_NONBLOCK).open(path)
}

fn read_tail(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut tail) = (open(path, File::options().read(true))?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(KEPT_BYTES)))?;
    file.take(KEPT_BYTES).read_to_end(&mut tail)?;
    Ok(tail)
}

fn append(path: &Path, entry: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = open(path, File::options().create(true).append(true))?;
    file.write_all(format!("{}\n", serde_json::to_string(entry)?).as_bytes())?;
    if file.metadata()?.len() > 2 * KEPT_BYTES {
        let mut shorter = tempfile::NamedTempFile::new_in(folder)?;
        shorter.write_all(&read_tail(path)?)?;
        shorter.persist(path)?;
    }
    Ok(())
}
