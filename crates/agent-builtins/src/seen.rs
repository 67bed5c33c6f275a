//! What the model has seen of each file, so that it never overwrites what it has not.

use std::collections::{HashMap, VecDeque};
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A file up to this size is known by its content, and a larger one by its size and times.
pub(crate) const MAX_HASHED_BYTES: usize = 1024 * 1024;
/// The latest contents are kept up to this total, to show what changed. Hashes are kept for all.
const MAX_KEPT_BYTES: usize = 2 * 1024 * 1024;

/// One state of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    /// Device and inode, which all the names of one file share.
    identity: (u64, u64),
    hash: u64,
}

impl Version {
    /// The state of a file that holds `bytes`. Those of a large file need not be all there.
    pub(crate) fn of(metadata: &Metadata, bytes: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        if metadata.len() <= MAX_HASHED_BYTES as u64 {
            bytes.hash(&mut hasher);
        } else {
            (metadata.len(), metadata.ctime(), metadata.ctime_nsec()).hash(&mut hasher);
        }
        Self { identity: (metadata.dev(), metadata.ino()), hash: hasher.finish() }
    }
}

/// How a file on disk compares with what the model saw.
pub(crate) enum Freshness {
    Fresh,
    Unread,
    /// With the bytes that it saw, if they are still kept.
    Changed(Option<Vec<u8>>),
}

#[derive(Default)]
pub(crate) struct Seen {
    versions: HashMap<PathBuf, Version>,
    /// Oldest first.
    contents: VecDeque<(Version, Vec<u8>)>,
    kept_bytes: usize,
}

impl Seen {
    pub(crate) fn record(&mut self, path: &Path, metadata: &Metadata, bytes: &[u8]) {
        let version = Version::of(metadata, bytes);
        let is_new = self.versions.insert(path.to_owned(), version) != Some(version);
        if is_new && metadata.len() <= MAX_HASHED_BYTES as u64 {
            self.kept_bytes += bytes.len();
            self.contents.push_back((version, bytes.to_vec()));
        }
        while self.kept_bytes > MAX_KEPT_BYTES
            && let Some((_, oldest)) = self.contents.pop_front()
        {
            self.kept_bytes -= oldest.len();
        }
    }

    /// Compares `now` with what was read at `path`, or under any other name of the same file.
    pub(crate) fn freshness(&self, path: &Path, now: Version) -> Freshness {
        let by_identity = self.versions.values().filter(|seen| seen.identity == now.identity);
        let seen: Vec<_> = self.versions.get(path).into_iter().chain(by_identity).collect();
        match seen.first() {
            None => Freshness::Unread,
            Some(_) if seen.iter().any(|seen| seen.hash == now.hash) => Freshness::Fresh,
            Some(&seen) => {
                let kept = self.contents.iter().rfind(|(version, _)| version == seen);
                Freshness::Changed(kept.map(|(_, bytes)| bytes.clone()))
            }
        }
    }
}
