//! The folder that keeps what one workspace's commands have written to caches, and its bounds.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use ignore::WalkBuilder;
use sha2::{Digest, Sha256};

/// A layer that is found to be larger is emptied before it is next used.
const MAX_BYTES: u64 = 10 << 30;
/// A layer that has not been used for this long is deleted.
const MAX_IDLE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Two overlays must not share a layer, so sessions that run at once each take their own. Past this
/// many for one workspace, a layer is temporary.
const MAX_PER_WORKSPACE: u32 = 4;
/// The file that marks a layer as too large.
const FULL: &str = "full";

pub(super) struct Layer {
    path: PathBuf,
    /// The locked folder. `None` for a temporary layer.
    lock: Option<File>,
}

impl Layer {
    pub(super) fn take(
        layers: Option<PathBuf>,
        workspace: &Path,
        temporary: &Path,
    ) -> io::Result<Self> {
        let kept = layers.and_then(|layers| {
            let mut names =
                (1..=MAX_PER_WORKSPACE).map(|n| format!("{}-{n}", short_name(workspace)));
            names.find_map(|name| Self::lock(&layers.join(name)).ok())
        });
        let Some(layer) = kept else {
            let path =
                tempfile::Builder::new().prefix("agent-caches-").tempdir_in(temporary)?.keep();
            return Ok(Self { path: path.canonicalize()?, lock: None });
        };
        // Measuring takes too long for a command to wait for.
        let path = layer.path.clone();
        thread::Builder::new().spawn(move || keep_in_bounds(&path, MAX_BYTES))?;
        Ok(layer)
    }

    fn lock(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock = File::open(path)?;
        lock.try_lock()?;
        if path.join(FULL).exists() {
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
        }
        lock.set_modified(SystemTime::now())?;
        Ok(Self { path: path.canonicalize()?, lock: Some(lock) })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The upper and the work folder for an overlay on `cache`.
    pub(super) fn overlay_folders(&self, cache: &Path) -> io::Result<(PathBuf, PathBuf)> {
        let folder = self.path.join(short_name(cache));
        let (upper, work) = (folder.join("upper"), folder.join("work"));
        // A volatile overlay leaves a mark there, with which the next mount would fail.
        if work.exists() {
            remove(&work)?;
        }
        [&upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
        Ok((upper, work))
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        // Closing the lock is not enough while a child that was just forked has a copy of it.
        let _ = self.lock.as_ref().map_or_else(|| remove(&self.path), File::unlock);
    }
}

fn short_name(path: &Path) -> String {
    Sha256::digest(path.as_os_str().as_bytes())[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Marks `layer` if it is too large, and deletes the idle layers beside it.
fn keep_in_bounds(layer: &Path, max_bytes: u64) -> io::Result<()> {
    let entries = WalkBuilder::new(layer).standard_filters(false).build().flatten();
    let bytes: u64 = entries.filter_map(|it| it.metadata().ok()).map(|it| it.blocks() * 512).sum();
    if bytes > max_bytes {
        File::create(layer.join(FULL))?;
    }
    for other in fs::read_dir(layer.parent().unwrap_or(layer))? {
        let path = other?.path();
        let lock = File::open(&path)?;
        let is_idle = lock.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MAX_IDLE);
        if is_idle && lock.try_lock().is_ok() {
            remove(&path)?;
        }
    }
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    open_up(path)?;
    fs::remove_dir_all(path)
}

/// Makes a tree deletable. Go and the kernel leave folders that even their owner cannot empty.
pub(super) fn open_up(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(folder)?.flatten();
        folders.extend(
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_that_is_too_large_is_emptied_and_an_idle_one_deleted() {
        let layers = tempfile::tempdir().unwrap();
        let [own, idle, recent] = ["own", "idle", "recent"].map(|name| layers.path().join(name));
        [&own, &idle, &recent].into_iter().for_each(|path| drop(Layer::lock(path).unwrap()));
        File::open(&idle).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        fs::write(own.join("entry"), [1; 100_000]).unwrap();
        let is_kept_under = |max_bytes| {
            keep_in_bounds(&own, max_bytes).unwrap();
            Layer::lock(&own).unwrap().path().join("entry").exists()
        };
        assert_eq!([is_kept_under(MAX_BYTES), is_kept_under(50_000)], [true, false]);
        assert_eq!([idle.exists(), recent.exists()], [false, true]);
    }
}
