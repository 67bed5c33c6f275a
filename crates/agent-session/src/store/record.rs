//! What a store holds.

use std::fmt;
use std::str::FromStr;

use agent_loop::{Entry, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::tree::Earlier;

/// The kind of the note that stands for a record that could not be read.
pub(super) const LOST: &str = "lost";

/// Names a session. It is always safe to use as a file name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

/// Text that cannot name a session.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a session id, which is 1 to 64 letters, digits, `_` or `-`")]
pub struct InvalidSessionId(String);

impl SessionId {
    /// A new id. It is unique, but not a secret: access is checked by owner.
    pub fn random() -> Self {
        Self(format!("{:016x}", fastrand::u64(..)))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SessionId {
    type Error = InvalidSessionId;

    fn try_from(id: String) -> Result<Self, InvalidSessionId> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if (1..=64).contains(&id.len()) && id.bytes().all(allowed) {
            Ok(Self(id))
        } else {
            Err(InvalidSessionId(id))
        }
    }
}

impl FromStr for SessionId {
    type Err = InvalidSessionId;

    fn from_str(id: &str) -> Result<Self, InvalidSessionId> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What is known of a session without reading its records.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Header {
    /// Its id.
    pub id: SessionId,
    /// Whose it is: a tenant in a service, a folder on the command line.
    pub owner: String,
    /// When it began.
    pub created: Timestamp,
    /// One line for lists: its name, or the start of its first prompt.
    pub title: String,
    /// Fields from a later release.
    pub(crate) unknown: Map<String, Value>,
}

impl Header {
    /// The header of a session that begins now.
    pub fn new(owner: impl Into<String>) -> Self {
        Self {
            id: SessionId::random(),
            owner: owner.into(),
            created: Timestamp::now(),
            title: String::new(),
            unknown: Map::new(),
        }
    }

    /// The header of a copy of this session that begins now.
    pub(crate) fn forked(self) -> Self {
        Self { id: SessionId::random(), created: Timestamp::now(), ..self }
    }
}

/// One line of a session's log.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Its position in the log, from 0.
    pub seq: u64,
    /// The record that it follows in the conversation. After a rewind, that is not the one before.
    pub parent: Option<u64>,
    /// When it was made.
    pub time: Timestamp,
    /// What it says.
    pub body: Body,
    /// The JSON that it was read from, if that held fields from a later release.
    pub(super) original: Option<Box<Value>>,
}

impl Record {
    /// A record made now.
    pub fn new(seq: u64, parent: Option<u64>, body: Body) -> Self {
        Self { seq, parent, time: Timestamp::now(), body, original: None }
    }

    /// Whether what was written here could not be read.
    pub(crate) fn is_lost(&self) -> bool {
        self.is_garbled_entry() || matches!(&self.body, Body::Note(kind, _) if kind == LOST)
    }

    /// Whether `records` are numbered to follow the `stored` ones, with none left out. A store
    /// answers [`Conflict`](super::StoreError::Conflict) if they are not.
    pub fn continue_from(stored: u64, records: &[Self]) -> bool {
        records.iter().zip(stored..).all(|(record, seq)| record.seq == seq)
    }
}

/// What a record says.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Body {
    /// Something that happened in the conversation.
    Entry(Entry),
    /// A kind and its data, which the model never sees: the start of a turn, a rewind, a
    /// checkpoint, or a kind from a later release, kept as it is.
    Note(String, Value),
}

/// A stored session: all of it, unless it is from a session that
/// [holds only its latest records](crate::SessionBuilder::max_held_bytes).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Log {
    /// Its header.
    pub header: Header,
    /// Its records, in order of `seq` with none missing.
    pub records: Vec<Record>,
    /// What had to be left out, such as a torn last line, in words for the user.
    pub dropped: Option<String>,
    /// Whether something is missing before the last record, so that earlier requests cannot be
    /// repeated.
    pub(crate) has_gaps: bool,
    /// What stands in for the records that a session has let go of.
    pub(crate) earlier: Box<Earlier>,
}

impl Log {
    /// A session that was read whole.
    pub fn new(header: Header, records: Vec<Record>) -> Self {
        Self { header, records, dropped: None, has_gaps: false, earlier: Box::default() }
    }
}
