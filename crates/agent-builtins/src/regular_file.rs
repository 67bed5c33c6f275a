//! Opening a path only if it is an ordinary file, so that reading it cannot block or never end.

use std::fs::{self, File, FileType, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Should a path have become a pipe since it was looked at, neither opening nor reading it waits
/// for a writer.
pub(crate) const OPEN_FLAGS: OFlags =
    OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Opens `path` for reading. Anything but a regular file is an error that says what it is.
pub(crate) fn open(path: &Path) -> io::Result<(File, Metadata)> {
    // Merely opening a device can have an effect, so look first.
    let metadata = fs::metadata(path)?;
    check_type(metadata.file_type())?;
    Ok((open_without_blocking(path)?, metadata))
}

/// Opens a path that was a regular file a moment ago.
pub(crate) fn open_without_blocking(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OPEN_FLAGS, Mode::empty())?.into())
}

fn check_type(file_type: FileType) -> io::Result<()> {
    let (kind, what) = match file_type {
        _ if file_type.is_file() => return Ok(()),
        _ if file_type.is_dir() => (ErrorKind::IsADirectory, "a folder"),
        _ if file_type.is_fifo() => (ErrorKind::InvalidInput, "a named pipe"),
        _ if file_type.is_socket() => (ErrorKind::InvalidInput, "a socket"),
        _ => (ErrorKind::InvalidInput, "a device"),
    };
    Err(io::Error::new(kind, format!("it is {what}, not a regular file")))
}
