//! What a snapshot holds for each path, and the stored form of a folder's listing.
//!
//! A listing is a run of records in order of name: a kind (1 byte), a mode (4), a number (8), an
//! object id (32), then the name and a NUL. Numbers are little-endian. A folder's record names its
//! own listing, so two snapshots share every folder that did not change. A path list is made of the
//! same records, with whole paths for names.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::fmt;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::objects::{ObjectId, Objects};

/// A longer listing is stored in parts of about this many records, so that a change to one file of
/// a huge folder stores one part anew and not all of them.
const PART_RECORDS: usize = 256;
/// How many entries of a folder that is left out go into its stamp, which shows that it changed.
const STAMPED_ENTRIES: usize = 100;
const HEADER_BYTES: usize = 45;

/// A file that has other hard links, or whose inode is not known and is given as 0.
const LINKED_FILE: u8 = b'f';
const FILE: u8 = b'F';
const GIT_OBJECT: u8 = b'g';
/// In a path list: there is nothing at the path.
const ABSENT: u8 = b'-';
/// In a path list: the start of a path's records, with a number of the list's own.
const PATH: u8 = b'>';
const LINK: u8 = b'l';
const FOLDER: u8 = b'd';
const LEFT_OUT: u8 = b'x';
/// Stands for all the records of another listing.
const PART: u8 = b'p';

/// The kind, mode, number and object of a record.
type Header = (u8, u32, u64, ObjectId);

/// Names and what they hold, in order of name.
pub(super) type Listing = Vec<(OsString, Node)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Node {
    File {
        mode: u32,
        content: ObjectId,
        inode: u64,
        has_other_names: bool,
    },
    /// A loose object or a pack, which the pool holds under the same name.
    GitObject,
    Link {
        target: ObjectId,
    },
    Folder {
        mode: u32,
        listing: ObjectId,
    },
    /// Something is there, but it was not saved. The stamp changes when it does.
    LeftOut {
        reason: Reason,
        stamp: u64,
    },
}

/// Why something was not saved. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Ignored = 0,
    TooLarge = 1,
    Unreadable = 2,
    Special = 3,
    VersionControl = 4,
    /// It changed after the moment that the snapshot stands for.
    TooRecent = 5,
    BuildOutput = 6,
}

impl Reason {
    const ALL: [Self; 7] = [
        Self::Ignored,
        Self::TooLarge,
        Self::Unreadable,
        Self::Special,
        Self::VersionControl,
        Self::TooRecent,
        Self::BuildOutput,
    ];
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ignored => "ignored, so not saved",
            Self::TooLarge => "too large to save",
            Self::Unreadable => "unreadable, so not saved",
            Self::Special => "not a regular file",
            Self::VersionControl => "version control's own data, such as commits",
            Self::TooRecent => "changed since",
            Self::BuildOutput => "build output, so not saved",
        })
    }
}

impl Node {
    pub(super) fn file(metadata: &Metadata, content: ObjectId) -> Self {
        let (inode, has_other_names) = (metadata.ino(), metadata.nlink() > 1);
        Self::File { mode: mode_of(metadata), content, inode, has_other_names }
    }

    /// What it holds, if it is a file or a link.
    pub(super) fn content(self) -> Option<ObjectId> {
        match self {
            Self::File { content, .. } | Self::Link { target: content } => Some(content),
            _ => None,
        }
    }

    fn to_header(self) -> Header {
        match self {
            Self::File { mode, content, inode, has_other_names } => {
                (if has_other_names { LINKED_FILE } else { FILE }, mode, inode, content)
            }
            Self::GitObject => (GIT_OBJECT, 0, 0, ObjectId::NONE),
            Self::Link { target } => (LINK, 0, 0, target),
            Self::Folder { mode, listing } => (FOLDER, mode, 0, listing),
            Self::LeftOut { reason, stamp } => (LEFT_OUT, reason as u32, stamp, ObjectId::NONE),
        }
    }

