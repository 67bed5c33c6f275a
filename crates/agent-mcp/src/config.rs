//! One entry of `mcpServers`, and the way to reach the server that it describes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::selection::Selection;

const DEFAULT_CALL_LIMIT: Duration = Duration::from_secs(600);
const MAX_CALL_SECONDS: f64 = 86_400.0;

/// One value of `mcpServers`: `command` with any `args`, `env` and `cwd`, or `url` with any
/// `headers`; `timeout_s` limits each call of its tools, and `enabled_tools` and `disabled_tools`
/// select among them. Deserialise it or convert it from JSON. It is checked only when it is started,
/// so that one bad entry fails one server. It displays as one line, with variables not expanded.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct ServerConfig(Value);

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
    cwd: Option<String>,
    url: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
    oauth: Option<OAuthClient>,
}

/// A client that the user registered by hand, for a server that does not register clients itself.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OAuthClient {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) callback_port: Option<u16>,
}

pub(crate) enum Target {
    Program(Program),
    Endpoint(Endpoint),
}

pub(crate) struct Program {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) folder: PathBuf,
}

pub(crate) struct Endpoint {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    /// Whether it speaks the older transport, with one event stream for all replies.
    pub(crate) is_sse: bool,
    pub(crate) oauth: OAuthClient,
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

impl ServerConfig {
    /// Makes its program start in `folder`, from which a relative `cwd` of its own then counts.
    #[must_use]
    pub fn starting_in(mut self, folder: &Path) -> Self {
        let own = self.0["cwd"].as_str().unwrap_or_default();
        // A variable at the start most likely holds an absolute path.
        if self.0.is_object() && !own.starts_with("${") && !Path::new(own).starts_with("~") {
            self.0["cwd"] = folder.join(own).to_string_lossy().into();
        }
        self
    }

    pub(crate) fn is_disabled(&self) -> bool {
        self.0["disabled"] == true || self.0["enabled"] == false
    }

    pub(crate) fn call_limit(&self) -> Result<Duration, String> {
        let given = &self.0["timeout_s"];
        match given.as_f64() {
            _ if given.is_null() => Ok(DEFAULT_CALL_LIMIT),
            Some(seconds) if seconds > 0.0 && seconds <= MAX_CALL_SECONDS => {
                Ok(Duration::from_secs_f64(seconds))
            }
            _ => Err(format!(
                "its `timeout_s` is {given}; give a number of seconds above 0, up to {MAX_CALL_SECONDS}"
            )),
        }
    }

    pub(crate) fn selection(&self) -> Result<Selection, String> {
        self.parse()
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_path_to_error::deserialize(&self.0)
            .map_err(|error| format!("its entry is invalid: {error}"))
    }

    pub(crate) fn target(
        &self,
        folder: &Path,
        inherited: &[(OsString, OsString)],
        lookup: Lookup,
    ) -> Result<Target, String> {
        let entry: Entry = self.parse()?;
        // People write ports and switches without quotes.
        let word = |value: &Value| match value {
            Value::String(text) => expand(text, lookup),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(format!("its entry has {value} where text belongs")),
        };
        let pairs = |map: Option<BTreeMap<String, Value>>| -> Result<Vec<_>, String> {
            map.into_iter().flatten().map(|(name, value)| Ok((name, word(&value)?))).collect()
        };
        match (entry.kind.as_deref(), entry.command, entry.url) {
            (None | Some("stdio"), Some(command), None) => {
                let own = pairs(entry.env)?.into_iter().map(|(name, it)| (name.into(), it.into()));
                Ok(Target::Program(Program {
                    command: expand(&command, lookup)?,
                    args: entry.args.iter().flatten().map(word).collect::<Result<_, _>>()?,
                    variables: inherited.iter().cloned().chain(own).collect(),
                    folder: folder.join(expand(&entry.cwd.unwrap_or_default(), lookup)?),
                }))
            }
            (kind @ (None | Some("http" | "streamable-http" | "streamableHttp" | "sse")), None, Some(url)) => {
                let (url, headers) = (expand(&url, lookup)?, pairs(entry.headers)?);
                let is_sse = kind.map_or(url.ends_with("/sse"), |kind| kind == "sse");
                let mut oauth = entry.oauth.unwrap_or_default();
                for text in [&mut oauth.client_id, &mut oauth.client_secret].into_iter().flatten() {
                    *text = expand(text, lookup)?;
                }
                Ok(Target::Endpoint(Endpoint { url, headers, is_sse, oauth }))
            }
            _ => {
                Err("its entry needs either a `command` (type `stdio`) or a `url` (type `http` or `sse`)"
                    .into())
            }
        }
    }
}

/// Replaces a leading `~`, and each `${NAME}` and `${NAME:-DEFAULT}`. What is put in is not looked
/// at again.
fn expand(mut text: &str, lookup: Lookup) -> Result<String, String> {
    let mut expanded = String::new();
    if let Some(home) = lookup("HOME").filter(|_| Path::new(text).starts_with("~")) {
        (expanded, text) = (home, &text["~".len()..]);
    }
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inside, after)) = rest.split_once('}')
    {
        let value = match inside.split_once(":-") {
            Some((name, default)) => {
                lookup(name).filter(|it| !it.is_empty()).unwrap_or(default.into())
            }
            None => lookup(inside).ok_or_else(|| {
                format!("the variable {inside} is not set; set it, or write ${{{inside}:-DEFAULT}}")
            })?,
        };
        expanded += before;
        expanded += &value;
        text = after;
    }
    Ok(expanded + text)
}

impl From<Value> for ServerConfig {
    fn from(entry: Value) -> Self {
        Self(entry)
    }
}

impl fmt::Display for ServerConfig {
    // The whole entry, since a variable or a header can matter as much as the command.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}
