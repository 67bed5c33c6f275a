//! What the fuzz targets share.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use agent_builtins::Workspace;
use agent_protocol::{ToolCall, ToolResult};
use agent_tools::{CallEnd, ToolContext, Toolset};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// Runs a future to its end.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(future)
}

/// An empty folder of this process's own.
pub fn scratch_folder() -> PathBuf {
    let folder = std::env::temp_dir().join(format!("agent-fuzz-{}", std::process::id()));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder.canonicalize().unwrap()
}

/// Calls `read`, `edit` or `apply_patch`, as the loop would.
pub fn call_file_tool(workspace: &Workspace, name: &str, arguments: Value) -> ToolResult {
    let mut tools = Toolset::new();
    tools.add(agent_builtins::read(workspace)).unwrap();
    tools.add(agent_builtins::edit(workspace)).unwrap();
    tools.add(agent_builtins::apply_patch(workspace)).unwrap();
    let call = tools.prepare(&ToolCall::new("call", name, arguments)).unwrap();
    match block_on(call.run(ToolContext::new("call"))) {
        CallEnd::Finished(result) => result,
        other => panic!("a file tool never defers: {other:?}"),
    }
}

/// `bytes` in pieces of 1 to `longest` bytes, which vary with their content.
pub fn split(mut bytes: &[u8], longest: u8) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some(first) = bytes.first() {
        let length = 1 + (usize::from(*first) + pieces.len()) % usize::from(longest.max(1));
        let (piece, rest) = bytes.split_at(length.min(bytes.len()));
        pieces.push(piece);
        bytes = rest;
    }
    pieces
}
