//! A bare repository in the storage, which holds hard links to the workspace's git objects. They
//! take no room, and they outlive `git gc` and the deletion of the repository.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::Git;
use crate::checkpoint::objects::{ObjectId, in_new_folder, make_private_folder, write_private};
use crate::checkpoint::space::Allowance;

/// Where a link is not possible, as between two disks, a pack up to this size is copied.
const MAX_COPIED_BYTES: u64 = 256 * 1024 * 1024;

pub(crate) struct Pool {
    folder: PathBuf,
    pub(super) git: Git,
    reader: Mutex<Option<Reader>>,
    /// Deleted with this value, unless [`Self::keep_copies`] is called.
    new_copies: Mutex<Vec<PathBuf>>,
}

/// A running `git cat-file --batch`.
struct Reader {
    child: Child,
    replies: BufReader<ChildStdout>,
}

/// Whether `folder`, which is in a git folder, holds loose objects or packs.
pub(crate) fn is_object_folder(folder: &Path) -> bool {
    let is_fan_out = |name: &OsStr| name.len() == 2 && is_hex(name);
    folder.parent().is_some_and(|parent| parent.ends_with("objects"))
        && folder.file_name().is_some_and(|name| name == "pack" || is_fan_out(name))
}

/// Whether a file of this name in an object folder is named by its content, and so never changes.
pub(crate) fn is_object(name: &OsStr) -> bool {
    is_hex(name) || name.as_encoded_bytes().starts_with(b"pack-")
}

fn is_hex(name: &OsStr) -> bool {
    name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
}

impl Pool {
    pub(crate) fn new(folder: PathBuf, git: Git) -> Self {
        Self { folder, git, reader: Mutex::default(), new_copies: Mutex::default() }
    }

    pub(crate) fn objects_folder(&self) -> PathBuf {
        self.folder.join("objects")
    }

    /// Where the pool keeps the object that a repository has at `original`.
    fn path_of(&self, original: &Path) -> PathBuf {
        let folder = original.parent().and_then(Path::file_name).unwrap_or_default();
        self.objects_folder().join(folder).join(original.file_name().unwrap_or_default())
    }

    pub(crate) fn add(
        &self,
        original: &Path,
        metadata: &Metadata,
        allowance: &Allowance,
    ) -> io::Result<()> {
        let path = self.path_of(original);
        let linked = in_new_folder(&path, |path| fs::hard_link(original, path));
        if linked.is_ok() || path.exists() {
            return Ok(());
        }
        if metadata.len() > MAX_COPIED_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        allowance.take(metadata.len())?;
        in_new_folder(&path, |path| copy(original, path))?;
        self.new_copies.lock().push(path);
        Ok(())
    }

    pub(crate) fn keep_copies(&self) {
        self.new_copies.lock().clear();
    }

    /// Puts an object back in its repository.
    pub(crate) fn restore(&self, original: &Path) -> io::Result<()> {
        let path = self.path_of(original);
        fs::hard_link(&path, original).or_else(|_| copy(&path, original))
    }

    /// A command on the pool, where no repository's settings apply.
    pub(super) fn command(&self) -> Option<Command> {
        self.objects_folder().is_dir().then_some(())?;
        if !self.folder.join("HEAD").exists() {
            make_private_folder(&self.folder.join("refs")).ok()?;
            write_private(&self.folder.join("HEAD"), b"ref: refs/heads/none\n").ok()?;
        }
        let mut command = self.git.command(&self.folder);
        command.arg("--git-dir=.");
        Some(command)
    }

    /// The size of each of these blobs that the pool holds.
    pub(super) fn sizes(&self, ids: impl Iterator<Item = ObjectId>) -> HashMap<ObjectId, u64> {
        let questions: String = ids.map(|id| id.to_git() + "\n").collect();
        let answers = self.command().filter(|_| !questions.is_empty()).and_then(|mut command| {
            command.args(["cat-file", "--batch-check", "--buffer"]);
            self.git.output(command, questions.as_bytes())
        });
        String::from_utf8_lossy(&answers.unwrap_or_default()).lines().filter_map(blob).collect()
    }

    pub(crate) fn read(&self, id: ObjectId) -> Option<Vec<u8>> {
        let mut slot = self.reader.lock();
        let mut reader = slot.take().or_else(|| Reader::start(self.command()?))?;
        // After an error the reader is dropped, and the next read starts another.
        let content = reader.read(id).ok()?;
        *slot = Some(reader);
        content
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.new_copies.get_mut().iter().for_each(|copy| _ = fs::remove_file(copy));
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    io::copy(&mut fs::File::open(from)?, draft.as_file_mut())?;
    Ok(draft.persist(to).map(drop)?)
}

/// The id and size in a line of `git cat-file`, if it describes a blob.
fn blob(line: &str) -> Option<(ObjectId, u64)> {
    let (id, size) = line.trim_end().split_once(" blob ")?;
    Some((ObjectId::parse_git(id)?, size.parse().ok()?))
}

impl Reader {
    fn start(mut command: Command) -> Option<Self> {
        command.args(["cat-file", "--batch"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        Some(Self { replies: BufReader::new(child.stdout.take()?), child })
    }

    fn read(&mut self, id: ObjectId) -> io::Result<Option<Vec<u8>>> {
        let questions = self.child.stdin.as_mut().ok_or(ErrorKind::BrokenPipe)?;
        questions.write_all((id.to_git() + "\n").as_bytes())?;
        let (mut header, mut content) = (String::new(), Vec::new());
        self.replies.read_line(&mut header)?;
        if header.ends_with(" missing\n") {
            return Ok(None);
        }
        let (_, size) = blob(&header).ok_or(ErrorKind::InvalidData)?;
        self.replies.by_ref().take(size).read_to_end(&mut content)?;
        self.replies.read_exact(&mut [0])?;
        Ok(Some(content))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
