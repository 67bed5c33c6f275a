//! Which files git tracks, and which of them it holds byte for byte.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use super::{Pool, git_folder};
use crate::checkpoint::objects::ObjectId;

/// Leaves out the files that git converts in a way that may keep their size. Converting line
/// endings always changes it.
const UNCONVERTED: &str = ":(attr:!filter !ident !working-tree-encoding)";

/// The index of the repository that a folder is in. It is read when first needed.
pub(crate) struct Index<'a> {
    top: &'a Path,
    pool: &'a Pool,
    /// That of the index file, if there is one.
    pub(crate) metadata: Option<Metadata>,
    /// By path from `top`.
    entries: OnceLock<BTreeMap<Vec<u8>, Entry>>,
}

struct Entry {
    blob: ObjectId,
    /// What git saw of the file when it last found that it matches the blob. See [`stat_of`].
    stat: [u32; 6],
}

/// A file whose blob is in the pool, and has the file's size.
#[derive(Clone, Copy)]
pub(crate) struct Tracked {
    pub(crate) blob: ObjectId,
    /// The file is known to match the blob. Otherwise only reading it can tell.
    pub(crate) is_unchanged: bool,
}

impl<'a> Index<'a> {
    pub(crate) fn of(top: &'a Path, pool: &'a Pool) -> Self {
        let metadata = git_folder(top).and_then(|folder| fs::metadata(folder.join("index")).ok());
        Self { top, pool, metadata, entries: OnceLock::new() }
    }

    /// Whether git tracks this file, or any in this folder.
    pub(crate) fn tracks(&self, path: &Path) -> bool {
        let name = self.name_of(path);
        let inside = [name, b"/"].concat();
        let mut from_there =
            self.entries().range::<[u8], _>((Bound::Included(&*inside), Bound::Unbounded));
        self.entries().contains_key(name)
            || from_there.next().is_some_and(|(next, _)| next.starts_with(&inside))
    }

    /// For each of these files, what the pool holds of it.
    pub(crate) fn look_up(&self, files: &[(&Path, &Metadata)]) -> Vec<Option<Tracked>> {
        let entries: Vec<_> =
            files.iter().map(|(path, _)| self.entries().get(self.name_of(path))).collect();
        let sizes: HashMap<_, _> = self.pool.sizes(entries.iter().flatten().map(|it| it.blob));
        let written = self.metadata.as_ref().map(|index| (index.mtime(), index.mtime_nsec()));
        let tracked = |(entry, (_, file)): (Option<&Entry>, &(&Path, &Metadata))| {
            let entry = entry.filter(|entry| sizes.get(&entry.blob) == Some(&file.len()))?;
            // A file as young as the index may have changed again within one tick of the clock.
            let is_older = Some((file.ctime(), file.ctime_nsec())) < written;
            Some(Tracked {
                blob: entry.blob,
                is_unchanged: is_older && entry.stat == stat_of(file),
            })
        };
        entries.into_iter().zip(files).map(tracked).collect()
    }

    fn name_of<'p>(&self, path: &'p Path) -> &'p [u8] {
        let path = path.as_os_str().as_encoded_bytes();
        path.get(self.top.as_os_str().len() + 1..).unwrap_or_default()
    }

    fn entries(&self) -> &BTreeMap<Vec<u8>, Entry> {
        self.entries.get_or_init(|| {
            let mut command = self.pool.git.command(self.top);
            command.args(["ls-files", "--stage", "--debug", "-z", "--", UNCONVERTED]);
            let listed = self.metadata.as_ref().and_then(|_| self.pool.git.output(command, b""));
            let mut rest = listed.as_deref().unwrap_or_default();
            std::iter::from_fn(|| take_entry(&mut rest)).collect()
        })
    }
}

/// The times of change and of modification, the inode and the size, cut to 32 bits as git does.
fn stat_of(file: &Metadata) -> [u32; 6] {
    let [a, b, c, d] =
        [file.ctime(), file.ctime_nsec(), file.mtime(), file.mtime_nsec()].map(|time| time as u32);
    [a, b, c, d, file.ino() as u32, file.len() as u32]
}

/// An entry is `MODE ID STAGE\tPATH\0`, then five lines of labelled numbers.
fn take_entry(bytes: &mut &[u8]) -> Option<(Vec<u8>, Entry)> {
    let mut take_until = |end: u8| {
        let (taken, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == end)?);
        *bytes = &rest[1..];
        Some(taken)
    };
    let blob = ObjectId::parse_git(str::from_utf8(take_until(b'\t')?).ok()?.split(' ').nth(1)?)?;
    let path = take_until(0)?.to_vec();
    let mut numbers = |label: &str| {
        let line = str::from_utf8(take_until(b'\n')?).ok()?.trim_start().strip_prefix(label)?;
        let mut numbers = line.split([' ', ':', '\t']).filter_map(|word| word.parse().ok());
        Some([numbers.next()?, numbers.next().unwrap_or(0)])
    };
    let ([a, b], [c, d], [_, inode]) = (numbers("ctime")?, numbers("mtime")?, numbers("dev")?);
    let (_, [size, _]) = (numbers("uid")?, numbers("size")?);
    Some((path, Entry { blob, stat: [a, b, c, d, inode, size] }))
}
