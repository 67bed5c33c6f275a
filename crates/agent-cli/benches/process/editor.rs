//! The memory of one `agent --acp` that holds many sessions, each in the middle of a command.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::server::{Server, call};

const SESSIONS: usize = 50;
const MAX_MIB: f64 = 100.0;

pub(crate) fn run(folder: &Path) {
    let command = json!({ "command": "echo $((6 * 7))x; sleep 600" });
    let server = Server::start(vec![call("bash", 0, &command, usize::MAX); SESSIONS]);
    let mut agent = crate::agent(&server, folder, "--acp");
    agent.args(["--permission-mode", "bypass"]).env("PATH", std::env::var_os("PATH").unwrap());
    let mut agent = agent.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (agent.stdin.take().unwrap(), agent.stdout.take().unwrap());

    let mut ids = 0..;
    let mut send = |method: &str, params: Value| {
        let request =
            json!({ "jsonrpc": "2.0", "id": ids.next(), "method": method, "params": params });
        writeln!(input, "{request}").unwrap();
    };
    send("initialize", json!({ "protocolVersion": 1 }));
    for number in 0..SESSIONS {
        let own = folder.join(format!("project-{number}"));
        fs::create_dir(&own).unwrap();
        send("session/new", json!({ "cwd": own, "mcpServers": [] }));
    }
    let (mut lines, mut in_command) = (BufReader::new(output).lines(), HashSet::new());
    while in_command.len() < SESSIONS {
        let message: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert!(message["error"].is_null(), "{message}");
        if let Some(session) = message["result"].get("sessionId") {
            let prompt = json!([{ "type": "text", "text": "Go." }]);
            send("session/prompt", json!({ "sessionId": session, "prompt": prompt }));
        } else if message["params"]["update"]["content"].to_string().contains("42x") {
            in_command.insert(message["params"]["sessionId"].to_string());
        }
    }

    let peak = peak_mib(agent.id());
    drop(input);
    assert!(agent.wait().unwrap().success());
    match peak {
        Some(peak) => {
            println!("{SESSIONS} editor sessions, each in a command: {peak:.1} MiB at the peak")
        }
        None => println!("{SESSIONS} editor sessions: only Linux tells their memory"),
    }
    assert!(peak.is_none_or(|peak| peak < MAX_MIB));
}

fn peak_mib(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim_end_matches("kB");
    Some(kib.trim().parse::<f64>().ok()? / 1024.0)
}
