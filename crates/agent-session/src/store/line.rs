//! The session format: a header and records, each as one line of JSON.
//!
//! Every store and the JSONL export share it. What is written here must open in every later
//! release; `docs/reference/session-format.md` describes it.

use std::io;

use agent_loop::{Content, Entry, Timestamp, ToolResult};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Body, Header, Record, SessionId, StoreError};

/// The newest version of the format that this release reads, and the one that it writes.
const VERSION: u64 = 1;
const FORMAT: &str = "agent-loop-session";
/// How every header that we write begins.
pub(super) const HEADER_START: &str = r#"{"format":"agent-loop-session","#;
/// The kinds that are part of the conversation. Any other is a note.
const ENTRY_KINDS: [&str; 5] =
    ["message", "call_started", "call_finished", "call_deferred", "rebase"];

/// Why a line cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum LineError {
    #[error(
        "it is in session format {0}, and this release reads up to {VERSION}; upgrade to open it"
    )]
    Newer(u64),
    #[error("it is not a session, or it is damaged ({0})")]
    Malformed(String),
}

impl From<serde_json::Error> for LineError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

impl From<LineError> for StoreError {
    fn from(error: LineError) -> Self {
        Self::Unreadable(format!("cannot read the session: {error}"))
    }
}

#[derive(Serialize, Deserialize)]
struct HeaderLine {
    format: String,
    version: u64,
    id: SessionId,
    owner: String,
    created: Timestamp,
    title: String,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Header {
    /// This header as one line of JSON, with no line break. It states the format's version.
    pub fn to_line(&self) -> String {
        let Self { id, owner, created, title, unknown } = self.clone();
        let format = FORMAT.into();
        to_json(&HeaderLine { format, version: VERSION, id, owner, created, title, unknown })
    }

    /// Reads what [`Self::to_line`] wrote, in this release or another.
    pub fn from_line(line: &str) -> Result<Self, StoreError> {
        Ok(Self::parse(line.as_bytes())?)
    }

    pub(super) fn parse(line: &[u8]) -> Result<Self, LineError> {
        let value: Value = serde_json::from_slice(line)?;
        if value["format"] != FORMAT {
            return Err(LineError::Malformed("it does not begin with a session header".into()));
        }
        check_version(&value)?;
        Ok(HeaderLine::deserialize(value)?.into())
    }

    /// Reads a header of any version, so that a list can show a session that it cannot open.
    pub(super) fn parse_any_version(line: &[u8]) -> Option<Self> {
        let header: HeaderLine = serde_json::from_slice(line).ok()?;
        (header.format == FORMAT).then(|| header.into())
    }
}

impl From<HeaderLine> for Header {
    fn from(HeaderLine { id, owner, created, title, unknown, .. }: HeaderLine) -> Self {
        Self { id, owner, created, title, unknown }
    }
}

/// The fields of a record that every kind has.
#[derive(Serialize, Deserialize)]
struct Position {
    seq: u64,
    parent: Option<u64>,
    time: Timestamp,
}

#[derive(Serialize)]
struct RecordLine<'a> {
    #[serde(flatten)]
    position: Position,
    #[serde(flatten)]
    body: BodyFields<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum BodyFields<'a> {
    Entry(&'a Entry),
    Note { kind: &'a str, data: &'a Value },
}

impl Record {
    /// This record as one line of JSON, with no line break and no NUL. Fields that this release
    /// does not know come out as they went in, unless the record was changed since.
    pub fn to_line(&self) -> String {
        match self.original.as_deref() {
            Some(original) if self.is_read_from(original) => to_json(original),
            _ => to_json(&self.known_fields()),
        }
    }

    /// Reads what [`Self::to_line`] wrote, in this release or another.
    pub fn from_line(line: &str) -> Result<Self, StoreError> {
        match Self::parse_exact(line) {
            Some(record) => Ok(record),
            None => Ok(Self::from_value(serde_json::from_str(line).map_err(LineError::from)?)?),
        }
    }

