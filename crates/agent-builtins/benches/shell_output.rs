//! A command that prints 1 GB: peak memory, and time against a reader that only moves the bytes.
//! Also what starting a command costs, against a bare spawn.

#![allow(clippy::print_stdout, clippy::unwrap_used)]

use std::io;
use std::process::{Command, Stdio};
use std::time::Instant;

use agent_builtins::{Shell, bash};
use agent_tools::{Tool, ToolContext};
use serde_json::json;

const FLOOD: &str = "yes 'a line of output, as a build prints it' | head -c 1000000000";
const MEMORY_TARGET_MIB: f64 = 30.0;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let folder = tempfile::tempdir().unwrap();
    let variables = [("PATH", std::env::var_os("PATH").unwrap()), ("TMPDIR", folder.path().into())];
    let tool = bash(&Shell::new(folder.path(), variables));

    for (name, line, runs) in [("1 GB of output", FLOOD, 1), ("`true`", "true", 200)] {
        let start = Instant::now();
        (0..runs).for_each(|_| run_bare(line));
        let floor = start.elapsed() / runs;

        let start = Instant::now();
        for _ in 0..runs {
            let cx = ToolContext::new("call").with_progress(|_| async {});
            tool.call(&json!({"command": line}), cx).await.unwrap();
        }
        let ours = start.elapsed() / runs;
        let ratio = ours.as_secs_f64() / floor.as_secs_f64();
        println!("{name}: {ours:.2?}, {ratio:.2} times the floor of {floor:.2?}");
    }

    let Some(peak) = peak_memory_mib() else { return println!("peak memory: needs /proc") };
    println!("peak memory: {peak:.1} MiB (target: under {MEMORY_TARGET_MIB})");
    assert!(peak < MEMORY_TARGET_MIB);
}

fn run_bare(line: &str) {
    let mut child = Command::new("bash").args(["-c", line]).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = io::BufReader::with_capacity(64 * 1024, child.stdout.take().unwrap());
    io::copy(&mut output, &mut io::sink()).unwrap();
    assert!(child.wait().unwrap().success());
}

fn peak_memory_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}
