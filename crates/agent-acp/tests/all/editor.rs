//! A stand-in for an editor, joined to a server by pipes in memory.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_acp::Server;
use agent_coder::providers::{Scripted, Step};
use agent_coder::{CoderError, Environment, Mode, Provider, Settings};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::task::JoinHandle;

/// Names a file to which every message is added, for checking against the protocol's schema.
const TRANSCRIPT_VARIABLE: &str = "ACP_TRANSCRIPT";

/// A working folder, and a home folder beside it.
#[derive(Clone)]
pub(crate) struct Place(Arc<TempDir>);

impl Place {
    pub(crate) fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap().into());
        fs::create_dir(place.work()).unwrap();
        place
    }

    pub(crate) fn work(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("work")
    }

    pub(crate) fn put(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.work().join(name)).unwrap()
    }

    pub(crate) fn server(&self, flags: Settings) -> Server {
        Server::new(self.environment(), flags)
    }

    pub(crate) fn environment(&self) -> Environment {
        let home = self.0.path().join("home").into_os_string();
        Environment::new([("HOME", home), ("PATH", std::env::var_os("PATH").unwrap())])
    }
}

pub(crate) fn in_mode(mode: Mode) -> Settings {
    let mut flags = Settings::default();
    flags.permission_mode = Some(mode);
    flags
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> Step {
    Step::call("edit", json!({ "path": path, "old_string": old, "new_string": new }))
}

pub(crate) fn bash(command: &str) -> Step {
    Step::call("bash", json!({ "command": command }))
}

pub(crate) struct Editor {
    pub(crate) place: Place,
    pub(crate) model: Scripted,
    /// The ids of the options to choose, in order. A question past them stays open.
    pub(crate) choices: VecDeque<&'static str>,
    /// The open files. Any other is not served.
    pub(crate) buffers: HashMap<PathBuf, String>,
    pub(crate) received: Vec<Value>,
    pub(crate) input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    serving: JoinHandle<Vec<CoderError>>,
    methods: Vec<String>,
}

impl Editor {
    pub(crate) async fn start(
        place: &Place,
        flags: Settings,
        steps: impl IntoIterator<Item = Step>,
    ) -> Self {
        let model = Scripted::new(steps);
        let mut facts = model.model().clone();
        facts.takes_images = true;
        let model = model.with_model(facts);
        let provider = model.clone();
        let server = place.server(flags).with_coders(move |coder| coder.provider(provider.clone()));
        Self { model, ..Self::connect(place, server).await }
    }

    pub(crate) async fn connect(place: &Place, server: Server) -> Self {
        let ((input, its_input), (output, its_output)) = (duplex(1 << 16), duplex(1 << 16));
        let mut editor = Self {
            place: place.clone(),
            model: Scripted::new([]),
            choices: VecDeque::new(),
            buffers: HashMap::new(),
            received: Vec::new(),
            input,
            output: BufReader::new(output).lines(),
            serving: tokio::spawn(server.serve(its_input, its_output, std::future::pending())),
            methods: Vec::new(),
        };
        editor.initialize(json!({ "fs": { "readTextFile": true, "writeTextFile": true } })).await;
        editor
    }

    pub(crate) async fn initialize(&mut self, capabilities: Value) -> Value {
        self.ask("initialize", json!({ "protocolVersion": 1, "clientCapabilities": capabilities }))
            .await
    }

    pub(crate) async fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn send(&mut self, method: &str, params: Value) -> usize {
        self.methods.push(method.into());
        let id = self.methods.len() - 1;
        self.write(json!({ "id": id, "method": method, "params": params })).await;
        id
    }

    /// Reads, and answers requests, until a message `is_it`.
    pub(crate) async fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = tokio::time::timeout(Duration::from_secs(60), self.output.next_line()).await;
            let message: Value = serde_json::from_str(&line.unwrap().unwrap().unwrap()).unwrap();
            self.record(&message);
            self.answer(&message).await;
            if is_it(&message) {
                return message;
            }
        }
    }

    fn record(&mut self, message: &Value) {
        self.received.push(message.clone());
        if let Some(path) = std::env::var_os(TRANSCRIPT_VARIABLE) {
            let asked = message["id"].as_u64().and_then(|id| self.methods.get(id as usize));
            let line = format!("{}\n", json!({ "answers": asked, "message": message }));
            let mut file = fs::File::options().create(true).append(true).open(path).unwrap();
            file.write_all(line.as_bytes()).unwrap();
        }
    }

    async fn answer(&mut self, request: &Value) {
        let path = PathBuf::from(request["params"]["path"].as_str().unwrap_or_default());
        let result = match request["method"].as_str() {
            Some("session/request_permission") => match self.choices.pop_front() {
                Some(choice) => {
                    Some(json!({ "outcome": { "outcome": "selected", "optionId": choice } }))
                }
                None => return,
            },
            Some("fs/read_text_file") => {
                self.buffers.get(&path).map(|text| json!({ "content": text }))
            }
            Some("fs/write_text_file") => {
                self.buffers.insert(path, request["params"]["content"].as_str().unwrap().into());
                Some(Value::Null)
            }
            _ => return,
        };
        self.write(match result {
            Some(result) => json!({ "id": request["id"], "result": result }),
            None => {
                json!({ "id": request["id"], "error": { "code": -32002, "message": "not open" } })
            }
        })
        .await;
    }

    /// The result, or else the error.
    pub(crate) async fn response(&mut self, id: usize) -> Value {
        let response = self.until(|it| it["id"] == id && it["method"].is_null()).await;
        response.get("result").unwrap_or(&response["error"]).clone()
    }

    pub(crate) async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        self.response(id).await
    }

    pub(crate) async fn open(&mut self) -> Value {
        let opened =
            self.ask("session/new", json!({ "cwd": self.place.work(), "mcpServers": [] })).await;
        opened.get("sessionId").unwrap_or_else(|| panic!("{opened}")).clone()
    }

    pub(crate) async fn load(&mut self, session: &Value) -> Value {
        let params = json!({ "sessionId": session, "cwd": self.place.work(), "mcpServers": [] });
        self.ask("session/load", params).await
    }

    pub(crate) async fn begin(&mut self, session: &Value, text: &str) -> usize {
        let prompt = json!([{ "type": "text", "text": text }]);
        self.send("session/prompt", json!({ "sessionId": session, "prompt": prompt })).await
    }

    pub(crate) async fn prompt(&mut self, session: &Value, text: &str) -> Value {
        let id = self.begin(session, text).await;
        self.response(id).await
    }

    /// Opens a session, and runs one turn that must end well.
    pub(crate) async fn run_one_turn(&mut self) -> Value {
        let session = self.open().await;
        let result = self.prompt(&session, "go").await;
        assert_eq!(result["stopReason"], "end_turn", "{result}");
        session
    }

    pub(crate) async fn cancel(&mut self, session: &Value) {
        self.write(json!({ "method": "session/cancel", "params": { "sessionId": session } })).await;
    }

    /// Closes the server's input, and reads no more of its output.
    pub(crate) async fn quit(self) {
        drop(self.input);
        assert!(self.serving.await.unwrap().is_empty());
    }

    pub(crate) fn params_of(&self, method: &str) -> Vec<&Value> {
        self.received.iter().filter(|it| it["method"] == method).map(|it| &it["params"]).collect()
    }

    /// The updates whose kind starts so.
    pub(crate) fn updates(&self, kind: &str) -> Vec<&Value> {
        let all = self.params_of("session/update").into_iter().map(|it| &it["update"]);
        all.filter(|it| it["sessionUpdate"].as_str().unwrap().starts_with(kind)).collect()
    }

    pub(crate) fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|it| it["content"]["text"].as_str()).collect()
    }

    pub(crate) fn statuses(&self) -> Vec<&str> {
        self.updates("tool_call").iter().filter_map(|it| it["status"].as_str()).collect()
    }

    /// The messages of the model's latest request, as JSON.
    pub(crate) fn sent(&self) -> String {
        json!(self.model.requests().last().unwrap().messages()).to_string()
    }
}

pub(crate) fn shows(text: &'static str) -> impl Fn(&Value) -> bool {
    move |message| message["params"]["update"]["content"].to_string().contains(text)
}

pub(crate) fn is_question(message: &Value) -> bool {
    message["method"] == "session/request_permission"
}
