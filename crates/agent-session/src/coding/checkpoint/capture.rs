//! Taking a snapshot: saving what the survey found, and neither the storage nor git has yet.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use rayon::prelude::*;
use rustix::fs::{Mode, OFlags};

use super::git::{self, Index};
use super::listing::{self, Listing, Node, Reason};
use super::objects::ObjectId;
use super::stat_cache::{Key, Saved, StatCache};
use super::survey::{self, Entries, Found, NewFile, Survey, Zone};
use super::{MAX_FILE_BYTES, Operation};

const MIB: u64 = 1024 * 1024;
/// The most that one snapshot holds in copies. Past it, the largest files are left out.
const MAX_TOTAL_BYTES: u64 = 1024 * MIB;
/// The same for ignored files, which are counted apart.
const MAX_IGNORED_BYTES: u64 = 64 * MIB;
/// The index of a large repository is over the limit for other files.
pub(crate) const MAX_REPOSITORY_FILE_BYTES: u64 = 64 * MIB;
/// Copying less than this is faster than asking git whether it has it.
const ASK_GIT_ABOVE_BYTES: u64 = MIB / 4;
const BLOCK_BYTES: u64 = 4096;

/// Saves the folder `top`, and returns the id of its listing. What the `earlier` listing holds is
/// saved even if it is now ignored, so that the two can be compared in full.
pub(super) fn capture(
    operation: &Operation,
    top: &Path,
    earlier: Option<ObjectId>,
) -> io::Result<ObjectId> {
    // This also creates the storage, so that the survey can exclude it if it is in the workspace.
    let _in_use = operation.objects.lock_shared()?;
    let cache = StatCache::load(operation.objects.stat_cache_path(top));
    let index = Index::of(top, &operation.objects.pool);
    let mut entries = Survey::run(operation, &cache, &index, top, earlier)?;

    let mut capture = Capture { operation, cache, largest: 0, largest_ignored: 0 };
    let mut files = Files::default();
    capture.gather(top, &mut entries, &mut files)?;
    files.ask(&index);
    (capture.largest, capture.largest_ignored) = files.largest();

    let id = capture.folder(top, entries)?;
    operation.objects.publish()?;
    _ = capture.cache.save();
    Ok(id)
}

/// The files of a survey that need a copy, or have one.
#[derive(Default)]
struct Files<'a> {
    new: Vec<&'a mut NewFile>,
    copied: Vec<(Zone, u64)>,
}

impl Files<'_> {
    fn ask(&mut self, index: &Index) {
        let mut asked: Vec<_> = self.new.iter_mut().filter(|it| it.zone == Zone::Project).collect();
        asked.retain(|file| file.metadata.len() <= MAX_FILE_BYTES);
        let bytes: u64 = asked.iter().map(|it| it.metadata.len().max(BLOCK_BYTES)).sum();
        if bytes > ASK_GIT_ABOVE_BYTES {
            let files: Vec<_> = asked.iter().map(|it| (&*it.path, &it.metadata)).collect();
            let answers = index.look_up(&files);
            asked.into_iter().zip(answers).for_each(|(file, tracked)| file.tracked = tracked);
        }
    }

    /// The size of the largest file to copy, among the project's and among the ignored.
    fn largest(self) -> (u64, u64) {
        let untracked = self.new.iter().filter(|file| file.tracked.is_none());
        let all = untracked.map(|file| (file.zone, file.metadata.len())).chain(self.copied);
        let (mut project, mut ignored) = (Vec::new(), Vec::new());
        for (zone, len) in all.filter(|(_, len)| *len <= MAX_FILE_BYTES) {
            match zone {
                Zone::Project => project.push(len),
                Zone::Ignored | Zone::Skipped(_) => ignored.push(len),
                Zone::Repository => {}
            }
        }
        (largest_that_fits(project, MAX_TOTAL_BYTES), largest_that_fits(ignored, MAX_IGNORED_BYTES))
    }
}

struct Capture<'a> {
    operation: &'a Operation,
    cache: StatCache,
    /// A larger file is left out, to keep the snapshot within its total size.
    largest: u64,
    largest_ignored: u64,
}

