//! The choice of what goes to stdout.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What goes to stdout. All else goes to stderr.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Output {
    /// The model's text, as it streams.
    #[default]
    Text,
    /// Only the answer, once it is whole.
    Final,
    /// Each event as one line of JSON. The last is the `result`.
    Jsonl,
    /// Only the `result`, as one line of JSON.
    Json,
}

impl Output {
    /// Whether a turn ends with a `result` line.
    pub(crate) fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Jsonl)
    }
}

/// A word that names no [`Output`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not an output format; use text, final, json or jsonl")]
pub struct ParseOutputError(String);

impl FromStr for Output {
    type Err = ParseOutputError;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        match word {
            "text" => Ok(Self::Text),
            "final" => Ok(Self::Final),
            "json" => Ok(Self::Json),
            "jsonl" => Ok(Self::Jsonl),
            _ => Err(ParseOutputError(word.into())),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Final => "final",
            Self::Json => "json",
            Self::Jsonl => "jsonl",
        })
    }
}
