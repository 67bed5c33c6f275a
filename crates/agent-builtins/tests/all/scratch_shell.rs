//! A shell in a scratch folder, and a way to tell when every process of a command has gone.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_builtins::{Shell, bash, job};
use agent_protocol::{ToolCall, ToolResult};
use agent_tools::{CallEnd, PreparedCall, ToolContext, Toolset};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{OpenOptions, Receiver};

pub(crate) struct ScratchShell {
    pub(crate) shell: Shell,
    pub(crate) tools: Toolset,
    pub(crate) folder: TempDir,
}

impl ScratchShell {
    pub(crate) fn new() -> Self {
        Self::with(tempfile::tempdir().unwrap(), &[], |shell| shell)
    }

    pub(crate) fn with(
        folder: TempDir,
        variables: &[(&str, &str)],
        adjust: impl FnOnce(Shell) -> Shell,
    ) -> Self {
        let (path, temporary) = (std::env::var("PATH").unwrap(), folder.path().join("tmp"));
        std::fs::create_dir(&temporary).unwrap();
        let basics = [("PATH", path.as_str()), ("TMPDIR", temporary.to_str().unwrap())];
        let shell = adjust(Shell::new(folder.path(), basics.iter().chain(variables).copied()));
        let mut tools = Toolset::new();
        tools.add(bash(&shell)).unwrap();
        tools.add(job(&shell)).unwrap();
        Self { shell, tools, folder }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn prepare(&self, tool: &str, arguments: Value) -> PreparedCall {
        self.tools.prepare(&ToolCall::new("call", tool, arguments)).unwrap()
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        result_of(&self.prepare(tool, arguments), ToolContext::new("call")).await
    }

    pub(crate) async fn run(&self, command: &str) -> String {
        self.call("bash", json!({"command": command})).await.text()
    }
}

pub(crate) async fn result_of(call: &PreparedCall, cx: ToolContext) -> ToolResult {
    match in_time(call.run(cx)).await {
        CallEnd::Finished(result) => result,
        other => panic!("{other:?}"),
    }
}

/// Turns a hang into a failure. Commands that must be killed sleep for longer than this.
pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.unwrap()
}

/// A named pipe, `pulse`, that a command opens with `exec 9>pulse`. Its descendants inherit the
/// descriptor, so the pipe ends when the last of them has.
pub(crate) struct Pulse(Receiver);

impl Pulse {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        let path = folder.join("pulse");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        Self(OpenOptions::new().open_receiver(path).unwrap())
    }

    /// Waits for this many `echo >&9`.
    pub(crate) async fn beats(&mut self, count: usize) {
        in_time(self.0.read_exact(&mut vec![0; count])).await.unwrap();
    }

    pub(crate) async fn ends(&mut self) {
        in_time(self.0.read_to_end(&mut Vec::new())).await.unwrap();
    }
}

/// Starts descendants that are hard to kill, and beats [`BEATS`] times once they are all in place.
pub(crate) fn stubborn_tree() -> String {
    let sleeper = r#"bash -c "trap '' TERM HUP; echo >&9; exec sleep 300""#;
    let (new_group, new_session) = match cfg!(target_os = "linux") {
        true => ("set -m;", "setsid env -i PATH=\"$PATH\""),
        false => ("", ""),
    };
    format!("exec 9>pulse; {sleeper} & ({new_group} {sleeper} &); ({new_session} {sleeper} &)")
}

pub(crate) const BEATS: usize = 3;
