//! Reads a request in any dialect, and holds it to the rules that real providers enforce.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    Chat,
    Anthropic,
    Responses,
}

impl Dialect {
    pub(super) const ALL: [Self; 3] = [Self::Chat, Self::Anthropic, Self::Responses];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Anthropic => "anthropic",
            Self::Responses => "responses",
        }
    }
}

/// A valid request.
pub(super) struct Request {
    pub(super) parts: Vec<Part>,
    /// Only a request for a summary has none.
    pub(super) has_tools: bool,
    /// A hash of the bytes of all but the history, then of that and each longer start of the history.
    prefixes: Vec<u64>,
}

/// A piece of the history, whatever the dialect.
#[derive(Debug, PartialEq)]
pub(super) enum Part {
    User(String),
    Model(String),
    Call { id: String },
    Result { id: String, text: String },
}

impl Request {
    /// The request, or the rule that it breaks.
    pub(super) fn read(dialect: Dialect, body: &str) -> Result<Self, String> {
        let mut head: BTreeMap<&str, &RawValue> = parse(body)?;
        let history = head.remove(if dialect == Dialect::Responses { "input" } else { "messages" });
        let items: Vec<&RawValue> = parse(history.ok_or("it has no history")?.get())?;

        let mut hasher = DefaultHasher::new();
        head.iter().for_each(|(name, value)| (name, value.get()).hash(&mut hasher));
        let has_tools = head.contains_key("tools");
        let mut request = Self { parts: Vec::new(), has_tools, prefixes: vec![hasher.finish()] };
        for item in items {
            let value = parse(item.get())?;
            match dialect {
                Dialect::Chat => request.add_chat(&value)?,
                Dialect::Anthropic => request.add_anthropic(&value)?,
                Dialect::Responses => request.add_responses(&value)?,
            }
            item.get().hash(&mut hasher);
            request.prefixes.push(hasher.finish());
        }
        check_order(&request.parts)?;
        Ok(request)
    }

    /// Whether it repeats `earlier` byte for byte, with or without more history.
    pub(super) fn extends(&self, earlier: &Self) -> bool {
        self.prefixes.starts_with(&earlier.prefixes)
    }

    /// What signs the reasoning in a reply. It holds only after the very same bytes.
    pub(super) fn signature(&self) -> String {
        self.prefixes[self.prefixes.len() - 1].to_string()
    }

    fn add_chat(&mut self, message: &Value) -> Result<(), String> {
        let content = &message["content"];
        match message["role"].as_str() {
            Some("system") if self.parts.is_empty() => {}
            Some("user") => self.parts.push(Part::User(text(content)?)),
            Some("tool") => self.add_result(&message["tool_call_id"], content)?,
            Some("assistant") => {
                if !content.is_null() || message["tool_calls"].is_null() {
                    self.parts.push(Part::Model(text(content)?));
                }
                for call in message["tool_calls"].as_array().into_iter().flatten() {
                    self.add_call(&call["id"], &parse(&text(&call["function"]["arguments"])?)?)?;
                }
            }
            _ => return Err(format!("{message} does not belong here")),
        }
        Ok(())
    }

    fn add_anthropic(&mut self, message: &Value) -> Result<(), String> {
        let blocks = message["content"].as_array().filter(|blocks| !blocks.is_empty());
        for block in blocks.ok_or("a message is empty")? {
            match (message["role"].as_str(), block["type"].as_str()) {
                (Some("user"), Some("text")) => self.parts.push(Part::User(text(&block["text"])?)),
                (Some("user"), Some("tool_result")) => {
                    self.add_result(&block["tool_use_id"], &block["content"])?;
                }
                (Some("assistant"), Some("text")) => {
                    self.parts.push(Part::Model(text(&block["text"])?));
                }
                (Some("assistant"), Some("tool_use")) => {
                    self.add_call(&block["id"], &block["input"])?;
                }
                (Some("assistant"), Some("thinking")) => self.check_signed(&block["signature"])?,
                _ => return Err(format!("{block} does not belong here")),
            }
        }
        Ok(())
    }

    fn add_responses(&mut self, item: &Value) -> Result<(), String> {
        match (item["type"].as_str(), item["role"].as_str()) {
            (Some("message"), Some("user")) => self.parts.push(Part::User(text(&item["content"])?)),
            (Some("message"), Some("assistant")) => {
                self.parts.push(Part::Model(text(&item["content"])?));
            }
            (Some("function_call"), _) => {
                self.add_call(&item["call_id"], &parse(&text(&item["arguments"])?)?)?;
            }
            (Some("function_call_output"), _) => {
                self.add_result(&item["call_id"], &item["output"])?
            }
            (Some("reasoning"), _) => self.check_signed(&item["encrypted_content"])?,
            _ => return Err(format!("{item} does not belong here")),
        }
        Ok(())
    }

