//! A checkpoint with one changed file against `git status` on the same tree. The target is at most
//! three times its time.
//!
//! `cargo bench -p agent-session --bench checkpoint [-- FILES]`

#![allow(clippy::print_stdout)]

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use agent_session::checkpoint::Checkpoints;

const DEFAULT_FILES: usize = 50_000;
const RUNS: usize = 7;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let files = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(DEFAULT_FILES);
    let scratch = tempfile::tempdir()?;
    let (root, storage) = (scratch.path().join("workspace"), scratch.path().join("storage"));
    plant_tree(&root, files)?;
    // Both git and the checkpoints read again any file that is as young as their cache.
    tokio::time::sleep(Duration::from_secs(2)).await;
    git(&root, "init -q")?;
    git(&root, "add .")?;
    git(&root, "-c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm tree")?;

    let start = Instant::now();
    let mut last = Checkpoints::new(&root, &storage).snapshot(None).await?;
    println!("{files} files; the first checkpoint took {:.1?}", start.elapsed());

    let stored_at_first = bytes_under(&storage)?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for run in 0..RUNS {
        fs::write(root.join("crate_0/module_0/file_0.rs"), format!("// change {run}\n"))?;
        let start = Instant::now();
        let next = Checkpoints::new(&root, &storage).snapshot(Some(last)).await?;
        ours.push(start.elapsed());
        assert_ne!(std::mem::replace(&mut last, next), next, "the change was missed");

        let start = Instant::now();
        git(&root, "status --porcelain")?;
        theirs.push(start.elapsed());
    }
    let (ours, theirs) = (median(ours), median(theirs));
    let ratio = ours.as_secs_f64() / theirs.as_secs_f64();
    let growth = bytes_under(&storage)?.saturating_sub(stored_at_first) / RUNS as u64;
    println!("one changed file {ours:.1?}   git status {theirs:.1?}   ratio {ratio:.2}");
    println!("storage grew by {growth} bytes for each checkpoint");
    Ok(())
}

fn plant_tree(root: &Path, files: usize) -> Result<()> {
    for n in 0..files {
        let folder = root.join(format!("crate_{}/module_{}", n / 1000, n / 50));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("file_{n}.rs")), format!("pub fn item_{n}() {{}}\n"))?;
    }
    Ok(fs::write(root.join(".gitignore"), "target/\n*.log\n")?)
}

fn git(root: &Path, arguments: &str) -> Result<()> {
    let output = Command::new("git").args(arguments.split(' ')).current_dir(root).output()?;
    let failure = || format!("git {arguments}: {}", String::from_utf8_lossy(&output.stderr)).into();
    output.status.success().then_some(()).ok_or_else(failure)
}

fn bytes_under(path: &Path) -> Result<u64> {
    match path.is_dir() {
        true => fs::read_dir(path)?.map(|entry| bytes_under(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
