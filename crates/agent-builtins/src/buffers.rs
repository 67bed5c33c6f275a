//! Text that the user has typed in an editor and not saved.
//!
//! The disk stays the one place that tools change. A tool reads the unsaved text in place of the
//! file's. Before a change, that text is saved, as the user would have saved it; after the change,
//! the editor is given the result.
//!
//! An editor does not say why its text differs from the disk's: the user may have typed, or it may
//! have missed a change to the file. So text is saved unseen only over what it was typed on.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, io, slice};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::change::{preview_diff, save_over};
use crate::text::{Document, Format, read_up_to, with_line_feeds};
use crate::{decode_text, regular_file};

/// For how many files it is remembered what the editor and the disk last agreed on.
const MAX_REMEMBERED: usize = 1024;
/// The editor is not asked about a larger file, since it sends the whole text each time.
const MAX_FILE_BYTES: usize = 8 * 1024 * 1024;
/// The longest diff that a user is told of in passing. A longer one is a question.
const MAX_TOLD_DIFF_BYTES: usize = 8000;

/// An editor that holds files open. Its methods must bound their own waits.
#[async_trait]
pub trait Editor: Send + Sync + 'static {
    /// The file's text as the user sees it, or `None` if the editor cannot say.
    async fn read(&self, path: &Path) -> Option<String>;

    /// Replaces the text that the user sees. The file on disk holds it already.
    async fn write(&self, path: &Path, text: &str);
}

/// An [`Editor`]'s unsaved text, for files of up to 8 MiB. Clones are handles to the same one.
#[derive(Clone)]
#[doc(hidden)]
pub struct Buffers {
    editor: Arc<dyn Editor>,
    /// The hash of the last text that was both in the editor and on disk, oldest file first. An
    /// editor that still shows it has missed a change on disk, and holds nothing of the user's.
    agreed: Arc<Mutex<VecDeque<(PathBuf, u64)>>>,
    started: SystemTime,
}

impl Buffers {
    /// The buffers of `editor`.
    pub fn new(editor: impl Editor) -> Self {
        Self { editor: Arc::new(editor), agreed: Arc::default(), started: SystemTime::now() }
    }

    /// The text that the editor has for `path`, if the user has changed it and not saved it.
    pub async fn unsaved_text(&self, path: &Path) -> Option<String> {
        self.unsaved(path, &read_small_file(path).await.ok()??).await
    }

    /// Saves what the user has typed in `path`, if anything. Call it before a tool changes the
    /// file: the tool refuses to while there is unsaved text.
    ///
    /// If the file has changed too, `confirm` is given the diff that saving would make, and decides.
    /// If that is not known, the text is saved and the diff is returned, for the user to see.
    /// A file that is too large to compare is an error of the kind `FileTooLarge`.
    pub async fn save<F: Future<Output = bool>>(
        &self,
        path: &Path,
        confirm: impl FnOnce(String) -> F,
    ) -> io::Result<Option<String>> {
        let on_disk = match read_small_file(path).await {
            Ok(on_disk) => on_disk,
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(error),
            // The tool has better words for a file that it cannot change.
            Err(_) => return Ok(None),
        };
        let old = on_disk.as_deref().unwrap_or_default();
        let Some(text) = self.unsaved(path, old).await else { return Ok(None) };
        let new = encode_like(old, &text).map_err(io::Error::other)?;

        let (agreed, mut to_tell) = (self.agreed_on(path), None);
        if agreed != Some(hash(&decode_text(old))) {
            let diff = preview_diff(path, on_disk.as_deref(), &new);
            let has_changed = agreed.is_some() || self.has_changed_since_start(path);
            if !has_changed && diff.len() <= MAX_TOLD_DIFF_BYTES {
                to_tell = Some(diff);
            } else if !confirm(diff).await {
                return Err(io::Error::other("the user did not agree to replace the file with it"));
            }
        }
        let owned = path.to_owned();
        spawn_blocking(move || save_over(&owned, on_disk, &new)).await??;
        self.remember(path, &text);
        Ok(to_tell)
    }

