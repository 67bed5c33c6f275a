//! The mounts that hide paths and make them read-only. They are planned in the agent, where it is
//! safe to allocate, and made in the child.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, mkdir, open};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, move_mount, open_tree};

use super::missing::Missing;
use crate::shell::sandbox::{SandboxPaths, Writable};

pub(super) const WRITABLE: u64 = 0;
const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
/// A device that is mounted so cannot be opened, even by root.
const REFUSING: u64 = READ_ONLY | libc::MOUNT_ATTR_NODEV;

/// One change to the mounts. A working folder stays on what it was when a mount covers it, so after
/// [`Step::Enter`] a relative path names what lies underneath.
pub(super) enum Step {
    Enter(CString),
    Bind { from: CString, to: CString, attributes: u64 },
    Overlay { folder: CString, options: CString },
    CoverWithEmpty(CString),
    MakeFolder(CString),
    MakeReadOnly(CString),
}

impl Step {
    pub(super) fn enter(folder: &Path) -> io::Result<Self> {
        Ok(Self::Enter(c_path(folder)?))
    }

    fn bind(from: &Path, to: &Path, attributes: u64) -> io::Result<Self> {
        Ok(Self::Bind { from: c_path(from)?, to: c_path(to)?, attributes })
    }

    /// Brings back `inner`, after the `folder` that it lies in was entered and then covered.
    pub(super) fn uncover(folder: &Path, inner: &Path, attributes: u64) -> io::Result<Self> {
        Self::bind(inner.strip_prefix(folder).map_err(io::Error::other)?, inner, attributes)
    }

