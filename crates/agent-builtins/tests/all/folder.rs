//! A scratch workspace with the file tools.

use std::fs;
use std::path::PathBuf;

use agent_builtins::{Workspace, apply_patch, echo, edit, glob, grep, read, write};
use agent_protocol::{ToolCall, ToolResult};
use agent_tools::{CallEnd, PreparedCall, ToolContext, Toolset};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

/// Long enough for its encoding to be told from its statistics.
pub(crate) const CHINESE: &str = "// 这个函数用来计算两个整数的和，并且返回结果。\n";

pub(crate) struct Folder {
    pub(crate) workspace: Workspace,
    pub(crate) runtime: Runtime,
    tools: Toolset,
    _scratch: TempDir,
}

impl Folder {
    /// Files named `secret*` are hidden.
    pub(crate) fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let workspace = Workspace::new(scratch.path()).hiding(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("secret"))
        });
        let mut tools = Toolset::new();
        tools.add(echo()).unwrap();
        tools.add(read(&workspace)).unwrap();
        tools.add(grep(&workspace)).unwrap();
        tools.add(glob(&workspace)).unwrap();
        tools.add(write(&workspace)).unwrap();
        tools.add(edit(&workspace)).unwrap();
        tools.add(apply_patch(&workspace)).unwrap();
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        Self { workspace, runtime, tools, _scratch: scratch }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.workspace.root().join(name)
    }

    pub(crate) fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub(crate) fn put_pipe(&self, name: &str) -> PathBuf {
        let path = self.path(name);
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        path
    }

    pub(crate) fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn prepare(&self, tool: &str, arguments: Value) -> PreparedCall {
        self.tools.prepare(&ToolCall::new("call", tool, arguments)).unwrap()
    }

    pub(crate) fn call_in(&self, cx: ToolContext, tool: &str, arguments: Value) -> ToolResult {
        match self.runtime.block_on(self.prepare(tool, arguments).run(cx)) {
            CallEnd::Finished(result) => result,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        self.call_in(ToolContext::new("call"), tool, arguments)
    }

    #[track_caller]
    pub(crate) fn ok(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert!(!result.is_error(), "{}", result.text());
        result.text()
    }

    #[track_caller]
    pub(crate) fn error(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert!(result.is_error(), "{}", result.text());
        result.text()
    }

    #[track_caller]
    pub(crate) fn read(&self, name: &str) -> String {
        self.ok("read", json!({"path": name}))
    }
}

/// `text` as it would be saved in the encoding with this label. Write U+FEFF for a mark.
pub(crate) fn encode(text: &str, label: &str) -> Vec<u8> {
    match label {
        "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "utf-32le" => text.chars().map(u32::from).flat_map(u32::to_le_bytes).collect(),
        "utf-32be" => text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect(),
        _ => {
            let encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
            let (bytes, _, is_lossy) = encoding.encode(text);
            assert!(!is_lossy, "{label} cannot hold {text}");
            bytes.into()
        }
    }
}