    /// The fast path, for an entry that this release would write byte for byte as `line`.
    pub(super) fn parse_exact(line: &str) -> Option<Self> {
        let (before_kind, _) = line.split_once(r#","kind":"#)?;
        let position = serde_json::from_str(&format!("{before_kind}}}")).ok()?;
        let record = Self::at(position, Body::Entry(serde_json::from_str(line).ok()?));
        let mut written = Vec::with_capacity(line.len());
        serde_json::to_writer(&mut written, &record.known_fields()).ok()?;
        (written == line.as_bytes()).then_some(record)
    }

    /// The general path, which keeps `value` if it holds more than this release understands.
    pub(super) fn from_value(value: Value) -> Result<Self, LineError> {
        check_version(&value)?;
        let mut record = Self::known_part_of(&value)?;
        if serde_json::to_value(record.known_fields())? != value {
            record.original = Some(value.into());
        }
        Ok(record)
    }

    /// About how long its line is.
    pub(crate) fn json_bytes(&self) -> u64 {
        const POSITION_BYTES: u64 = 64;
        // Encoding a tool's output only to measure it would take as long as saving it.
        let part_bytes = |part: &Content| match part {
            Content::Text(text) => text.text.len() as u64,
            other => json_bytes(other),
        };
        let body_bytes = match &self.body {
            Body::Entry(Entry::CallFinished(result)) => {
                let ToolResult { call_id, content, facts, details, .. } = result;
                json_bytes(&(call_id, facts, details)) + content.iter().map(part_bytes).sum::<u64>()
            }
            Body::Entry(entry) => json_bytes(entry),
            Body::Note(_, data) => json_bytes(data),
        };
        POSITION_BYTES + body_bytes
    }

    /// Whether this should be part of the conversation, but its data makes no sense.
    pub(super) fn is_garbled_entry(&self) -> bool {
        matches!(&self.body, Body::Note(kind, _) if ENTRY_KINDS.contains(&kind.as_str()))
    }

    fn known_part_of(value: &Value) -> Result<Self, LineError> {
        let body = match Entry::deserialize(value) {
            Ok(entry) => Body::Entry(entry),
            Err(_) => Body::Note(String::deserialize(&value["kind"])?, value["data"].clone()),
        };
        Ok(Self::at(Position::deserialize(value)?, body))
    }

    fn is_read_from(&self, original: &Value) -> bool {
        Self::known_part_of(original).is_ok_and(|read| {
            (read.seq, read.parent, read.time, &read.body)
                == (self.seq, self.parent, self.time, &self.body)
        })
    }

    fn at(Position { seq, parent, time }: Position, body: Body) -> Self {
        Self { seq, parent, time, body, original: None }
    }

    fn known_fields(&self) -> RecordLine<'_> {
        let body = match &self.body {
            Body::Entry(entry) => BodyFields::Entry(entry),
            Body::Note(kind, data) => BodyFields::Note { kind, data },
        };
        let position = Position { seq: self.seq, parent: self.parent, time: self.time };
        RecordLine { position, body }
    }
}

/// A record may state a version too, since a later release cannot rewrite the header of a file.
fn check_version(line: &Value) -> Result<(), LineError> {
    match line["version"].as_u64() {
        Some(version) if version > VERSION => Err(LineError::Newer(version)),
        _ => Ok(()),
    }
}

/// The length of `value` as JSON, found without making a copy.
pub(crate) fn json_bytes(value: &impl Serialize) -> u64 {
    struct Counter(u64);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len() as u64;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("every key in a line is a string");
    counter.0
}

fn to_json(line: &impl Serialize) -> String {
    // With `to_string`, a release build reuses the encoder that `rmcp` made at level "z", which
    // does three times the work. A writer of another type gets an encoder of its own.
    let mut json = io::Cursor::new(Vec::with_capacity(512));
    serde_json::to_writer(&mut json, line).expect("every key in a line is a string");
    String::from_utf8(json.into_inner()).expect("JSON is UTF-8")
}
