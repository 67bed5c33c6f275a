//! Reading a small file that the kernel has in memory, which is faster than waking a thread for it.
//!
//! Each step asks Linux to fail where it would have to wait, so a slow disk or a dead mount still
//! holds up neither an abort nor another agent.

use std::fs::{File, Metadata};
use std::io::IoSliceMut;
use std::path::Path;

use agent_protocol::Document;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags, openat2, statx};
use rustix::io::{ReadWriteFlags, preadv2};

use super::notebook;
use super::page::{Segment, page};
use crate::Workspace;
use crate::regular_file::OPEN_FLAGS;
use crate::text::Format;

/// Showing a larger file takes long enough to be worth a thread.
const MAX_BYTES: u64 = 32 * 1024;

/// A page of the file at `path`, if that is plain UTF-8 and is at hand. Every other case, and every
/// error, is left to the thread.
pub(super) fn page_of(workspace: &Workspace, path: &str, segment: Segment) -> Option<String> {
    let path = workspace.resolve(path);
    if workspace.has_editor() || notebook::is_named_so(&path) {
        return None;
    }
    let (bytes, metadata) = whole_file(&path)?;
    // Whatever is taken for binary has a NUL, and guessing an encoding is slow.
    let has_nul = memchr::memchr(0, &bytes).is_some();
    if has_nul || Document::is_pdf(&bytes) || str::from_utf8(&bytes).is_err() {
        return None;
    }
    let text = Format::detect(&bytes).text_of(&bytes);
    let page = page(text.as_bytes(), segment, Some(&text)).ok()?;
    workspace.seen().record(&path, &metadata, &bytes);
    Some(page)
}

fn whole_file(path: &Path) -> Option<(Vec<u8>, Metadata)> {
    let open = |flags| openat2(CWD, path, flags, Mode::empty(), ResolveFlags::CACHED).ok();
    let without_waiting = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let name = open(OFlags::PATH | OFlags::CLOEXEC)?;
    let stat = statx(name, "", without_waiting, StatxFlags::TYPE | StatxFlags::SIZE).ok()?;
    // Network and FUSE mounts have no device of their own, and ask their server to open a file.
    let is_on_a_disk = stat.stx_dev_major != 0;
    let is_file = FileType::from_raw_mode(stat.stx_mode.into()).is_file();
    if !is_on_a_disk || !is_file || stat.stx_size > MAX_BYTES {
        return None;
    }
    let file = File::from(open(OPEN_FLAGS)?);
    let mut bytes = vec![0; stat.stx_size as usize];
    let count =
        preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT).ok()?;
    let metadata = file.metadata().ok()?;
    (count == bytes.len() && metadata.len() == stat.stx_size).then_some((bytes, metadata))
}
