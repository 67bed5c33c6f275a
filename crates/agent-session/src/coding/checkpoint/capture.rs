//! Taking a snapshot: saving what the survey found and is not stored yet.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::listing::{self, Listing, Node, Reason};
use super::objects::ObjectId;
use super::stat_cache::{Key, StatCache};
use super::survey::{Found, Scope, Survey};
use super::{MAX_FILE_BYTES, Operation};

/// Saves the workspace, and returns the id of its listing.
pub(super) fn capture(operation: &Operation, scope: Scope) -> io::Result<ObjectId> {
    // This also creates the storage, so that the survey can exclude it if it is in the workspace.
    let _in_use = operation.objects.lock_shared()?;
    let cache = StatCache::load(operation.objects.stat_cache_path());
    let (entries, largest) = Survey::run(operation, &cache, scope)?;
    let mut capture = Capture { operation, cache, largest };
    let id = capture.folder(&operation.root, entries)?;
    capture.cache.save()?;
    Ok(id)
}

struct Capture<'a> {
    operation: &'a Operation,
    cache: StatCache,
    /// A larger file is left out, to keep the snapshot within its total size.
    largest: u64,
}

impl Capture<'_> {
    fn folder(&mut self, folder: &Path, entries: Vec<(OsString, Found)>) -> io::Result<ObjectId> {
        let mut listing = Listing::with_capacity(entries.len());
        for (name, found) in entries {
            self.operation.check_cancelled()?;
            let path = || folder.join(&name);
            let node = match found {
                Found::LeftOut(node) => node,
                Found::File { metadata, key } => self.file(path, &metadata, key)?,
                Found::Folder { mode, entries } => {
                    Node::Folder { mode, listing: self.folder(&path(), entries)? }
                }
                Found::Link => match fs::read_link(path()) {
                    Ok(to) => Node::Link {
                        target: self.operation.objects.put(to.as_os_str().as_bytes())?,
                    },
                    Err(_) => Node::LeftOut { reason: Reason::Unreadable, stamp: 0 },
                },
            };
            listing.push((name, node));
        }
        listing::store(&self.operation.objects, &listing)
    }

    fn file(
        &mut self,
        path: impl Fn() -> PathBuf,
        metadata: &Metadata,
        key: Key,
    ) -> io::Result<Node> {
        if metadata.len() > self.largest {
            return Ok(Node::left_out(Reason::TooLarge, &path(), metadata));
        }
        let content = match self.cache.get(key) {
            Some(content) => content,
            None => match read_file(&path()) {
                Ok(bytes) => self.operation.objects.put(&bytes)?,
                Err(reason) => return Ok(Node::left_out(reason, &path(), metadata)),
            },
        };
        self.cache.keep(key, content);
        Ok(Node::file(metadata, content))
    }
}

/// The content of what was a regular file a moment ago. It may have become a link, a pipe or huge.
pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, Reason> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, flags, Mode::empty()).map_err(|_| Reason::Unreadable)?;
    let mut bytes = Vec::with_capacity(8 * 1024);
    match File::from(file).take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes) {
        Ok(len) if len as u64 > MAX_FILE_BYTES => Err(Reason::TooLarge),
        Ok(_) => Ok(bytes),
        Err(_) => Err(Reason::Unreadable),
    }
}
