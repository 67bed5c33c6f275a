//! Puts a server's form to the user, one field at a time.

use agent_tools::cap_text;
use serde_json::{Map, Value, json};

use crate::{Host, items_of, text_of};

const MAX_FIELDS: usize = 32;
const MAX_TEXT_BYTES: usize = 2000;
/// How often one field is asked for before the form counts as cancelled.
const MAX_TRIES: usize = 3;

/// The result for an `elicitation/create` request with these parameters.
pub(crate) async fn answer(host: &dyn Host, server: &str, request: &Value) -> Value {
    let schema = &request["requestedSchema"];
    let Some(fields) = schema["properties"].as_object().filter(|it| it.len() <= MAX_FIELDS) else {
        return json!({ "action": "decline" });
    };
    let message = cap_text(text_of(&request["message"]), MAX_TEXT_BYTES);
    let yes = if fields.is_empty() { "Accept" } else { "Answer" };
    let title = format!("The MCP server `{server}` asks: {message}");
    match host.pick(&title, &["Decline".into(), yes.into()]).await {
        Some(1) => {}
        Some(_) => return json!({ "action": "decline" }),
        None => return json!({ "action": "cancel" }),
    }
    let mut content = Map::new();
    for (name, field) in fields {
        let is_required = items_of(&schema["required"]).iter().any(|it| it == name);
        match ask_field(host, name, field, is_required).await {
            None => return json!({ "action": "cancel" }),
            Some(Value::Null) => {}
            Some(value) => drop(content.insert(name.clone(), value)),
        }
    }
    json!({ "action": "accept", "content": content })
}

/// Null if the field is left out, and `None` if the user gives up.
async fn ask_field(host: &dyn Host, name: &str, field: &Value, is_required: bool) -> Option<Value> {
    let label = cap_text(field["title"].as_str().unwrap_or(name), MAX_TEXT_BYTES);
    let mut details = cap_text(text_of(&field["description"]), MAX_TEXT_BYTES).into_owned();
    let mut choices = choices_of(field);
    if !choices.is_empty() {
        choices.extend((!is_required).then(|| ("(leave out)".into(), Value::Null)));
        let (labels, values): (Vec<_>, Vec<_>) = choices.into_iter().unzip();
        let title = format!("{label}. {details}");
        return values.get(host.pick(title.trim_end(), &labels).await?).cloned();
    }
    let question = match (&field["default"], is_required) {
        (Value::Null, true) => format!("{label} ({})", wanted(field)),
        (Value::Null, false) => format!("{label} ({}, or nothing)", wanted(field)),
        (default, _) => format!("{label} ({}; nothing means {default})", wanted(field)),
    };
    for _ in 0..MAX_TRIES {
        let typed = host.ask(&question, &details).await?;
        if typed.trim().is_empty() {
            return Some(field["default"].clone()).filter(|it| !is_required || !it.is_null());
        }
        if let Some(value) = parse(field, typed.trim()) {
            return Some(value);
        }
        details = format!("That is not {}.", wanted(field));
    }
    None
}

/// The values that a field allows, each with its label, if it lists them.
fn choices_of(field: &Value) -> Vec<(String, Value)> {
    if field["type"] == "boolean" {
        return vec![("no".into(), false.into()), ("yes".into(), true.into())];
    }
    let plain = items_of(&field["enum"]).iter().map(|value| (value, value));
    let titled = ["oneOf", "anyOf"].into_iter().flat_map(|key| items_of(&field[key]));
    let all = plain.chain(titled.map(|it| (&it["title"], &it["const"])));
    all.map(|(label, value)| (text_of(label).into(), value.clone())).collect()
}

fn wanted(field: &Value) -> String {
    let kind = match text_of(&field["type"]) {
        "integer" => "a whole number",
        "number" => "a number",
        "array" => {
            let labels: Vec<_> = choices_of(&field["items"]).into_iter().map(|it| it.0).collect();
            return format!("some of {}, with commas between", labels.join(", "));
        }
        _ => field["format"].as_str().unwrap_or("text"),
    };
    let bound = |key: &str, word| field.get(key).map(|it| format!(" {word} {it}"));
    let bounds = [bound("minimum", "from"), bound("maximum", "up to")];
    bounds.into_iter().flatten().fold(kind.into(), |text: String, bound| text + &bound)
}

fn parse(field: &Value, typed: &str) -> Option<Value> {
    let value: Value = match text_of(&field["type"]) {
        "integer" => typed.parse::<i64>().ok()?.into(),
        "number" => Value::Number(typed.parse().ok()?),
        "array" => {
            let choices = choices_of(&field["items"]);
            let value = |word: &str| Some(choices.iter().find(|it| it.0 == word.trim())?.1.clone());
            return typed.split(',').map(value).collect();
        }
        _ => return Some(typed.into()),
    };
    let bound = |key: &str, default| field[key].as_f64().unwrap_or(default);
    let range = bound("minimum", f64::MIN)..=bound("maximum", f64::MAX);
    range.contains(&value.as_f64()?).then_some(value)
}