    /// This may run between fork and exec.
    pub(super) fn take(&self) -> io::Result<()> {
        match self {
            Self::Enter(folder) => rustix::process::chdir(&**folder)?,
            Self::Bind { from, to, attributes } => {
                let flags = OpenTreeFlags::OPEN_TREE_CLONE
                    | OpenTreeFlags::OPEN_TREE_CLOEXEC
                    | OpenTreeFlags::AT_RECURSIVE
                    | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
                let copy = open_tree(CWD, &**from, flags)?;
                set_attributes(copy.as_fd(), *attributes, libc::AT_RECURSIVE)?;
                move_mount(copy, c"", CWD, &**to, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
            }
            Self::Overlay { folder, options } => {
                mount(c"overlay", &**folder, c"overlay", MountFlags::empty(), &**options)?;
            }
            Self::CoverWithEmpty(folder) => {
                mount(c"tmpfs", &**folder, c"tmpfs", MountFlags::empty(), c"mode=0755")?;
            }
            Self::MakeFolder(folder) => match mkdir(&**folder, Mode::from(0o755)) {
                Err(Errno::EXIST) => {}
                result => result?,
            },
            Self::MakeReadOnly(folder) => {
                let top = open(&**folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                set_attributes(top.as_fd(), READ_ONLY, 0)?;
            }
        }
        Ok(())
    }
}

// rustix has no `mount_setattr`.
#[allow(unsafe_code)]
fn set_attributes(mount: BorrowedFd<'_>, attributes: u64, flags: libc::c_int) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (mount, flags, size) =
        (mount.as_raw_fd(), flags | libc::AT_EMPTY_PATH, size_of_val(&change));
    // SAFETY: both pointers are valid, `size` is that of `change`, and the call only reads them.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &change, size)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub(super) fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// What is done to the files before one command starts.
pub(super) struct Plan {
    pub(super) steps: Vec<Step>,
    /// The read-only paths that cannot be mounted on, since they are not there.
    pub(super) missing: Missing,
}

impl Plan {
    pub(super) fn new(
        paths: SandboxPaths,
        writable: &Writable,
        start_in: Option<&Path>,
    ) -> io::Result<Self> {
        let roots: BTreeSet<_> = writable.own.iter().chain(&writable.temporary).collect();
        // Landlock sees to the paths that lie apart from all writable folders.
        let is_exposed = |path: &PathBuf| roots.iter().any(|root| path.starts_with(root));
        let holds_own = |path: &PathBuf| writable.own.iter().any(|own| own.starts_with(path));

        let hidden =
            paths.hidden.iter().map(|path| locate(&path.canonicalize().unwrap_or(path.clone())));
        let hidden: BTreeSet<_> = hidden.filter(|path| path.exists()).collect();
        let read_only = paths.read_only.iter().map(|path| locate(path));
        let (read_only, missing): (BTreeSet<_>, BTreeSet<_>) = read_only
            .filter(|path| is_exposed(path) || holds_own(path))
            .partition(|path| path.symlink_metadata().is_ok());
        // A link is followed only from inside a hidden folder, where no command can have made it.
        let is_in_hidden = |path: &&PathBuf| paths.hidden.iter().any(|it| path.starts_with(it));
        let readable = paths.shown.iter().filter(is_in_hidden).flat_map(|it| it.canonicalize());
        let mut shown: BTreeMap<_, _> = readable.map(|path| (path, READ_ONLY)).collect();
        shown.extend(roots.iter().map(|root| (root.to_path_buf(), WRITABLE)));

        let mut steps = Vec::new();
        pin_parents(&mut steps, read_only.iter().chain(&hidden).chain(&missing), &roots)?;
        for path in read_only.difference(&hidden) {
            steps.push(Step::bind(path, path, READ_ONLY)?);
        }
        // The deepest come first, so that what is brought back has its own parts hidden.
        for path in hidden.iter().rev() {
            if path.is_dir() {
                hide_folder(&mut steps, path, &shown)?;
            } else {
                // A project's file must not pass for empty, or git would commit it so. Elsewhere
                // an empty file is what lets a tool go on without its credentials.
                let is_in_project = writable.own.iter().any(|own| path.starts_with(own));
                let attributes = if is_in_project { REFUSING } else { READ_ONLY };
                steps.push(Step::bind(Path::new("/dev/null"), path, attributes)?);
            }
        }
        steps.push(Step::enter(start_in.unwrap_or(Path::new("/")))?);
        Ok(Self { steps, missing: Missing(missing.into_iter().collect()) })
    }
}

/// `path` with the links in its folders resolved. Behind a folder that cannot be searched, that
/// folder stands for it, since a command could open the folder up.
fn locate(path: &Path) -> PathBuf {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return path.into() };
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => locate(parent),
        _ => parent.canonicalize().unwrap_or_else(|_| locate(parent)).join(name),
    }
}

/// Keeps the folders above `paths` from being renamed, which would make room for a look-alike.
///
/// A folder that is mounted on cannot be renamed, but then no file can be moved into it either. So
/// these mounts are made underneath a copy of the writable folder, where they are not crossed.
fn pin_parents<'a>(
    steps: &mut Vec<Step>,
    paths: impl Iterator<Item = &'a PathBuf>,
    roots: &BTreeSet<&PathBuf>,
) -> io::Result<()> {
    let mut by_root = BTreeMap::<_, BTreeSet<_>>::new();
    for path in paths {
        let Some(root) = roots.iter().find(|root| path.starts_with(root)) else { continue };
        let parents = path.ancestors().skip(1).filter(|folder| folder.is_dir());
        let below = parents.filter_map(|folder| folder.strip_prefix(root).ok());
        by_root.entry(root).or_default().extend(below.filter(|it| !it.as_os_str().is_empty()));
    }
    for (root, folders) in by_root.into_iter().filter(|(_, folders)| !folders.is_empty()) {
        steps.extend([Step::enter(root)?, Step::bind(root, root, WRITABLE)?]);
        for folder in folders {
            steps.push(Step::bind(folder, folder, WRITABLE)?);
        }
    }
    Ok(())
}

fn hide_folder(
    steps: &mut Vec<Step>,
    folder: &Path,
    shown: &BTreeMap<PathBuf, u64>,
) -> io::Result<()> {
    let is_inside = |path: &Path| path.starts_with(folder) && path != folder && path.is_dir();
    let shown: Vec<_> = shown.iter().filter(|(path, _)| is_inside(path)).collect();
    if !shown.is_empty() {
        steps.push(Step::enter(folder)?);
    }
    steps.push(Step::CoverWithEmpty(c_path(folder)?));
    for (inner, attributes) in shown {
        let way: Vec<_> = inner.ancestors().take_while(|it| *it != folder).collect();
        for place in way.into_iter().rev() {
            steps.push(Step::MakeFolder(c_path(place)?));
        }
        steps.push(Step::uncover(folder, inner, *attributes)?);
    }
    steps.push(Step::MakeReadOnly(c_path(folder)?));
    Ok(())
}
