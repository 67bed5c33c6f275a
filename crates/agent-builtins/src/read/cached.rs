//! Reading a small file that the kernel has in memory, which is faster than waking a thread for it.
//!
//! The look-up and the read ask Linux to fail where they would wait for a disk, and a file on a
//! network mount is not opened. So neither holds up an abort or another agent. The exception is
//! FUSE over a disk, such as ntfs-3g, where opening waits for the daemon.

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
pub(super) fn page_of(workspace: &Workspace, path: &Path, segment: Segment) -> Option<String> {
    if workspace.has_editor() || notebook::has_notebook_extension(path) {
        return None;
    }
    let (bytes, metadata) = whole_file(path)?;
    // Whatever is taken for binary has a NUL, and guessing an encoding is slow.
    let has_nul = memchr::memchr(0, &bytes).is_some();
    if has_nul || Document::is_pdf(&bytes) || str::from_utf8(&bytes).is_err() {
        return None;
    }
    let text = Format::detect(&bytes).text_of(&bytes);
    let page = page(text.as_bytes(), segment, Some(&text)).ok()?;
    workspace.seen().record(path, &metadata, &bytes);
    Some(page)
}

fn whole_file(path: &Path) -> Option<(Vec<u8>, Metadata)> {
    let open = |flags| openat2(CWD, path, flags, Mode::empty(), ResolveFlags::CACHED).ok();
    let without_waiting = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let name = open(OFlags::PATH | OFlags::CLOEXEC)?;
    let stat = statx(name, "", without_waiting, StatxFlags::TYPE | StatxFlags::SIZE).ok()?;
    // Opening a file on a network mount waits for its server. Such a mount has no block device. Nor
    // have tmpfs, btrfs and overlays, which are left out too.
    let has_block_device = stat.stx_dev_major != 0;
    let is_file = FileType::from_raw_mode(stat.stx_mode.into()).is_file();
    if !has_block_device || !is_file || stat.stx_size > MAX_BYTES {
        return None;
    }
    let file = File::from(open(OPEN_FLAGS)?);
    let mut bytes = vec![0; stat.stx_size as usize];
    let count =
        preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT).ok()?;
    let metadata = file.metadata().ok()?;
    (count == bytes.len() && metadata.len() == stat.stx_size).then_some((bytes, metadata))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;
    use std::sync::mpsc;

    use agent_tools::{Tool, ToolContext};
    use futures_util::FutureExt;
    use serde_json::json;
    use tokio::runtime::Builder;

    use super::*;

    /// Where the scratch folder or the kernel does not allow it, this shows only that it is declined.
    #[test]
    fn only_a_small_file_on_a_block_device_is_read_without_a_thread() {
        let folder = tempfile::tempdir().unwrap();
        let small = folder.path().join("small");
        fs::write(&small, "one\n").unwrap();
        fs::write(folder.path().join("large"), "\n".repeat(MAX_BYTES as usize + 1)).unwrap();
        let runtime = Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
        let (_keep_the_thread_busy, until_dropped) = mpsc::channel::<()>();
        runtime.spawn_blocking(move || until_dropped.recv());
        let (_entered, read) = (runtime.enter(), crate::read(&Workspace::new(folder.path())));
        // A mount anywhere on the machine can fail one look-up.
        let is_ready_at_once = |name: &str| {
            let arguments = json!({ "path": name });
            (0..100)
                .any(|_| read.call(&arguments, ToolContext::new("call")).now_or_never().is_some())
        };

        let open = |_| openat2(CWD, &small, OPEN_FLAGS, Mode::empty(), ResolveFlags::CACHED).ok();
        let is_supported = (0..100).find_map(open).is_some_and(|file| {
            preadv2(file, &mut [IoSliceMut::new(&mut [0])], 0, ReadWriteFlags::NOWAIT).is_ok()
        });
        let has_block_device = rustix::fs::major(small.metadata().unwrap().dev()) != 0;
        assert_eq!(is_ready_at_once("small"), is_supported && has_block_device);
        for other in ["large", "/proc/version", "/dev/null", "."] {
            assert!(!is_ready_at_once(other), "{other}");
        }
    }
}
