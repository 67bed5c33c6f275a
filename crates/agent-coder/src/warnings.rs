//! The list of what was set up and did not take effect.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use crate::Person;

/// How many are listed for the set-up, and how many more for a turn. The person hears of all.
const MAX_LISTED: usize = 64;

/// A part of the set-up that was lost. The work went on without it, unless the coder is
/// [strict](crate::CoderBuilder::strict).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// Which part.
    pub kind: WarningKind,
    /// What happened, for a person.
    pub message: String,
}

/// The part of the set-up that a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// A settings file was skipped, or a part of it has no effect.
    Settings,
    /// So was a rules file, a skill, a command file or a sub-agent's file.
    Definition,
    /// A command hook is missing, failed or timed out.
    Hook,
    /// An MCP server is not running, or some of its tools are missing.
    Mcp,
    /// Something that was meant for the prompt is not in it.
    Input,
    /// A slash command in a script failed, or does not exist.
    Command,
    /// A checkpoint failed, so an undo and the receipt may miss files.
    Checkpoint,
    /// The session goes on with fewer guards than it had.
    Guards,
    /// A limit on tokens or cost cannot be enforced.
    Limit,
    /// There is no sandbox, or one that cannot enforce the deny rules.
    Sandbox,
    /// The session that was probably meant is damaged, and an earlier one goes on.
    Session,
    /// A sub-agent or a resumed session runs on another model than its own.
    Model,
}

/// Clones share the list.
#[derive(Clone)]
pub(crate) struct Warnings {
    person: Arc<dyn Person>,
    lists: Arc<Mutex<Lists>>,
}

#[derive(Default)]
struct Lists {
    /// These hold for every turn.
    of_set_up: Vec<Warning>,
    of_turn: Vec<Warning>,
    /// How many at the start of `of_turn` belong to a turn that has ended.
    ended: usize,
    first_ever: Option<Warning>,
}

impl Warnings {
    pub(crate) fn new(person: Arc<dyn Person>) -> Self {
        Self { person, lists: Arc::default() }
    }

    /// Tells the person, and lists these for every turn.
    pub(crate) fn warn_of_set_up(
        &self,
        kind: WarningKind,
        messages: impl IntoIterator<Item = impl Into<String>>,
    ) {
        let told = messages.into_iter().map(Into::into).inspect(|it: &String| self.person.warn(it));
        self.list_of_set_up(kind, told);
    }

    /// As [`Self::warn_of_set_up`], for what the person is told in another way.
    pub(crate) fn list_of_set_up(
        &self,
        kind: WarningKind,
        messages: impl IntoIterator<Item = String>,
    ) {
        for message in messages {
            let warning = Warning { kind, message };
            let mut lists = self.lists.lock();
            lists.first_ever.get_or_insert_with(|| warning.clone());
            if lists.of_set_up.len() < MAX_LISTED {
                lists.of_set_up.push(warning);
            }
        }
    }

    /// Tells the person, and lists it for the running turn, or else for the next.
    pub(crate) fn warn(&self, kind: WarningKind, message: &str) {
        self.person.warn(message);
        self.list(kind, message);
    }

    /// As [`Self::warn`], for what the person is told in another way.
    pub(crate) fn list(&self, kind: WarningKind, message: &str) {
        let (mut lists, warning) = (self.lists.lock(), Warning { kind, message: message.into() });
        lists.first_ever.get_or_insert_with(|| warning.clone());
        let current = &lists.of_turn[lists.ended..];
        if current.len() < MAX_LISTED && !current.contains(&warning) {
            lists.of_turn.push(warning);
        }
    }

    pub(crate) fn begin_turn(&self) {
        let mut lists = self.lists.lock();
        let ended = std::mem::take(&mut lists.ended);
        lists.of_turn.drain(..ended);
    }

    pub(crate) fn end_turn(&self) {
        let mut lists = self.lists.lock();
        lists.ended = lists.of_turn.len();
    }

    /// Those of the set-up, then those of the latest turn.
    pub(crate) fn latest(&self) -> Vec<Warning> {
        let lists = self.lists.lock();
        [&lists.of_set_up[..], &lists.of_turn].concat()
    }

    pub(crate) fn first_ever(&self) -> Option<Warning> {
        self.lists.lock().first_ever.clone()
    }
}