    fn from_header((kind, mode, number, id): Header) -> Option<Self> {
        Some(match kind {
            FILE | LINKED_FILE => {
                let has_other_names = kind == LINKED_FILE && number != 0;
                Self::File { mode, content: id, inode: number, has_other_names }
            }
            GIT_OBJECT => Self::GitObject,
            LINK => Self::Link { target: id },
            FOLDER => Self::Folder { mode, listing: id },
            LEFT_OUT => Self::LeftOut { reason: *Reason::ALL.get(mode as usize)?, stamp: number },
            _ => return None,
        })
    }

    /// Its listing, if it is a folder.
    pub(super) fn listing(self) -> Option<ObjectId> {
        if let Self::Folder { listing, .. } = self { Some(listing) } else { None }
    }

    pub(super) fn left_out(reason: Reason, path: &Path, metadata: &Metadata) -> Self {
        let changes_by_itself = match reason {
            Reason::VersionControl => !path.ends_with(".git"),
            _ => reason == Reason::Special,
        };
        Self::LeftOut {
            reason,
            stamp: if changes_by_itself { 0 } else { stamp_of(path, metadata) },
        }
    }
}

pub(super) fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// A number that changes with a file's size or time, and with those of a folder's first entries.
pub(super) fn stamp_of(path: &Path, metadata: &Metadata) -> u64 {
    let own_stamp = |of: &Metadata| {
        let time = of.mtime().wrapping_mul(1_000_000_000).wrapping_add(of.mtime_nsec());
        time.cast_unsigned() ^ of.len().rotate_left(32)
    };
    // Even `git status` writes in `.git`, so look only at what a commit or a checkout changes.
    if path.ends_with(".git") {
        let heads = ["HEAD", "logs/HEAD"].into_iter().flat_map(|name| path.join(name).metadata());
        return heads.fold(0, |stamp, head| stamp.wrapping_add(own_stamp(&head)));
    }
    let (mut stamp, mut left) = (own_stamp(metadata), STAMPED_ENTRIES);
    let mut folders = VecDeque::from_iter(metadata.is_dir().then(|| path.to_owned()));
    while left > 0
        && let Some(folder) = folders.pop_front()
    {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(left) {
            left -= 1;
            let Ok(metadata) = entry.metadata() else { continue };
            stamp = stamp.wrapping_add(own_stamp(&metadata));
            folders.extend(metadata.is_dir().then(|| entry.path()));
        }
    }
    stamp
}

pub(super) fn store(objects: &Objects, listing: &Listing) -> io::Result<ObjectId> {
    if listing.len() <= PART_RECORDS {
        return objects.put(&encode(listing));
    }
    let mut parts = Vec::new();
    for part in listing.split_inclusive(|(name, _)| ends_part(name.as_bytes())) {
        push_record(&mut parts, (PART, 0, 0, objects.put(&encode(part))?), b"");
    }
    objects.put(&parts)
}

/// Depends on the name alone (by its FNV-1a hash), so a new file moves no other boundary.
fn ends_part(name: &[u8]) -> bool {
    let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    ((name.iter().fold(0x811c_9dc5, step) >> 8) as usize).is_multiple_of(PART_RECORDS)
}

fn encode(records: &[(OsString, Node)]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(records.len() * 2 * HEADER_BYTES);
    for (name, node) in records {
        push_record(&mut bytes, node.to_header(), name.as_bytes());
    }
    bytes
}

fn push_record(bytes: &mut Vec<u8>, (kind, mode, number, id): Header, name: &[u8]) {
    for field in [&[kind][..], &mode.to_le_bytes(), &number.to_le_bytes(), &id.0, name, &[0]] {
        bytes.extend_from_slice(field);
    }
}

