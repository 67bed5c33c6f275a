//! A small MCP server. On stdio it is this test binary, started again to run [`serve_on_stdio`].

use std::io::Write;

use serde_json::{Value, json};

pub(crate) const PNG: &str = "iVBORw0KGgoAAAANSUhEUg==";

pub(crate) fn config() -> Value {
    json!({
        "command": std::env::current_exe().unwrap(),
        "args": ["--exact", "server::serve_on_stdio", "--ignored", "--nocapture"],
        "env": { "SERVE": 1, "TOKEN": "${SECRET}/${UNSET:-default}" },
    })
}

#[test]
#[ignore = "not a test: the server that the others start"]
fn serve_on_stdio() {
    if std::env::var_os("SERVE").is_none() {
        return;
    }
    let mut server = Server::default();
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if request["params"]["name"] == "die" {
            let log = std::fs::File::options().create(true).append(true).open("deaths");
            log.unwrap().write_all(b"x").unwrap();
            panic!("out of cheese");
        }
        for message in server.answer(&request) {
            // Real servers print stray lines too.
            writeln!(std::io::stdout(), "not JSON\n{}", on_the_wire(&message)).unwrap();
        }
    }
}

/// A message that is a string is sent as it stands.
pub(crate) fn on_the_wire(message: &Value) -> String {
    message.as_str().map_or_else(|| message.to_string(), String::from)
}

#[derive(Default)]
pub(crate) struct Server {
    grown: bool,
    cancelled: bool,
    /// The id of a call that is answered once something is cancelled.
    waiting: Option<Value>,
}

impl Server {
    pub(crate) fn answer(&mut self, request: &Value) -> Vec<Value> {
        let (id, params) = (&request["id"], &request["params"]);
        let result = match request["method"].as_str().unwrap() {
            "initialize" => json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": { "tools": {}, "resources": {}, "prompts": {} },
                "serverInfo": { "name": "own", "version": "1" },
            }),
            "tools/list" => self.tools(params["cursor"].as_str()),
            "tools/call" => return self.call(id, params),
            "resources/list" => {
                json!({ "resources": [{ "uri": "note://a", "name": "A" }], "nextCursor": "again" })
            }
            "resources/templates/list" if self.grown => json!({
                "resourceTemplates": [{ "uriTemplate": "big://{x}", "name": "Big" }],
                "_meta": { "padding": "x".repeat(9 << 20) },
                "nextCursor": id.to_string(),
            }),
            "resources/read" => json!({ "contents": [{ "uri": params["uri"], "text": "milk" }] }),
            "prompts/list" => json!({
                "prompts": [{ "name": "greet", "arguments": [{ "name": "who", "required": true }] }],
            }),
            "prompts/get" => json!({ "messages": [
                { "role": "user", "content": { "type": "text", "text": params["arguments"]["who"] } },
                { "role": "assistant", "content": { "type": "text", "text": "Hello" } },
            ] }),
            "notifications/cancelled" => {
                self.cancelled = true;
                return self.waiting.take().map(|id| text(&id, "cancelled")).into_iter().collect();
            }
            _ if id.is_null() => return Vec::new(),
            _ => return vec![error(id)],
        };
        vec![json!({ "jsonrpc": "2.0", "id": id, "result": result })]
    }

    fn tools(&self, cursor: Option<&str>) -> Value {
        let plain = |name: &str| json!({ "name": name, "inputSchema": { "type": "object" } });
        let with =
            |name, properties| json!({ "name": name, "inputSchema": { "properties": properties } });
        if cursor.is_none() {
            let names = ["return", "refuse", "die", "hang", "await_cancel", "grow", "environment"];
            let names = names.into_iter().chain(self.grown.then_some("grown"));
            return json!({ "tools": names.map(plain).collect::<Vec<_>>(), "nextCursor": "2" });
        }
        json!({ "tools": [
            plain("a.b"), plain("a/b"), plain(&"long".repeat(30)), plain("return"),
            { "name": "hinted", "inputSchema": {}, "annotations": { "readOnlyHint": true } },
            with("mended", json!({ "list": { "type": "array", "required": null } })),
            { "name": "bad_root", "inputSchema": "nonsense" },
            with("bad_type", json!({ "x": { "type": "strnig" } })),
            with("bad_ref", json!({ "x": { "$ref": "#/$defs/gone" } })),
        ] })
    }

    fn call(&mut self, id: &Value, params: &Value) -> Vec<Value> {
        let notice =
            |method: &str, params| json!({ "jsonrpc": "2.0", "method": method, "params": params });
        match params["name"].as_str().unwrap() {
            "return" if let Some(raw) = params["arguments"]["raw"].as_str() => {
                vec![format!(r#"{{"jsonrpc": "2.0", "id": {id}, {raw}}}"#).into()]
            }
            "return" => {
                vec![json!({ "jsonrpc": "2.0", "id": id, "result": params["arguments"]["result"] })]
            }
            "refuse" => vec![error(id)],
            "hang" | "die" => {
                let token = &params["_meta"]["progressToken"];
                let report =
                    json!({ "progressToken": token, "progress": 1, "total": 2, "message": "half" });
                vec![notice("notifications/progress", report)]
            }
            "await_cancel" if self.cancelled => vec![text(id, "cancelled")],
            "await_cancel" => {
                self.waiting = Some(id.clone());
                Vec::new()
            }
            "grow" => {
                self.grown = true;
                vec![notice("notifications/tools/list_changed", json!({})), text(id, "grown")]
            }
            "environment" => {
                let mut variables: Vec<_> =
                    std::env::vars().map(|(k, v)| format!("{k}={v}")).collect();
                variables.sort();
                vec![text(id, &format!("{} {}", std::process::id(), variables.join(" ")))]
            }
            name => vec![text(id, name)],
        }
    }
}

fn text(id: &Value, text: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": { "content": [{ "type": "text", "text": text }] } })
}

fn error(id: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32601, "message": "no such thing" } })
}
