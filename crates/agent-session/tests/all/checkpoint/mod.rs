//! Checkpoints, on real folders that real shell commands change.

mod commands;
mod files;
mod first_format;
mod repository;
mod sharing;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use agent_session::checkpoint::Checkpoints;
use tempfile::TempDir;

/// Each path with its type and mode, and its content or target.
type Picture = BTreeMap<PathBuf, (u32, Vec<u8>)>;

/// A workspace, with the storage and a folder named `outside` beside it.
struct Site {
    scratch: TempDir,
    root: PathBuf,
    checkpoints: Checkpoints,
}

impl Site {
    fn new(setup: &str) -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().join("work");
        fs::create_dir(&root).unwrap();
        fs::create_dir(scratch.path().join("outside")).unwrap();
        let checkpoints = Checkpoints::new(&root, scratch.path().join("storage"));
        let site = Self { scratch, root, checkpoints };
        site.sh(setup);
        site
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.root).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn picture(&self) -> Picture {
        picture(&self.root)
    }

    fn stored(&self) -> Picture {
        picture(&self.scratch.path().join("storage"))
    }
}

fn picture(folder: &Path) -> Picture {
    let mut all = Picture::new();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        let metadata = path.symlink_metadata().unwrap();
        let content = if metadata.is_symlink() {
            fs::read_link(&path).unwrap().into_os_string().into_encoded_bytes()
        } else if metadata.is_file() {
            fs::read(&path).unwrap()
        } else {
            all.extend(picture(&path));
            Vec::new()
        };
        all.insert(path, (metadata.mode(), content));
    }
    all
}
