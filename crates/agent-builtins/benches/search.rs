//! `grep` and `glob` against ripgrep on a generated tree. The target is at most 1.5 times its time.
//!
//! `cargo bench -p agent-builtins --bench search [-- FILES]`

#![allow(clippy::print_stdout)]

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use agent_builtins::{Workspace, glob, grep};
use agent_protocol::ToolCall;
use agent_tools::{CallEnd, ToolContext, Toolset};
use serde_json::json;

const DEFAULT_FILES: usize = 50_000;
const RUNS: usize = 7;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let files = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(DEFAULT_FILES);
    let scratch = tempfile::tempdir()?;
    let root = scratch.path();
    plant_tree(root, files)?;

    let workspace = Workspace::new(root);
    let mut tools = Toolset::new();
    tools.add(grep(&workspace))?;
    tools.add(glob(&workspace))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;

    println!("{files} files, median of {RUNS} runs");
    for (tool, pattern, ripgrep_flags) in [
        ("grep", r"needle_\d+", &["-n"][..]),
        ("grep", "fn item_7", &["-n"]),
        ("glob", "**/*00.rs", &["--files", "-g"]),
        ("glob", "**/*.rs", &["--files", "-g"]),
    ] {
        let call = ToolCall::new("call", tool, json!({"pattern": pattern}));
        let call = tools.prepare(&call).map_err(|result| result.text())?;
        let ours = median(|| match runtime.block_on(call.run(ToolContext::new("call"))) {
            CallEnd::Finished(result) if result.text().contains("0.rs") => Ok(()),
            other => Err(format!("{tool} found nothing: {other:?}").into()),
        })?;
        let theirs = median(|| {
            let mut ripgrep = Command::new("rg");
            ripgrep.args(["--no-config", "--hidden"]).args(ripgrep_flags).args([pattern, "."]);
            let output = ripgrep.current_dir(root).output().map_err(|why| format!("rg: {why}"))?;
            output.status.success().then_some(()).ok_or_else(|| "rg found nothing".into())
        })?;
        let ratio = ours.as_secs_f64() / theirs.as_secs_f64();
        println!("{tool} {pattern:12} {ours:>9.1?}   rg {theirs:>9.1?}   ratio {ratio:.2}");
    }
    Ok(())
}

/// Source files of about 2 KB, 50 to a folder. One in a thousand holds a needle.
fn plant_tree(root: &Path, files: usize) -> Result<()> {
    let source: String = (0..40)
        .map(|n| format!("pub fn item_{n}(input: u32) -> u32 {{ input + {n} }}\n"))
        .collect();
    fs::write(root.join(".gitignore"), "target/\n*.log\n")?;
    for n in 0..files {
        let folder = root.join(format!("crate_{}/module_{}", n / 1000, n / 50));
        fs::create_dir_all(&folder)?;
        let needle = if n % 1000 == 0 { format!("// needle_{n}\n") } else { String::new() };
        fs::write(folder.join(format!("file_{n}.rs")), format!("{source}{needle}"))?;
    }
    Ok(())
}

fn median(mut run: impl FnMut() -> Result<()>) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[RUNS / 2])
}
