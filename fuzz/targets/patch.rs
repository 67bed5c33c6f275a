//! Patches. An input is the content of a file named `file`, `|`, and a patch.
#![no_main]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use agent_builtins::{Workspace, apply_patch};
use agent_fuzz::{call_file_tool, scratch_folder};
use agent_tools::{Effect, Tool};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(bar) = input.iter().position(|byte| *byte == b'|') else { return };
    let (content, patch) = (&input[..bar], String::from_utf8_lossy(&input[bar + 1..]));
    if may_leave_the_folder(&patch) {
        return;
    }
    check_only_what_is_declared_changes(content, &patch);
    if let Ok(text) = str::from_utf8(content) {
        check_a_replaced_line(text);
    }
});

/// The tool leaves permissions to others, so it would really write there.
fn may_leave_the_folder(patch: &str) -> bool {
    let follows_a_name = |at: usize| patch[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
    patch.contains("..")
        || patch.contains(['~', '$'])
        || !patch.match_indices('/').all(|(at, _)| follows_a_name(at))
}

fn check_only_what_is_declared_changes(content: &[u8], patch: &str) {
    let workspace = Workspace::new(scratch_folder());
    fs::write(workspace.root().join("file"), content).unwrap();
    fs::write(workspace.root().join("other"), "a\nb\n").unwrap();
    let (arguments, before) = (json!({"patch": patch}), files_under(workspace.root()));
    let effects = apply_patch(&workspace).effects(&arguments);
    let result = call_file_tool(&workspace, "apply_patch", arguments);
    let after = files_under(workspace.root());

    for path in before.keys().chain(after.keys()).filter(|it| before.get(*it) != after.get(*it)) {
        assert!(!result.is_error(), "a refused patch changed {path:?}: {}", result.text());
        let is_declared = effects.iter().any(|it| *it == Effect::Write(path.clone()));
        assert!(is_declared, "{path:?} changed, but is not among {effects:?}");
    }
}

/// A patch that quotes a whole file, and replaces its middle line, does just that.
fn check_a_replaced_line(text: &str) {
    let mut lines: Vec<&str> = text.lines().collect();
    let is_plain = |c: char| c == '\n' || c == ' ' || c.is_ascii_graphic();
    if lines.is_empty() || !text.chars().all(is_plain) || !text.ends_with('\n') {
        return;
    }
    let middle = lines.len() / 2;
    let quote = |(at, line)| match at == middle {
        true => format!("-{line}\n+new\n"),
        false => format!(" {line}\n"),
    };
    let hunk: String = lines.iter().enumerate().map(quote).collect();
    let patch = format!("*** Begin Patch\n*** Update File: file\n@@\n{hunk}*** End Patch");

    let workspace = Workspace::new(scratch_folder());
    let path = workspace.root().join("file");
    fs::write(&path, text).unwrap();
    let result = call_file_tool(&workspace, "apply_patch", json!({"patch": patch}));
    lines[middle] = "new";
    assert_eq!(fs::read_to_string(path).unwrap(), lines.join("\n") + "\n", "{}", result.text());
}

fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}
