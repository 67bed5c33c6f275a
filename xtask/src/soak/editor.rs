//! An editor's side of the Agent Client Protocol. It holds the agent's messages to the protocol's
//! rules, and turns them into the events of `--output jsonl`, by which every turn is judged.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value, json};

use super::ledger::Fact;
use crate::Result;

/// The updates that belong to a prompt or to a replay, and must come before its response.
const CONVERSATION: [&str; 5] = [
    "user_message_chunk",
    "agent_message_chunk",
    "agent_thought_chunk",
    "tool_call",
    "tool_call_update",
];

#[derive(Default)]
pub(super) struct Editor {
    /// Messages that wait to be sent.
    pub(super) outbox: Vec<Value>,
    pub(super) faults: Vec<String>,
    pub(super) approvals: usize,
    /// The messages that loading the session showed.
    pub(super) replayed: HashSet<Fact>,
    folder: Value,
    session_id: Option<String>,
    /// The id of the latest request, and its method while it has no response.
    request_id: u64,
    waits_for: Option<&'static str>,
    is_cancelled: bool,
    /// The start of the model's latest reply.
    reply: String,
    known_calls: HashSet<String>,
    open_calls: HashSet<String>,
    approved_calls: HashSet<String>,
}

impl Editor {
    /// It opens a session in `folder`: the one with this id, or a new one.
    pub(super) fn new(folder: &Path, session_id: Option<String>) -> Self {
        let folder = folder.to_string_lossy().into();
        let mut editor = Self { folder, session_id, ..Self::default() };
        editor.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
        editor
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waits_for.is_none()
    }

    pub(super) fn prompt(&mut self, text: &str) {
        (self.is_cancelled, self.reply) = (false, String::new());
        let prompt = json!([{"type": "text", "text": text}]);
        self.request("session/prompt", json!({"sessionId": self.session_id, "prompt": prompt}));
    }

