//! A Jupyter notebook as its cells and their text output, without the base64 of its plots.

use std::path::Path;

use agent_tools::cap_text;
use serde_json::Value;

use crate::shell::shown_by_terminal;

/// A larger notebook is read as the JSON that it is.
pub(super) const MAX_BYTES: usize = 32 * 1024 * 1024;
/// The most that is shown of one output.
const MAX_OUTPUT_BYTES: usize = 4000;
const HEADING: &str = "[A notebook, shown as its cells. The file is JSON: an edit must match that, \
    as grep shows it.]\n";

/// The text to show, or `None` if `json` is no notebook.
pub(super) fn cells(json: &str) -> Option<String> {
    let notebook: Value = serde_json::from_str(json).ok()?;
    let mut text = HEADING.to_owned();
    for (cell, number) in notebook["cells"].as_array()?.iter().zip(1..) {
        let (kind, source) = (joined(&cell["cell_type"]), joined(&cell["source"]));
        text += &format!("[cell {number}: {kind}]\n{}\n", source.trim_end());
        for output in cell["outputs"].as_array().into_iter().flatten() {
            let shown = shown_by_terminal(output_text(output).as_bytes());
            text += &format!("[output]\n{}\n", cap_text(shown.trim_end(), MAX_OUTPUT_BYTES));
        }
    }
    Some(text)
}

fn output_text(output: &Value) -> String {
    if let Some(forms) = output["data"].as_object() {
        let others = forms.keys().filter(|kind| *kind != "text/plain");
        let left_out: String = others.map(|kind| format!("[{kind} left out]\n")).collect();
        return left_out + &joined(&output["data"]["text/plain"]);
    }
    match output["traceback"].as_array() {
        Some(frames) => {
            let frames: String = frames.iter().map(|frame| joined(frame) + "\n").collect();
            format!("{}: {}\n{frames}", joined(&output["ename"]), joined(&output["evalue"]))
        }
        None => joined(&output["text"]),
    }
}

/// A notebook holds a text as one string, or as a list of its lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

pub(super) fn has_notebook_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "ipynb")
}
