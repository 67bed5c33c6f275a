//! The choices that users make by name: the dialect and how hard the model thinks.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::SetupError;

/// A wire dialect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// OpenAI Chat Completions, which most hosts speak.
    #[default]
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
}

impl Api {
    /// Every dialect.
    pub const ALL: &[Self] = &[Self::Chat, Self::Responses, Self::Anthropic];

    /// Its name in flags, files and vendor data.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Anthropic => "anthropic",
        }
    }
}

/// How hard a model thinks before it answers. Some vendors know only on and off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Thinking {
    /// Not at all, or as little as the model allows.
    Off,
    /// Barely.
    Minimal,
    /// A little.
    Low,
    /// A fair amount.
    Medium,
    /// A lot.
    High,
    /// More than that, on models that can.
    XHigh,
    /// As much as the model can.
    Max,
}

impl Thinking {
    /// Every level, lowest first.
    pub const ALL: &[Self] =
        &[Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    /// Its name in flags and files.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for Thinking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Api {
    type Err = SetupError;

    fn from_str(name: &str) -> Result<Self, SetupError> {
        by_name("API", name, Self::ALL, |api| api.as_str()).copied()
    }
}

impl FromStr for Thinking {
    type Err = SetupError;

    fn from_str(name: &str) -> Result<Self, SetupError> {
        by_name("thinking level", name, Self::ALL, |level| level.as_str()).copied()
    }
}

/// The choice called `name`, or an error that lists them all.
pub(super) fn by_name<'a, T>(
    what: &'static str,
    name: &str,
    choices: &'a [T],
    name_of: impl Fn(&'a T) -> &'a str,
) -> Result<&'a T, SetupError> {
    choices.iter().find(|choice| name_of(choice).eq_ignore_ascii_case(name)).ok_or_else(|| {
        let choices = choices.iter().map(|choice| name_of(choice).to_owned()).collect();
        SetupError::UnknownName { what, name: name.to_owned(), choices }
    })
}
