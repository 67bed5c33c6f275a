//! Reads settings files, and turns a parser's complaint into one that names the line and the fix.
//!
//! No message quotes the line or a string on it, since a misplaced key may stand there.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::ConfigError;
use crate::error::nearest;

const MAX_FILE_BYTES: usize = 1024 * 1024;

/// A file's text, whatever its encoding and line endings were.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

impl File {
    /// The file, or `None` if there is none.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, ConfigError> {
        let problem = match agent_builtins::read_text(path, MAX_FILE_BYTES) {
            Ok(read) if read.is_cut => "it is over 1 MiB, too large for a settings file".into(),
            Ok(read) => return Ok(Some(Self { path: path.into(), text: read.text })),
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => return Ok(None),
                _ => format!("it cannot be read: {error}"),
            },
        };
        Err(ConfigError::in_file(path, None, problem))
    }

    pub(crate) fn toml<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error| {
            let message = error.message().trim();
            let line = error.span().map(|span| self.line_of(span.start, message));
            let mut problem = explain(message);
            if let Some(key) = line.and_then(|line| self.key_on(line))
                && !message.starts_with("unknown field")
            {
                problem = format!("`{key}`: {problem}");
            }
            if let Some(table) = line.and_then(|line| self.singular_table_on(line)) {
                problem = format!("`{table}`: {problem}; did you mean `[{table}s.NAME]`?");
            }
            self.error(line, problem)
        })
    }

    /// A blank file counts as an empty object.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        let text = if self.text.trim().is_empty() { "{}" } else { &self.text };
        serde_json::from_str(text).map_err(|error| {
            let message = error.to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(start, _)| start);
            let mut problem = explain(message);
            if error.is_syntax() {
                problem.push_str(" (this is JSON, with no comments and no comma before a bracket)");
            }
            self.error(Some(error.line().max(1)), problem)
        })
    }

    fn error(&self, line: Option<usize>, mut problem: String) -> ConfigError {
        let odd = line.and_then(|line| self.line(line)?.chars().find(|&c| looks_like_syntax(c)));
        if let Some(odd) = odd {
            let code = u32::from(odd);
            problem.push_str(&format!("; the line has `{odd}` (U+{code:04X}), which is not ASCII"));
        }
        ConfigError::in_file(&self.path, line, problem)
    }

    /// For some tables the parser reports an unknown key at the table's start, so the key's own
    /// line is searched for from there.
    fn line_of(&self, offset: usize, message: &str) -> usize {
        let first = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let Some((key, _)) = unknown(message, "field") else { return first };
        let mut rest = self.text.lines().skip(first - 1);
        first + rest.position(|line| line.contains(key)).unwrap_or(0)
    }

    fn line(&self, number: usize) -> Option<&str> {
        self.text.lines().nth(number - 1)
    }

    /// `provider` and `model` are keys too, so a table of that name is not an unknown one.
    fn singular_table_on(&self, line: usize) -> Option<&str> {
        let table = self.line(line)?.trim().strip_prefix('[')?.split(['.', ']']).next()?;
        matches!(table, "provider" | "model").then_some(table)
    }

    fn key_on(&self, line: usize) -> Option<&str> {
        let key = self.line(line)?.split_once('=')?.0.trim();
        let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        (is_bare && !key.is_empty()).then_some(key)
    }
}

/// What word processors and Chinese input methods put in place of quotes, signs and spaces.
fn looks_like_syntax(c: char) -> bool {
    "“”‘’＂＝，：［］【】｛｝＃\u{a0}\u{3000}\u{200b}\u{feff}".contains(c)
}

/// Serde's message, in the words of someone who writes settings.
fn explain(message: &str) -> String {
    if let Some((key, valid)) = unknown(message, "field") {
        if ["key", "apikey", "token"].contains(&&*key.to_lowercase().replace(['_', '-'], "")) {
            return format!(
                "unknown key `{key}`; secrets stay out of this file, so set `key_variable` or \
                 `key_command` under [providers.NAME]"
            );
        }
        let all = valid.join(", ");
        return match nearest(key, &valid) {
            Some(near) => format!("unknown key `{key}`; did you mean `{near}`?"),
            None => format!("unknown key `{key}`; the keys here are {all}"),
        };
    }
    if let Some((value, valid)) = unknown(message, "variant") {
        let all = valid.join(", ");
        return match nearest(value, &valid) {
            Some(near) => format!("unknown value; did you mean \"{near}\"? The values are {all}"),
            None => format!("unknown value; the values are {all}"),
        };
    }
    let Some((found, expected)) = mismatch(message) else { return message.to_owned() };
    let found = if found.starts_with("string") { "a string" } else { found };
    format!("expected {}, found {}", plain_type(expected), plain_type(found))
}

/// The parts of "unknown field `a`, expected one of `b`, `c`".
fn unknown<'a>(message: &'a str, what: &str) -> Option<(&'a str, Vec<&'a str>)> {
    let rest = message.strip_prefix("unknown ")?.strip_prefix(what)?.strip_prefix(" `")?;
    let (name, valid) = rest.rsplit_once("`, expected ")?;
    Some((name, valid.split('`').skip(1).step_by(2).collect()))
}

/// The parts of "invalid type: string "a", expected u32".
fn mismatch(message: &str) -> Option<(&str, &str)> {
    let rest = message.strip_prefix("invalid type: ").or(message.strip_prefix("invalid value: "))?;
    rest.rsplit_once(", expected ")
}

fn plain_type(rust: &str) -> &str {
    match rust {
        "u32" | "u64" => "a whole number, 0 or more",
        "a nonzero u32" | "a nonzero u64" => "a whole number above 0",
        "f64" => "a number",
        "a boolean" => "true or false",
        "path string" => "a string",
        "sequence" | "a sequence" => "a list in [brackets]",
        "map" | "a map" => "a table",
        _ if rust.starts_with("struct ") => "a table",
        _ => rust,
    }
}
