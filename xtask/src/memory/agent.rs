//! One process of the binary, which takes a prompt on each line.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::{env, fs};

use serde_json::Value;

use crate::Result;

const FLAGS: &str = "--provider openai --api chat --model memory --permission-mode bypass \
                     --output jsonl --quiet";

/// Dropping it closes its input, and waits for its end.
pub(super) struct Agent {
    child: Child,
    prompts: Option<ChildStdin>,
    events: Lines<BufReader<ChildStdout>>,
}

impl Agent {
    pub(super) fn start(binary: &Path, home: &Path, work: &Path, flags: &str) -> Result<Self> {
        let mut command = Command::new(binary);
        command.args(FLAGS.split(' ').chain(flags.split(' '))).current_dir(work).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap_or_default());
        command.env("HOME", home).env("AGENT_HOME", home);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let events = BufReader::new(child.stdout.take().ok_or("the agent has no stdout")?).lines();
        Ok(Self { prompts: child.stdin.take(), child, events })
    }

    pub(super) fn turn(&mut self, prompt: &str) -> Result {
        writeln!(self.prompts.as_mut().ok_or("the agent has no stdin")?, "{prompt}")?;
        for line in &mut self.events {
            let event: Value = serde_json::from_str(&line?)?;
            match event["type"].as_str() {
                Some("result") if event["stop"] == "completed" => return Ok(()),
                Some("tool_finished") if event["result"]["status"] == "ok" => {}
                Some("result" | "tool_finished") => {
                    return Err(format!("it failed: {event}").into());
                }
                _ => {}
            }
        }
        Err("the agent ended in the middle of a turn".into())
    }

    /// The most that has been resident so far, its code included.
    pub(super) fn peak_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib = peak.ok_or("the agent has ended")?.trim_end_matches("kB").trim();
        Ok(kib.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.prompts = None;
        self.events.by_ref().map_while(std::result::Result::ok).for_each(drop);
        let _ = self.child.wait();
    }
}
