//! The names that other agents give to tools and arguments. Models use those they were trained on.

use serde_json::{Map, Value};

/// A name, and the others that mean the same. Case and separators do not count in either table.
type Synonyms = &'static [(&'static str, &'static [&'static str])];

const TOOLS: Synonyms = &[
    ("read", &["read_file", "view", "view_file", "view_image"]),
    ("write", &["write_file", "write_to_file", "create_file"]),
    ("edit", &["edit_file", "multi_edit", "replace", "str_replace", "search_replace"]),
    ("bash", &["shell", "shell_command", "run_shell_command", "exec_command", "execute_command"]),
    ("bash", &["run_command", "run_terminal_cmd", "execute_bash"]),
    ("grep", &["grep_search", "search_file_content"]),
    ("glob", &["find_files", "glob_file_search"]),
    ("fetch", &["web_fetch", "fetch_url"]),
    ("task", &["agent"]),
];

const ARGUMENTS: Synonyms = &[
    ("path", &["file_path", "file", "file_name", "target_file", "absolute_path"]),
    ("path", &["dir", "dir_path", "directory", "target_directory"]),
    ("offset", &["start_line"]),
    ("content", &["contents", "file_text", "file_content"]),
    ("old_string", &["old_str", "old_text"]),
    ("new_string", &["new_str", "new_text"]),
    ("patch", &["input", "patch_text"]),
    ("command", &["cmd"]),
    ("cwd", &["workdir", "working_dir", "working_directory", "dir", "dir_path", "directory"]),
    ("background", &["run_in_background", "is_background"]),
    ("timeout_s", &["timeout_seconds", "timeout_secs", "timeout_sec"]),
    ("id", &["job_id"]),
    ("pattern", &["regex", "glob_pattern"]),
    ("glob", &["include"]),
    ("ignore_case", &["-i", "case_insensitive"]),
    ("context", &["-C"]),
    ("name", &["skill"]),
    ("arguments", &["args"]),
    ("agent", &["subagent_type"]),
];

/// Arguments in which a model only says why it makes a call.
const REMARKS: [&str; 7] =
    ["description", "explanation", "justification", "purpose", "reason", "reasoning", "thought"];
/// Arguments that ask a tool for what it does anyway.
const REDUNDANT: [(&str, &str); 3] =
    [("grep", "-n"), ("fetch", "prompt"), ("task", "subagent_type")];

/// The one of `tools` that `given` can mean.
pub(crate) fn tool<'a>(given: &str, tools: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Chat templates put tools in a namespace, which some servers leave on the name.
    let given = given.trim().trim_start_matches("functions.");
    meant(given, tools, TOOLS)
}

/// The one known argument that `given` can mean, with `value` in that argument's terms.
pub(super) fn argument(
    given: &str,
    value: &Value,
    known: &Map<String, Value>,
) -> Option<(String, Value)> {
    let (name, value) = match meant(given, known.keys().map(String::as_str), ARGUMENTS) {
        Some(name) => (name, value.clone()),
        None => in_other_terms(given, value).filter(|(name, _)| known.contains_key(*name))?,
    };
    Some((name.to_owned(), value))
}

fn in_other_terms(given: &str, value: &Value) -> Option<(&'static str, Value)> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    match (fold(given).as_str(), number.filter(|it| it.is_finite()), value.as_str()) {
        // Agents count `timeout` in seconds or in milliseconds. Between these two, it may be either.
        ("timeout", Some(seconds @ ..=600.0), _) => Some(("timeout_s", seconds.into())),
        ("timeout", Some(millis @ 5000.0..), _) | ("timeoutms", Some(millis), _) => {
            Some(("timeout_s", (millis / 1000.0).into()))
        }
        ("outputmode", _, Some("content")) => Some(("files_only", false.into())),
        ("outputmode", _, Some("files_with_matches")) => Some(("files_only", true.into())),
        _ => None,
    }
}

pub(super) fn is_harmless(tool: &str, argument: &str) -> bool {
    REMARKS.contains(&&*fold(argument)) || REDUNDANT.contains(&(tool, argument))
}

/// The known argument that `given` looks most like, if any is close.
pub(super) fn closest<'a>(given: &str, known: &'a Map<String, Value>) -> Option<&'a String> {
    let given = fold(given);
    let scored = known.keys().map(|name| (strsim::jaro_winkler(&given, &fold(name)), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}

/// The one of `known` that is `given` in another style or, failing that, a synonym of it.
fn meant<'a>(
    given: &str,
    known: impl Iterator<Item = &'a str>,
    synonyms: Synonyms,
) -> Option<&'a str> {
    let given = fold(given);
    let (mut found, others): (Vec<_>, Vec<_>) = known.partition(|name| fold(name) == given);
    if found.is_empty() {
        let rows = synonyms.iter().filter(|(_, theirs)| theirs.iter().any(|it| fold(it) == given));
        found.extend(rows.filter_map(|(ours, _)| others.iter().find(|name| *name == ours)));
    }
    found.pop().filter(|_| found.is_empty())
}

/// `filePath`, `file_path` and `File-Path` fold alike. The dash of a flag such as `-i` stays.
fn fold(name: &str) -> String {
    let kept = name.char_indices().filter(|&(at, char)| at == 0 || !matches!(char, '_' | '-'));
    kept.map(|(_, char)| char.to_ascii_lowercase()).collect()
}
