//! How an earlier hook tells [`Permissions`](super::Permissions) what it decided about a call.

use agent_loop::{ToolCall, Turn};
use parking_lot::Mutex;

use crate::coding::hook_state::HookState;

/// How many marks that were given without a turn can wait for their call. One is left over only if
/// its call never reaches the permissions, as when another hook denies it.
const MAX_WAITING: usize = 256;

const WHY_ALL_ASK: &str =
    "too many marks were waiting, and one of those dropped asked for a question";

/// What an earlier hook has decided about one call. Deny rules and read-only mode still win.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mark {
    /// It needs no question, unless it changes a protected path.
    Approved,
    /// It needs a question whatever the mode and rules, for this reason.
    MustAsk(String),
}

/// A mark holds only for the exact call that it names: a later hook may change the arguments.
type Marked = (ToolCall, Mark);

/// The marks that are addressed to one `Permissions` and its clones.
#[derive(Default)]
pub(super) struct Marks {
    with_call: HookState<Vec<Marked>>,
    waiting: Mutex<Waiting>,
}

/// The marks that were given without a turn, oldest first.
#[derive(Default)]
struct Waiting {
    marks: Vec<Marked>,
    /// While this is set every call asks, since any of them may be the one that was marked.
    has_dropped_must_ask: bool,
}

impl Marks {
    /// Keeps `mark` with the call, so that it ends when the call does.
    pub(super) fn add_to_call(&self, turn: &Turn, call: &ToolCall, mark: Mark) {
        let mut marks = self.with_call.take(turn, &call.id).unwrap_or_default();
        marks.push((call.clone(), mark));
        self.with_call.set(turn, &call.id, marks);
    }

    /// Keeps `mark` until its call is judged.
    pub(super) fn add_waiting(&self, call: &ToolCall, mark: Mark) {
        let mut waiting = self.waiting.lock();
        if waiting.marks.len() == MAX_WAITING {
            waiting.make_room();
        }
        waiting.marks.push((call.clone(), mark));
    }

    /// The strictest mark of `call`.
    pub(super) fn take(&self, turn: &Turn, call: &ToolCall) -> Option<Mark> {
        let is_own = |(marked, _): &Marked| marked == call;
        let mut marks = self.with_call.take(turn, &call.id).unwrap_or_default();
        marks.retain(is_own);

        let mut waiting = self.waiting.lock();
        marks.extend(waiting.marks.extract_if(.., |marked| is_own(marked)));
        let for_all = waiting.has_dropped_must_ask.then(|| Mark::MustAsk(WHY_ALL_ASK.into()));
        let all = for_all.into_iter().chain(marks.into_iter().map(|(_, mark)| mark));
        all.max_by_key(|mark| *mark != Mark::Approved)
    }

    /// A dropped mark was for a call that was about to be judged, so it lapses with the turn.
    pub(super) fn end_turn(&self) {
        self.waiting.lock().has_dropped_must_ask = false;
    }
}

impl Waiting {
    /// An approval goes first, since losing one costs at most a question.
    fn make_room(&mut self) {
        match self.marks.iter().position(|(_, mark)| *mark == Mark::Approved) {
            Some(oldest) => _ = self.marks.remove(oldest),
            None => *self = Self { marks: Vec::new(), has_dropped_must_ask: true },
        }
    }
}
