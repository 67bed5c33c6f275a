//! Translates our tool names and arguments to and from those that Claude Code's scripts expect.

use std::path::{Path, PathBuf};

use agent_loop::{ToolCall, ToolResult};
use agent_permissions::Mode;
use serde_json::{Map, Value, json};

pub(super) fn tool_name(ours: &str) -> &str {
    match ours {
        "bash" => "Bash",
        "read" => "Read",
        "write" => "Write",
        "edit" | "apply_patch" => "Edit",
        "grep" => "Grep",
        "glob" => "Glob",
        "fetch" => "WebFetch",
        "task" => "Task",
        "skill" => "Skill",
        other => other,
    }
}

pub(super) fn mode_name(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly | Mode::Plan => "plan",
        Mode::Edits | Mode::Auto => "acceptEdits",
        Mode::Bypass => "bypassPermissions",
        _ => "default",
    }
}

/// The arguments that go by two names: ours, then theirs.
fn renamed_fields(tool: &str) -> &'static [(&'static str, &'static str)] {
    match tool {
        "read" | "write" | "edit" => &[("path", "file_path")],
        "bash" => &[("timeout_s", "timeout"), ("background", "run_in_background")],
        "grep" => &[("ignore_case", "-i"), ("context", "-C")],
        "task" => &[("agent", "subagent_type")],
        "skill" => &[("name", "skill"), ("arguments", "args")],
        _ => &[],
    }
}

/// The names by which a matcher may pick a tool. A guard on edits must see patches too.
pub(super) fn matcher_names(ours: &str) -> Vec<&str> {
    match ours {
        "apply_patch" => vec![ours, "edit", "Edit", "write", "Write"],
        "task" => vec![ours, "Task", "Agent"],
        _ => vec![ours, tool_name(ours)],
    }
}

/// One view of a call's arguments for each file that it names, since a script looks at one
/// `file_path`. `paths` are those of its effects, which are the ones that the tool will really use.
pub(super) fn tool_inputs(call: &ToolCall, paths: &[PathBuf], folder: &Path) -> Vec<Value> {
    let mut input = tool_input(call, folder);
    // A script that guards a folder would not know it as `~/folder` or `$HOME/folder`.
    if let ("grep", [searched]) = (&*call.name, paths)
        && input["path"].as_str().is_some_and(|path| path.starts_with(['~', '$']))
    {
        input["path"] = searched.to_string_lossy().into();
    }
    if paths.is_empty() || !matches!(&*call.name, "read" | "write" | "edit" | "apply_patch") {
        return vec![input];
    }
    let with_path = |path: &PathBuf| {
        let mut input = input.clone();
        input["file_path"] = path.to_string_lossy().into();
        input
    };
    paths.iter().map(with_path).collect()
}

/// The text of a patch or of a list of edits, under the names by which scripts look at a change.
fn changed_text(call: &ToolCall) -> Vec<(&'static str, Value)> {
    let edits = call.arguments["edits"].as_array().filter(|edits| !edits.is_empty());
    match (call.name.as_str(), edits) {
        ("apply_patch", _) => {
            ["new_string", "content"].map(|name| (name, call.arguments["patch"].clone())).into()
        }
        ("edit", Some(edits)) => {
            let all = |name| edits.iter().filter_map(|it| it[name].as_str()).collect::<Vec<_>>();
            ["old_string", "new_string"].map(|name| (name, all(name).join("\n").into())).into()
        }
        _ => Vec::new(),
    }
}

/// The arguments of `call` under both names.
fn tool_input(call: &ToolCall, folder: &Path) -> Value {
    let mut input = call.arguments.as_object().cloned().unwrap_or_default();
    for &(ours, theirs) in renamed_fields(&call.name) {
        // The tool ignores this field, so the model could use it to mislead a script that guards
        // the call.
        input.shift_remove(theirs);
        let value = match (theirs, input.get(ours)) {
            (_, None | Some(Value::Null)) => continue,
            ("file_path", Some(Value::String(path))) => {
                folder.join(path).components().collect::<PathBuf>().to_string_lossy().into()
            }
            ("timeout", Some(seconds)) => json!(seconds.as_f64().map(|it| (it * 1000.0) as u64)),
            (_, Some(same)) => same.clone(),
        };
        input.insert(theirs.into(), value);
    }
    input.extend(changed_text(call).into_iter().map(|(name, text)| (name.into(), text)));
    input.into()
}

/// The arguments that `updated` stands for. Of two names, the one that the script changed counts.
pub(super) fn arguments(call: &ToolCall, shown: &Value, mut updated: Map<String, Value>) -> Value {
    // If a script changed one of these, it stays, and the tool says that it cannot use it.
    for (name, text) in changed_text(call) {
        updated.retain(|field, value| field != name || *value != text);
    }
    if call.name == "apply_patch" {
        updated.shift_remove("file_path");
    }
    for &(ours, theirs) in renamed_fields(&call.name) {
        let Some(value) = updated.shift_remove(theirs) else { continue };
        if value != shown[theirs] || !updated.contains_key(ours) {
            let in_seconds = || json!(value.as_f64().map(|millis| millis / 1000.0));
            updated.insert(ours.into(), if theirs == "timeout" { in_seconds() } else { value });
        }
    }
    updated.into()
}

pub(super) fn tool_response(call: &ToolCall, input: &Value, result: &ToolResult) -> Value {
    match call.name.as_str() {
        "bash" => json!({ "stdout": result.text(), "stderr": "", "interrupted": false }),
        "read" | "write" | "edit" | "apply_patch" => {
            json!({ "filePath": input["file_path"], "success": true, "output": result.text() })
        }
        _ => json!({ "success": true, "output": result.text() }),
    }
}

/// The text of an `updatedToolOutput`, which is text itself, or has the shape of a tool's response.
pub(super) fn output_text(output: &Value) -> String {
    let parts: Vec<&Value> = match output {
        Value::String(text) => return text.clone(),
        Value::Array(blocks) => blocks.iter().collect(),
        _ => {
            let places = ["/stdout", "/stderr", "/output", "/text", "/content", "/file/content"];
            places.into_iter().filter_map(|place| output.pointer(place)).collect()
        }
    };
    if parts.is_empty() {
        return output.to_string();
    }
    let texts = parts.into_iter().map(output_text).filter(|text| !text.is_empty());
    texts.collect::<Vec<_>>().join("\n")
}