impl Capture<'_> {
    /// Collects the files, and links git's objects so that the pool can be asked for them.
    fn gather<'e>(
        &self,
        folder: &Path,
        entries: &'e mut Entries,
        files: &mut Files<'e>,
    ) -> io::Result<()> {
        for (name, found) in entries {
            if let Found::GitObjects { mode, key } = *found {
                let listing = self.git_objects(&folder.join(&name), key)?;
                *found = Found::Settled(Node::Folder { mode, listing });
            }
            match found {
                Found::File(file) => files.new.push(file),
                Found::Saved { len, zone, is_in_git: false, .. } => {
                    files.copied.push((*zone, *len))
                }
                Found::Folder { entries, .. } => self.gather(&folder.join(name), entries, files)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn git_objects(&self, folder: &Path, key: Key) -> io::Result<ObjectId> {
        self.operation.check_cancelled()?;
        let (objects, mut listing) = (&self.operation.objects, Listing::new());
        for (name, metadata) in survey::list(folder).unwrap_or_default() {
            if metadata.is_file() && git::is_object(&name) {
                let node =
                    match objects.pool.add(&folder.join(&name), &metadata, &objects.allowance) {
                        Ok(()) => Node::GitObject,
                        Err(_) => Node::LeftOut { reason: Reason::TooLarge, stamp: 0 },
                    };
                listing.push((name, node));
            }
        }
        let content = listing::store(objects, &listing)?;
        self.cache.add(key, Saved { content, is_in_git: true });
        Ok(content)
    }

    fn folder(&self, folder: &Path, entries: Entries) -> io::Result<ObjectId> {
        self.operation.check_cancelled()?;
        let is_work = |found: &Found| matches!(found, Found::Folder { .. } | Found::File(_));
        let save = |(name, found)| self.node(|| folder.join(&name), found).map(|it| (name, it));
        let listing: io::Result<Listing> = match entries.iter().any(|(_, found)| is_work(found)) {
            true => entries.into_par_iter().map(save).collect(),
            false => entries.into_iter().map(save).collect(),
        };
        listing::store(&self.operation.objects, &listing?)
    }

    fn node(&self, path: impl Fn() -> std::path::PathBuf, found: Found) -> io::Result<Node> {
        let unreadable = Node::LeftOut { reason: Reason::Unreadable, stamp: 0 };
        Ok(match found {
            Found::Settled(node) | Found::Saved { node, .. } => node,
            Found::File(file) => self.file(&file)?,
            Found::Folder { mode, entries } => {
                Node::Folder { mode, listing: self.folder(&path(), entries)? }
            }
            Found::Link => match fs::read_link(path()) {
                Ok(to) => {
                    Node::Link { target: self.operation.objects.put(to.as_os_str().as_bytes())? }
                }
                Err(_) => unreadable,
            },
            Found::GitObjects { .. } => unreadable,
        })
    }

    fn file(&self, NewFile { path, metadata, key, zone, tracked }: &NewFile) -> io::Result<Node> {
        self.operation.check_cancelled()?;
        let limit = match zone {
            _ if tracked.is_some() => MAX_FILE_BYTES,
            Zone::Project => self.largest,
            Zone::Ignored | Zone::Skipped(_) => self.largest_ignored,
            Zone::Repository => MAX_REPOSITORY_FILE_BYTES,
        };
        let saved = match tracked {
            Some(tracked) if tracked.is_unchanged => {
                Saved { content: tracked.blob, is_in_git: true }
            }
            _ if metadata.len() > limit => {
                return Ok(Node::left_out(Reason::TooLarge, path, metadata));
            }
            _ => match read_file(path, limit) {
                Ok(bytes) => {
                    let content = ObjectId::of(&bytes);
                    let is_in_git = tracked.is_some_and(|tracked| tracked.blob == content);
                    if !is_in_git {
                        self.operation.objects.put_as(content, &bytes)?;
                    }
                    self.operation.progress.read.fetch_add(1, Ordering::Relaxed);
                    Saved { content, is_in_git }
                }
                Err(reason) => return Ok(Node::left_out(reason, path, metadata)),
            },
        };
        self.cache.add(*key, saved);
        Ok(Node::file(metadata, saved.content))
    }
}

/// The content of what was a regular file a moment ago. It may have become a link, a pipe or huge.
pub(crate) fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>, Reason> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, flags, Mode::empty()).map_err(|_| Reason::Unreadable)?;
    let mut bytes = Vec::with_capacity(16 * 1024);
    match File::from(file).take(limit + 1).read_to_end(&mut bytes) {
        Ok(len) if len as u64 > limit => Err(Reason::TooLarge),
        Ok(_) => Ok(bytes),
        Err(_) => Err(Reason::Unreadable),
    }
}

/// The greatest size such that all the files up to it fit in `total` together.
fn largest_that_fits(mut sizes: Vec<u64>, total: u64) -> u64 {
    sizes.sort_unstable();
    let mut sum = 0;
    let first_too_many = sizes.into_iter().find(|size| {
        sum += size;
        sum > total
    });
    first_too_many.map_or(MAX_FILE_BYTES, |size| size - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_whole_or_not_at_all_and_never_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "1234").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        assert!(read_file(&file, 4) == Ok(b"1234".into()));
        assert!(read_file(&file, 3) == Err(Reason::TooLarge));
        assert!(read_file(&link, 4) == Err(Reason::Unreadable));
    }

    #[test]
    fn past_the_total_the_largest_files_are_left_out() {
        assert_eq!(largest_that_fits(vec![50, 1, 9, 40], 100), MAX_FILE_BYTES);
        assert_eq!(largest_that_fits(vec![50, 1, 9, 41], 100), 49);
        assert_eq!(largest_that_fits(vec![60, 60, 1], 100), 59);
    }
}
