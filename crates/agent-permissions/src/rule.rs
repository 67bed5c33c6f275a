//! Rules as the user writes them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::pattern::{self, HostPattern};

/// Names calls to allow or to deny.
///
/// | Rule | Names |
/// |---|---|
/// | `bash(cargo test *)` | commands; `*` is any text, and `\*` a star |
/// | `read(.env)` | files that are read, by a pattern as in `.gitignore` |
/// | `edit(src/**)`, `write(src/**)` | files that are created or changed; the two mean the same |
/// | `fetch(example.com)`, `fetch(*.example.com)`, `fetch(localhost:3000)` | hosts |
/// | `mcp__server__tool`, `mcp__server__*`, `bash` | every call of the tools of that name |
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    pub(crate) kind: Kind,
    pub(crate) pattern: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Tool,
    Command,
    Read,
    Edit,
    Fetch,
}

impl Rule {
    /// The rule, or what is wrong with its pattern.
    pub(crate) fn new(kind: Kind, pattern: &str) -> Result<Self, String> {
        if pattern.is_empty() {
            return Err("it names nothing".into());
        }
        match kind {
            Kind::Tool => pattern::check_tool(pattern)?,
            Kind::Read | Kind::Edit => pattern::check_path(pattern)?,
            Kind::Fetch => _ = HostPattern::parse(pattern)?,
            Kind::Command => {}
        }
        Ok(Self { kind, pattern: pattern.to_owned() })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let Some((name, rest)) = text.split_once('(') else {
            return Self::new(Kind::Tool, text);
        };
        let pattern = rest.strip_suffix(')').ok_or("it must end with `)`")?;
        let kind = match name.trim_end().to_ascii_lowercase().as_str() {
            "bash" => Kind::Command,
            "read" => Kind::Read,
            "edit" | "write" => Kind::Edit,
            "fetch" => Kind::Fetch,
            _ => return Err("only bash, read, edit, write and fetch take a pattern".into()),
        };
        Self::new(kind, pattern.trim_ascii())
    }
}

impl FromStr for Rule {
    type Err = ParseRuleError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text.trim()).map_err(|why| ParseRuleError { text: text.to_owned(), why })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.kind {
            Kind::Tool => return f.write_str(&self.pattern),
            Kind::Command => "bash",
            Kind::Read => "read",
            Kind::Edit => "edit",
            Kind::Fetch => "fetch",
        };
        write!(f, "{name}({})", self.pattern)
    }
}

impl TryFrom<String> for Rule {
    type Error = ParseRuleError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

/// The text is not a [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{text:?} is not a rule: {why}. Rules look like bash(cargo test *), read(.env), \
     edit(src/**), fetch(example.com) or mcp__server__*"
)]
pub struct ParseRuleError {
    text: String,
    why: String,
}
