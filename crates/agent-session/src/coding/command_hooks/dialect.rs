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
        "edit" => "Edit",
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
        "skill" => &[("name", "skill"), ("arguments", "args")],
        _ => &[],
    }
}

/// The arguments of `call` under both names.
pub(super) fn tool_input(call: &ToolCall, folder: &Path) -> Value {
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
    input.into()
}

/// The arguments that `updated` stands for. Of two names, the one that the script changed counts.
pub(super) fn arguments(call: &ToolCall, folder: &Path, mut updated: Map<String, Value>) -> Value {
    let shown = tool_input(call, folder);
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
        "read" | "write" | "edit" => {
            json!({ "filePath": input["file_path"], "success": true, "output": result.text() })
        }
        _ => json!({ "success": true, "output": result.text() }),
    }
}