    fn add_call(&mut self, id: &Value, arguments: &Value) -> Result<(), String> {
        if !arguments.is_object() {
            return Err(format!("the arguments of {id} are not an object"));
        }
        self.parts.push(Part::Call { id: text(id)? });
        Ok(())
    }

    fn add_result(&mut self, id: &Value, content: &Value) -> Result<(), String> {
        self.parts.push(Part::Result { id: text(id)?, text: text(content)? });
        Ok(())
    }

    fn check_signed(&self, signature: &Value) -> Result<(), String> {
        match *signature == self.signature() {
            true => Ok(()),
            false => Err("reasoning follows other bytes than those it was signed for".into()),
        }
    }
}

fn check_order(parts: &[Part]) -> Result<(), String> {
    let (mut used, mut open) = (HashSet::new(), HashSet::new());
    let mut is_answering = false;
    for part in parts {
        match part {
            Part::Call { id } if !is_answering => {
                if !used.insert(id) {
                    return Err(format!("two calls have the id {id}"));
                }
                open.insert(id);
            }
            Part::Result { id, .. } => {
                if !open.remove(id) {
                    return Err(format!("the result of {id} answers no open call"));
                }
                is_answering = !open.is_empty();
            }
            _ if open.is_empty() => {}
            _ => return Err(format!("{open:?} must be answered before {part:?}")),
        }
    }
    match parts {
        [Part::User(_)] | [Part::User(_), .., Part::User(_) | Part::Result { .. }]
            if open.is_empty() =>
        {
            Ok(())
        }
        _ => Err("it must start with the user, and end with the user or with all results".into()),
    }
}

/// A string, or the texts of a list of parts.
fn text(content: &Value) -> Result<String, String> {
    let text = match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    if text.trim().is_empty() { Err(format!("{content} stands where text must")) } else { Ok(text) }
}

fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| format!("bad JSON: {error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(dialect: Dialect, items: &[&Value]) -> Result<Request, String> {
        let field = if dialect == Dialect::Responses { "input" } else { "messages" };
        Request::read(dialect, &json!({"model": "m", field: items}).to_string())
    }

    /// A prompt, a call and its result.
    fn round(dialect: Dialect) -> [Value; 3] {
        let message = |role, block| json!({"role": role, "content": [block]});
        match dialect {
            Dialect::Chat => [
                json!({"role": "user", "content": "Hi"}),
                json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"arguments": "{}"}}]}),
                json!({"role": "tool", "tool_call_id": "a", "content": "ok"}),
            ],
            Dialect::Anthropic => [
                message("user", json!({"type": "text", "text": "Hi"})),
                message("assistant", json!({"type": "tool_use", "id": "a", "input": {}})),
                message(
                    "user",
                    json!({"type": "tool_result", "tool_use_id": "a", "content": "ok"}),
                ),
            ],
            Dialect::Responses => [
                json!({"type": "message", "role": "user", "content": [{"text": "Hi"}]}),
                json!({"type": "function_call", "call_id": "a", "arguments": "{}"}),
                json!({"type": "function_call_output", "call_id": "a", "output": "ok"}),
            ],
        }
    }

    #[test]
    fn each_call_needs_one_result_directly_after_it() {
        for dialect in Dialect::ALL {
            let [user, call, result] = &round(dialect);
            let blank = &parse(&user.to_string().replace("Hi", " ")).unwrap();
            assert!(read(dialect, &[user, call, result, user]).is_ok());
            for invalid in [
                &[user, call][..],
                &[user, result],
                &[user, call, user, result],
                &[user, call, result, result],
                &[user, call, result, call, result],
                &[call, result],
                &[blank],
                &[],
            ] {
                assert!(read(dialect, invalid).is_err(), "{invalid:?}");
            }
        }
    }

    #[test]
    fn a_request_extends_only_its_own_start() {
        let [user, call, result] = &round(Dialect::Chat);
        let read = |items: &[&Value]| read(Dialect::Chat, items).unwrap();
        let (first, second) = (read(&[user]), read(&[user, call, result]));
        assert!(second.extends(&first) && second.extends(&second));
        assert!(!first.extends(&second) && !read(&[user, user, call, result]).extends(&second));
        let other_model = json!({"model": "other", "messages": [user]}).to_string();
        assert!(!Request::read(Dialect::Chat, &other_model).unwrap().extends(&first));
    }

    #[test]
    fn reasoning_is_bound_to_what_came_before_it() {
        let [user, call, result] = &round(Dialect::Responses);
        let signature = read(Dialect::Responses, &[user]).unwrap().signature();
        let thought = &json!({"type": "reasoning", "encrypted_content": signature});
        assert!(read(Dialect::Responses, &[user, thought, call, result]).is_ok());
        assert!(read(Dialect::Responses, &[user, user, thought, call, result]).is_err());
    }
}
