//! What a snapshot holds for each path, and the stored form of a folder's listing.
//!
//! A listing is a run of records in order of name: a kind (1 byte), a mode (4), a number (8), an
//! object id (32), then the name and a NUL. Numbers are little-endian. A folder's record names its
//! own listing, so two snapshots share every folder that did not change.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::fmt;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::objects::{ObjectId, Objects};

/// A longer listing is stored in parts of about this many records, so that a change to one file of
/// a huge folder stores one part anew and not all of them.
const PART_RECORDS: usize = 256;
/// How many entries of a folder that is left out go into its stamp, which shows that it changed.
const STAMPED_ENTRIES: usize = 100;
const HEADER_BYTES: usize = 45;

const FILE: u8 = b'f';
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
    /// `shared_inode` is the inode of a file that has other hard links, and otherwise 0.
    File {
        mode: u32,
        content: ObjectId,
        shared_inode: u64,
    },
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
}

impl Reason {
    const ALL: [Self; 6] = [
        Self::Ignored,
        Self::TooLarge,
        Self::Unreadable,
        Self::Special,
        Self::VersionControl,
        Self::TooRecent,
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
        })
    }
}

impl Node {
    pub(super) fn file(metadata: &Metadata, content: ObjectId) -> Self {
        let shared_inode = if metadata.nlink() > 1 { metadata.ino() } else { 0 };
        Self::File { mode: mode_of(metadata), content, shared_inode }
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
        let header = match *node {
            Node::File { mode, content, shared_inode } => (FILE, mode, shared_inode, content),
            Node::Link { target } => (LINK, 0, 0, target),
            Node::Folder { mode, listing } => (FOLDER, mode, 0, listing),
            Node::LeftOut { reason, stamp } => (LEFT_OUT, reason as u32, stamp, ObjectId::NONE),
        };
        push_record(&mut bytes, header, name.as_bytes());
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
            (FILE | LINK, .., content) => _ = found.insert(content),
            (LEFT_OUT, ..) => {}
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
        let ((kind, mode, number, id), name) = take_record(&mut rest).ok_or_else(unknown)?;
        let node = match kind {
            FILE => Node::File { mode, content: id, shared_inode: number },
            LINK => Node::Link { target: id },
            FOLDER => Node::Folder { mode, listing: id },
            LEFT_OUT => {
                let reason = *Reason::ALL.get(mode as usize).ok_or_else(unknown)?;
                Node::LeftOut { reason, stamp: number }
            }
            PART => {
                listing.extend(load(objects, id)?);
                continue;
            }
            _ => return Err(unknown()),
        };
        if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
            return Err(unknown());
        }
        listing.push((OsString::from_vec(name.to_vec()), node));
    }
    Ok(listing)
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
