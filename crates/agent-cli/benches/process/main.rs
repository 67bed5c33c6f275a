//! What the whole `agent` process costs, with its defaults on, as a multiple of a floor that only
//! moves the same bytes. Both talk to one scripted server on loopback, in turns.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

mod editor;
mod floor;
mod server;

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::server::{Server, answer, call};

const RUNS: usize = 5;
const FILES: usize = 2000;

fn main() {
    if let Ok(address) = std::env::var(floor::ADDRESS_VARIABLE) {
        return floor::run(&address);
    }
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("work")).unwrap();
    editor::run(folder.path());
    for n in 0..FILES {
        let text: String =
            (0..64).map(|line| format!("{:.<63}\n", format!("file {n}, line {line}"))).collect();
        fs::write(folder.path().join(format!("work/{n}.txt")), text).unwrap();
    }

    let done = || answer(["done".to_owned()]);
    let reads = |count| {
        (0..count).map(|n| call("read", n, &json!({ "path": format!("{n}.txt") }), usize::MAX))
    };
    let padded = json!({ "path": "0.txt", "padding": "0123456789".repeat(100_000) });
    for (name, replies) in [
        ("one answer", vec![done()]),
        ("200 rounds", reads(200).chain([done()]).collect()),
        ("2,000 rounds", reads(FILES).chain([done()]).collect()),
        ("100,000 deltas", vec![answer((0..100_000).map(|n| format!("{n} ")))]),
        ("1 MB of arguments", vec![call("read", 0, &padded, 20), done()]),
    ] {
        let server = Server::start(replies);
        let (mut ours, mut floor) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            ours.push(time(agent(&server, folder.path(), "Go."), &server, folder.path()));
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.env(floor::ADDRESS_VARIABLE, server.address());
            floor.push(time(command, &server, folder.path()));
        }
        let (ours, floor) = (median(ours), median(floor));
        println!(
            "{name:<18} {ours:>9.1?}, floor {floor:>9.1?}, ratio {:.1}",
            ours.div_duration_f64(floor)
        );
    }
}

fn agent(server: &Server, folder: &Path, last_argument: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_agent"));
    command.env_clear().env("AGENT_HOME", folder.join("home"));
    command.args(["--provider", "openai", "--model", "bench", "--max-turns", "9999"]);
    command.args(["--base-url", &format!("http://{}/v1", server.address()), last_argument]);
    command
}

/// From spawn to exit. A run counts only if it asked for every reply.
fn time(mut command: Command, server: &Server, folder: &Path) -> Duration {
    let output = File::create(folder.join("output")).unwrap();
    command.current_dir(folder.join("work")).stdin(Stdio::null());
    command.stderr(output.try_clone().unwrap()).stdout(output);
    let started = Instant::now();
    let status = command.status().unwrap();
    let elapsed = started.elapsed();
    assert!(
        status.success() && server.rewind(),
        "{}",
        fs::read_to_string(folder.join("output")).unwrap()
    );
    elapsed
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