    pub(super) fn cancel(&mut self) {
        self.is_cancelled = true;
        let params = json!({"sessionId": self.session_id});
        self.outbox.push(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params}));
    }

    fn request(&mut self, method: &'static str, params: Value) {
        (self.request_id, self.waits_for) = (self.request_id + 1, Some(method));
        let id = self.request_id;
        self.outbox.push(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
    }

    /// The event that `message` amounts to, which may be null. It fails if no session opens.
    pub(super) fn read(&mut self, message: &Value) -> Result<Value> {
        let is_ours = message["params"]["sessionId"].as_str() == self.session_id.as_deref();
        match message["method"].as_str() {
            // A kill can tear the last line.
            _ if message.as_str().is_some_and(|it| it.starts_with('{')) => {}
            _ if message["jsonrpc"] != "2.0" => self.fault("it is not JSON-RPC", message),
            None if message["id"] == self.request_id && !self.is_idle() => {
                return self.on_response(message);
            }
            Some("session/update") if is_ours => {
                return Ok(self.on_update(&message["params"]["update"]));
            }
            Some("session/request_permission") if is_ours => self.approve(message),
            Some("$/cancel_request") if self.is_cancelled => {}
            _ => self.fault("nothing called for it", message),
        }
        Ok(Value::Null)
    }

    fn on_response(&mut self, response: &Value) -> Result<Value> {
        if !std::mem::take(&mut self.open_calls).is_empty() {
            self.fault("a call is still shown as running", response);
        }
        let (result, error) = (&response["result"], &response["error"]);
        match self.waits_for.take() {
            Some("session/prompt") => {
                let stop = match result["stopReason"].as_str() {
                    Some("end_turn") => "completed",
                    Some("cancelled") => "aborted",
                    other => other.unwrap_or("error"),
                };
                let (text, error) = (&self.reply, &error["data"]);
                return Ok(json!({"type": "result", "stop": stop, "text": text, "error": error}));
            }
            _ if !error.is_null() => return Err(format!("no session opened: {error}").into()),
            Some("initialize") => {
                let method = if self.session_id.is_some() { "session/load" } else { "session/new" };
                let params =
                    json!({"sessionId": self.session_id, "cwd": self.folder, "mcpServers": []});
                self.request(method, params);
            }
            Some("session/new") => self.session_id = result["sessionId"].as_str().map(String::from),
            _ => {}
        }
        Ok(Value::Null)
    }

    fn on_update(&mut self, update: &Value) -> Value {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        if self.is_idle() && CONVERSATION.contains(&kind) {
            self.fault("it came after the response", update);
        }
        let text = update["content"]["text"].as_str().unwrap_or_default();
        match (kind, Fact::said(text)) {
            ("tool_call" | "tool_call_update", _) => return self.on_call(update),
            (_, said) if self.is_loading() => self.replayed.extend(said),
            ("agent_message_chunk", Some(_)) => self.reply = text.into(),
            _ => {}
        }
        Value::Null
    }

    fn on_call(&mut self, update: &Value) -> Value {
        let id = update["toolCallId"].as_str().unwrap_or_default();
        if update["sessionUpdate"] == "tool_call" {
            self.open(id, update);
        } else if !self.open_calls.contains(id) {
            self.fault("no such call is open", update);
        }
        let status = update["status"].as_str();
        let is_edit = update["kind"] == "edit" && status == Some("in_progress");
        if is_edit && !self.is_loading() && !self.approved_calls.contains(id) {
            self.fault("an edit runs that nobody approved", update);
        }
        if matches!(status, Some("completed" | "failed")) {
            self.open_calls.remove(id);
        }
        match status {
            // The model's own id for a call is the end of the editor's.
            Some("completed") => {
                let result = json!({"call_id": id.rsplit('-').next(), "status": "ok"});
                json!({"type": "tool_finished", "result": result})
            }
            Some(_) => Value::Null,
            None => json!({"type": "tool_progress"}),
        }
    }

    fn open(&mut self, id: &str, message: &Value) {
        if !self.known_calls.insert(id.into()) {
            self.fault("its id has been used", message);
        }
        self.open_calls.insert(id.into());
    }

    fn approve(&mut self, request: &Value) {
        let params = &request["params"];
        let id = params["toolCall"]["toolCallId"].as_str().unwrap_or_default();
        if !self.open_calls.contains(id) {
            self.open(id, request);
        }
        let mut options = params["options"].as_array().into_iter().flatten();
        let outcome = match options.find(|option| option["kind"] == "allow_once") {
            Some(once) if !self.is_cancelled => {
                self.approvals += 1;
                self.approved_calls.insert(id.into());
                json!({"outcome": "selected", "optionId": once["optionId"]})
            }
            _ => json!({"outcome": "cancelled"}),
        };
        let result = json!({"outcome": outcome});
        self.outbox.push(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    fn is_loading(&self) -> bool {
        self.waits_for == Some("session/load")
    }

    fn fault(&mut self, why: &str, message: &Value) {
        self.faults.push(format!("{why}: {message}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response(id: u64) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "result": {"sessionId": "s", "stopReason": "end_turn"}})
    }

    fn call(update: &str, kind: &str, status: &str) -> Value {
        let update =
            json!({"sessionUpdate": update, "toolCallId": "a", "kind": kind, "status": status});
        let params = json!({"sessionId": "s", "update": update});
        json!({"jsonrpc": "2.0", "method": "session/update", "params": params})
    }

    /// How many faults there are in these messages, sent after a prompt.
    fn faults(messages: &[&Value]) -> usize {
        let mut editor = Editor::new("/work".as_ref(), None);
        for id in [1, 2] {
            editor.read(&response(id)).unwrap();
        }
        editor.prompt("Hi");
        messages.iter().for_each(|message| drop(editor.read(message).unwrap()));
        editor.faults.len()
    }

    #[test]
    fn each_broken_rule_is_counted() {
        let start = &call("tool_call", "read", "in_progress");
        let (end, done) = (&call("tool_call_update", "read", "completed"), &response(3));
        assert_eq!(faults(&[start, end, done]), 0);
        for broken in [
            &[start, done][..],
            &[end, done],
            &[start, end, start, end, done],
            &[done, done],
            &[done, &call("tool_call", "read", "completed")],
            &[&call("tool_call", "edit", "in_progress"), end, done],
            &[&json!("a stray line"), done],
        ] {
            assert_eq!(faults(broken), 1, "{broken:?}");
        }
    }
}