/// Adds the listing `id`, and every stored object below it, to `found`. Visited listings are
/// tracked separately in `seen`, since a file with the same bytes as a listing has the same id.
pub(super) fn collect_reachable(
    objects: &Objects,
    id: ObjectId,
    seen: &mut HashSet<ObjectId>,
    found: &mut HashSet<ObjectId>,
) -> io::Result<()> {
    if !seen.insert(id) || !objects.has(id) {
        return Ok(());
    }
    found.insert(id);
    let mut rest = &objects.get(id)?[..];
    while !rest.is_empty() {
        match take_record(&mut rest).ok_or_else(|| unknown_format(id))?.0 {
            (FOLDER | PART, .., inner) => collect_reachable(objects, inner, seen, found)?,
            (FILE | LINKED_FILE | LINK, .., content) => _ = found.insert(content),
            (LEFT_OUT | GIT_OBJECT | ABSENT | PATH, ..) => {}
            _ => return Err(unknown_format(id)),
        }
    }
    Ok(())
}

fn unknown_format(id: ObjectId) -> io::Error {
    io::Error::other(format!("the listing {id} is in an unknown format"))
}

pub(super) fn load(objects: &Objects, id: ObjectId) -> io::Result<Listing> {
    let unknown = || unknown_format(id);
    let bytes = objects.get(id)?;
    let (mut rest, mut listing) = (&bytes[..], Listing::new());
    while !rest.is_empty() {
        let (header, name) = take_record(&mut rest).ok_or_else(unknown)?;
        if let (PART, .., part) = header {
            listing.extend(load(objects, part)?);
            continue;
        }
        let node = Node::from_header(header).ok_or_else(unknown)?;
        if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
            return Err(unknown());
        }
        listing.push((OsString::from_vec(name.to_vec()), node));
    }
    Ok(listing)
}

/// Paths, each with a number and `N` states. One that lies outside the workspace is absolute.
pub(super) type PathList<const N: usize> = Vec<(PathBuf, u32, [Option<Node>; N])>;

pub(super) fn store_paths<const N: usize>(
    objects: &Objects,
    paths: &PathList<N>,
) -> io::Result<ObjectId> {
    let mut bytes = Vec::new();
    for (path, number, states) in paths {
        push_record(&mut bytes, (PATH, *number, 0, ObjectId::NONE), path.as_os_str().as_bytes());
        for state in states {
            push_record(
                &mut bytes,
                state.map_or((ABSENT, 0, 0, ObjectId::NONE), Node::to_header),
                b"",
            );
        }
    }
    objects.put(&bytes)
}

pub(super) fn load_paths<const N: usize>(
    objects: &Objects,
    id: ObjectId,
) -> io::Result<PathList<N>> {
    let take_path = |bytes: &mut &[u8]| {
        let ((PATH, number, ..), name) = take_record(bytes)? else { return None };
        let (path, mut states) = (PathBuf::from(OsString::from_vec(name.to_vec())), [None; N]);
        for state in &mut states {
            let (header, _) = take_record(bytes)?;
            *state = if header.0 == ABSENT { None } else { Some(Node::from_header(header)?) };
        }
        let is_plain = path.components().all(|part| part != Component::ParentDir);
        is_plain.then_some((path, number, states))
    };
    let bytes = objects.get(id)?;
    let (mut rest, mut paths) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        paths.push(take_path(&mut rest).ok_or_else(|| unknown_format(id))?);
    }
    Ok(paths)
}

fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<(Header, &'a [u8])> {
    let (kind, rest) = bytes.split_first()?;
    let (mode, rest) = rest.split_first_chunk()?;
    let (number, rest) = rest.split_first_chunk()?;
    let (id, rest) = rest.split_first_chunk()?;
    let (name, rest) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
    *bytes = &rest[1..];
    Some(((*kind, u32::from_le_bytes(*mode), u64::from_le_bytes(*number), ObjectId(*id)), name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::git::Git;

    #[tokio::test]
    async fn a_name_that_could_lead_out_of_its_folder_is_refused() {
        let storage = tempfile::tempdir().unwrap();
        let objects = Objects::new(storage.path().into(), Git::default());
        for (name, is_taken) in [("a", true), ("..", false), ("../a", false)] {
            let id = store(&objects, &vec![(name.into(), Node::GitObject)]).unwrap();
            objects.publish().unwrap();
            assert_eq!(load(&objects, id).is_ok(), is_taken, "{name}");
        }
    }
}
