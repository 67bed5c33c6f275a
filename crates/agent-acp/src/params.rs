//! What the editor sends, as far as it is used. Other fields are ignored.

use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Initialize {
    #[serde(default)]
    pub(crate) client_capabilities: Value,
}

/// What the editor can do.
#[derive(Clone, Copy, Default)]
pub(crate) struct Capabilities {
    pub(crate) reads_files: bool,
    pub(crate) writes_files: bool,
    pub(crate) shows_notices: bool,
    pub(crate) logs_in_by_terminal: bool,
}

impl From<Initialize> for Capabilities {
    fn from(Initialize { client_capabilities: offered }: Initialize) -> Self {
        Self {
            reads_files: offered["fs"]["readTextFile"] == true,
            writes_files: offered["fs"]["writeTextFile"] == true,
            shows_notices: offered["session"]["notices"].is_object(),
            logs_in_by_terminal: offered["auth"]["terminal"] == true,
        }
    }
}

/// For a new session, and for one that is loaded or resumed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Open {
    pub(crate) session_id: Option<String>,
    pub(crate) cwd: PathBuf,
    #[serde(default)]
    pub(crate) additional_directories: Vec<PathBuf>,
    #[serde(default)]
    pub(crate) mcp_servers: Vec<McpServer>,
}

#[derive(Deserialize)]
pub(crate) struct McpServer {
    pub(crate) name: String,
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Pair>,
    url: Option<String>,
    #[serde(default)]
    headers: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

impl McpServer {
    /// Its entry in the form of `.mcp.json`.
    pub(crate) fn entry(&self) -> Value {
        let map = |pairs: &[Pair]| -> Map<_, _> {
            pairs.iter().map(|it| (it.name.clone(), it.value.as_str().into())).collect()
        };
        match &self.url {
            Some(url) => {
                let transport = self.transport.as_deref().unwrap_or("http");
                json!({ "type": transport, "url": url, "headers": map(&self.headers) })
            }
            None => json!({ "command": self.command, "args": self.args, "env": map(&self.env) }),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct List {
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InSession {
    pub(crate) session_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CancelRequest {
    pub(crate) request_id: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetMode {
    pub(crate) session_id: String,
    pub(crate) mode_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetOption {
    pub(crate) session_id: String,
    pub(crate) config_id: String,
    pub(crate) value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Prompt {
    pub(crate) session_id: String,
    pub(crate) prompt: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Block {
    Text { text: String },
    Image { data: String, uri: Option<String> },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Resource {
    Text { uri: String, text: String },
    Blob { uri: String, blob: String },
}

#[derive(Deserialize)]
pub(crate) struct PermissionResponse {
    pub(crate) outcome: Chosen,
}

#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(crate) enum Chosen {
    Selected { option_id: String },
    Cancelled,
}

#[derive(Deserialize)]
pub(crate) struct FileResponse {
    pub(crate) content: String,
}

pub(crate) type EmptyResponse = IgnoredAny;
