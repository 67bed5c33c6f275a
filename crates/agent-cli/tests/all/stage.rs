//! A scratch home and workspace, and a Chat Completions server that plays a script.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use wiremock::matchers::method;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

pub(crate) const KEY: &str = "sk-stage-0123456789";

pub(crate) struct Stage {
    root: TempDir,
    pub(crate) folder: PathBuf,
    pub(crate) variables: Vec<(&'static str, String)>,
    script: Arc<Mutex<VecDeque<ResponseTemplate>>>,
    server: MockServer,
    runtime: Runtime,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

/// Each reply is said to have used 1,000 tokens in and 100 out.
pub(crate) fn reply(delta: &Value, finish: &str) -> ResponseTemplate {
    let chunk = json!({
        "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }],
        "usage": { "prompt_tokens": 1000, "completion_tokens": 100 },
    });
    ResponseTemplate::new(200)
        .set_body_raw(format!("data: {chunk}\n\ndata: [DONE]\n\n"), "text/event-stream")
}

pub(crate) fn say(text: &str) -> ResponseTemplate {
    reply(&json!({ "content": text }), "stop")
}

pub(crate) fn call(name: &str, arguments: &Value) -> ResponseTemplate {
    let function = json!({ "name": name, "arguments": arguments.to_string() });
    let calls = json!([{ "index": 0, "id": "call", "type": "function", "function": function }]);
    reply(&json!({ "content": "Let me see.", "tool_calls": calls }), "tool_calls")
}

pub(crate) fn refuse_key() -> ResponseTemplate {
    ResponseTemplate::new(401)
        .set_body_json(json!({ "error": { "message": format!("bad key {KEY}") } }))
}

impl Stage {
    pub(crate) fn new() -> Self {
        let root = TempDir::new().unwrap();
        let folder = root.path().join("work");
        fs::create_dir(&folder).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let server = runtime.block_on(MockServer::builder().start());
        let script = Arc::new(Mutex::new(VecDeque::new()));
        let shared = script.clone();
        let next =
            move |_: &Request| shared.lock().unwrap().pop_front().unwrap_or_else(|| say("done"));
        runtime.block_on(Mock::given(method("POST")).respond_with(next).mount(&server));
        let variables = vec![
            ("PATH", "/usr/bin:/bin".into()),
            ("HOME", root.path().join("home").display().to_string()),
            ("AGENT_HOME", root.path().join("agent").display().to_string()),
            ("OPENAI_API_KEY", KEY.into()),
            ("OPENAI_BASE_URL", server.uri()),
            // A request that strays towards a real vendor ends here.
            ("HTTPS_PROXY", server.uri()),
        ];
        Self { root, folder, variables, script, server, runtime }
    }

    pub(crate) fn without_provider() -> Self {
        let mut stage = Self::new();
        stage.variables.retain(|(name, _)| !name.starts_with("OPENAI"));
        stage
    }

    pub(crate) fn url(&self) -> String {
        self.server.uri()
    }

    /// After these, the model says "done".
    pub(crate) fn script(&self, replies: impl IntoIterator<Item = ResponseTemplate>) {
        *self.script.lock().unwrap() = replies.into_iter().collect();
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub(crate) fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_agent"));
        command.args(arguments).current_dir(&self.folder).env_clear().envs(self.variables.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(arguments).output().unwrap())
    }

    pub(crate) fn feed(&self, arguments: &[&str], stdin: impl AsRef<[u8]>) -> Ran {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_ref()).unwrap();
        Ran::of(child.wait_with_output().unwrap())
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.runtime.block_on(self.server.received_requests()).unwrap()
    }

    /// The body of the latest request.
    pub(crate) fn sent(&self) -> Value {
        self.requests().last().unwrap().body_json().unwrap()
    }

    #[track_caller]
    pub(crate) fn was_sent(&self, text: &str) -> bool {
        let sent = self.sent();
        let mut messages = sent["messages"].as_array().unwrap().iter();
        messages.any(|message| message["content"].as_str().is_some_and(|said| said.contains(text)))
    }

    pub(crate) fn offered_tools(&self) -> Vec<String> {
        let tools = self.sent()["tools"].as_array().cloned().unwrap_or_default();
        tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
    }
}

impl Ran {
    pub(crate) fn of(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    /// Checks the exit status, and that stderr has these words.
    #[track_caller]
    pub(crate) fn ends(self, code: i32, words: &str) -> Self {
        assert!(self.code == code && self.err.contains(words), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.ends(0, "")
    }

    /// The last line of `--output jsonl`.
    pub(crate) fn result(&self) -> Value {
        serde_json::from_str(self.out.lines().last().unwrap()).unwrap()
    }
}