    /// Gives the editor what `path` now holds on disk. Returns false, and leaves the editor's text
    /// as it is, if the user has typed in it meanwhile.
    pub async fn reload(&self, path: &Path) -> bool {
        let Some(agreed) = self.agreed_on(path) else { return true };
        let Ok(Some(bytes)) = read_small_file(path).await else { return true };
        let on_disk = decode_text(&bytes);
        if hash(&on_disk) == agreed {
            return true;
        }
        let Some(shown) = self.editor.read(path).await else { return true };
        match hash(&normalize(&shown)) {
            same if same == hash(&on_disk) => {}
            behind if behind == agreed => {
                let ending = if shown.contains("\r\n") { "\r\n" } else { "\n" };
                self.editor.write(path, &on_disk.replace('\n', ending)).await;
                // An editor that cannot be written to is still behind.
                self.unsaved_text(path).await;
                return true;
            }
            _ => return false,
        }
        self.remember(path, &on_disk);
        true
    }

    /// The files that the editor has been asked about.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.agreed.lock().iter().map(|(path, _)| path.clone()).collect()
    }

    /// What the file would hold if the user saved it now, if that differs. This blocks its thread.
    pub(crate) fn as_if_saved(&self, path: &Path) -> Option<Vec<u8>> {
        let on_disk = read_small_file_blocking(path).ok()??;
        let text = Handle::current().block_on(self.unsaved(path, &on_disk))?;
        encode_like(&on_disk, &text).ok()
    }

    async fn unsaved(&self, path: &Path, on_disk: &[u8]) -> Option<String> {
        if Format::detect(on_disk).is_binary {
            return None;
        }
        let (mut shown, saved) = (normalize(&self.editor.read(path).await?), decode_text(on_disk));
        if hash(&shown) == hash(&saved) {
            self.remember(path, &saved);
            return None;
        }
        let lost = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
        let is_misread = lost(&shown) && !lost(&saved);
        if is_misread || self.agreed_on(path) == Some(hash(&shown)) {
            return None;
        }
        if saved.ends_with('\n') && !shown.ends_with('\n') && !shown.is_empty() {
            shown.push('\n');
        }
        Some(shown)
    }

    /// This goes by the inode's time, since `mv` and `cp -p` bring an old modification time along.
    fn has_changed_since_start(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| {
            let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
            UNIX_EPOCH + changed >= self.started
        })
    }

    fn agreed_on(&self, path: &Path) -> Option<u64> {
        self.agreed.lock().iter().find(|(known, _)| known == path).map(|(_, hash)| *hash)
    }

    fn remember(&self, path: &Path, text: &str) {
        let mut agreed = self.agreed.lock();
        agreed.retain(|(known, _)| known != path);
        agreed.push_back((path.into(), hash(text)));
        if agreed.len() > MAX_REMEMBERED {
            agreed.pop_front();
        }
    }
}

impl fmt::Debug for Buffers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffers").finish_non_exhaustive()
    }
}

async fn read_small_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let path = path.to_owned();
    spawn_blocking(move || read_small_file_blocking(&path)).await?
}

/// `None` if there is no such file.
fn read_small_file_blocking(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let (file, metadata) = match regular_file::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let mut bytes = Vec::new();
    if metadata.len() > MAX_FILE_BYTES as u64 || !read_up_to(file, MAX_FILE_BYTES + 1, &mut bytes)?
    {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(Some(bytes))
}

/// An editor's text, in the form that [`decode_text`] gives.
fn normalize(text: &str) -> String {
    with_line_feeds(text.trim_start_matches('\u{feff}').into()).into_owned()
}

/// A last line break does not count, since editors that hold a list of lines leave it out.
fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.strip_suffix('\n').unwrap_or(text).hash(&mut hasher);
    hasher.finish()
}

/// `text` in the encoding and line endings of the file that holds `old`.
fn encode_like(old: &[u8], text: &str) -> Result<Vec<u8>, String> {
    let document = Document::new(old, Format::detect(old));
    document.replace(slice::from_ref(&(0..document.text().len())), text)
}
