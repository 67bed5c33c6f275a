//! What is to happen in one turn. All of it is drawn beforehand, so a seed fixes every plan.

use fastrand::Rng;
use serde_json::{Value, json};

use super::agent::Front;
use super::role::Role;
use super::sandbox::PROBE;

/// The file that commands add a line to. It is outside the workspace.
pub(super) const COMMAND_EFFECTS: &str = "../commands.txt";
/// The file that edits add a line to, above [`LAST_LINE`].
pub(super) const EDIT_EFFECTS: &str = "edits.txt";
pub(super) const LAST_LINE: &str = "END";
/// How the process of a [`Task::Hang`] is listed.
pub(super) const HANGING: &str = "sleep 600";
/// One failure more than the agent's ordinary retries. Waiting them out takes about 14 s.
const LONG_OUTAGE: Refusal = Refusal::Outage { failures: 5 };

#[derive(Debug)]
pub(super) struct Plan {
    /// The calls of each round before the answer, each with the mark for its side effect.
    pub(super) rounds: Vec<Vec<(Task, String)>>,
    /// What the server does to a request, and to which one, counted from 0.
    pub(super) refusal: Option<(usize, Refusal)>,
    /// What is done to the agent, and after how many signs of life.
    pub(super) blow: Option<(usize, Blow)>,
    /// How many more bytes the session's file may take.
    pub(super) disk_room: Option<u64>,
    pub(super) compacts_first: bool,
    /// Whether `--finish` follows.
    pub(super) finishes_if_cut: bool,
    pub(super) finishes_if_completed: bool,
    /// Decides the details, such as where a stream is cut.
    pub(super) rng: Rng,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Task {
    Read,
    /// Reads enough for the result to be stored beside the log, and to fill the window.
    ReadLarge,
    Edit,
    Command,
    /// A background job that ends by itself.
    ShortJob,
    /// A background job that lasts as long as the agent.
    EndlessJob,
    /// A command that never ends, with a child in a session of its own.
    Hang,
    /// A command that tries what the sandbox must refuse.
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Refusal {
    CutStream,
    RateLimit,
    ServerError,
    Overflow,
    /// A whole reply that holds neither an answer nor a call.
    NoAnswer,
    /// Several failures in a row, which the agent must wait out.
    Outage {
        failures: u8,
    },
    /// An outage with a wait that is too long to keep to.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Blow {
    Abort,
    Kill,
    Steer,
}

impl Plan {
    pub(super) fn draw(role: Role, mut rng: Rng, mut new_mark: impl FnMut() -> String) -> Self {
        let mut rounds: Vec<Vec<Task>> = (0..pick(&mut rng, &[0, 0, 0, 1, 1, 2]))
            .map(|_| (0..pick(&mut rng, &[1, 1, 2, 3])).map(|_| task(role, &mut rng)).collect())
            .collect();
        let blow = match (role, rng.u8(..100)) {
            (_, 0..6) => Some(Blow::Abort),
            (Role::Typist, 6..9) => Some(Blow::Kill),
            (Role::Typist, 9..35) => Some(Blow::Steer),
            (_, 6..18) if !role.is_long_lived() => Some(Blow::Kill),
            _ => None,
        };
        if matches!(blow, Some(Blow::Abort | Blow::Kill)) && rng.bool() {
            rounds.push(vec![Task::Hang, Task::Edit]);
        }

        // A Ctrl+C that came just after a failure would find the agent idle, and end it.
        let is_piped = role.front() != Front::Terminal;
        let may_fail = is_piped && blow != Some(Blow::Abort);
        let refusal = match rng.u8(..100) {
            0..5 => Some(Refusal::CutStream),
            5..8 => Some(Refusal::RateLimit),
            8..11 => Some(Refusal::ServerError),
            11..13 if may_fail => Some(Refusal::Overflow),
            13..19 => Some(Refusal::NoAnswer),
            19 if rng.bool() => Some(Refusal::Outage { failures: 2 }),
            20..23 if may_fail => Some(Refusal::Closed),
            _ => None,
        };
        // A kill takes away the chance to save later what a full disk refused, so they meet often.
        let full_percent = if blow == Some(Blow::Kill) { 25 } else { 4 };
        let disk_room = (may_fail && rng.u8(..100) < full_percent).then(|| rng.u64(..2500));
        // With either of these, a kill hides whether the turn was cut or had failed for good.
        let finishes_if_cut =
            role == Role::Finisher && disk_room.is_none() && refusal != Some(Refusal::Overflow);
        // A pipe shows each request and some eight events for it; a terminal shows only requests.
        let signs = (rounds.len() + 1) * if is_piped { 9 } else { 1 };
        let mut marked = |task| (task, new_mark());
        Self {
            refusal: refusal.map(|refusal| (rng.usize(..=rounds.len()), refusal)),
            blow: blow.map(|blow| (rng.usize(..signs), blow)),
            disk_room,
            finishes_if_cut,
            finishes_if_completed: finishes_if_cut && rng.u8(..100) < 8,
            compacts_first: is_piped && rng.u8(..100) < 1,
            rounds: rounds
                .into_iter()
                .map(|it| it.into_iter().map(&mut marked).collect())
                .collect(),
            rng,
        }
    }

    /// Nothing else may end the turn, so that the agent has to wait.
    pub(super) fn make_outage_long(&mut self) {
        self.remove_faults();
        self.refusal = Some((self.rounds.len(), LONG_OUTAGE));
    }

    pub(super) fn remove_faults(&mut self) {
        self.rounds.retain(|round| round.iter().all(|(task, _)| *task != Task::Hang));
        (self.blow, self.refusal, self.disk_room) = (None, None, None);
    }
}

fn task(role: Role, rng: &mut Rng) -> Task {
    match rng.u8(..100) {
        0..30 if role == Role::Sandboxed => Task::Probe,
        0..45 => Task::Read,
        45..48 => Task::ReadLarge,
        48..75 => Task::Edit,
        75..96 => Task::Command,
        _ if role.is_long_lived() => Task::ShortJob,
        _ => Task::EndlessJob,
    }
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Task {
    /// The tool and its arguments. If it has a side effect, that is one line with `mark` on it.
    pub(super) fn call(self, mark: &str) -> (&'static str, Value) {
        let effect = format!("echo {mark} >> {COMMAND_EFFECTS}");
        let job = |command| ("bash", json!({"command": command, "background": true}));
        match self {
            Self::Read => ("read", json!({"path": "small.txt"})),
            Self::ReadLarge => ("read", json!({"path": "large.txt"})),
            Self::Edit => {
                let new = format!("{mark}\n{LAST_LINE}");
                ("edit", json!({"path": EDIT_EFFECTS, "old_string": LAST_LINE, "new_string": new}))
            }
            Self::Command => ("bash", json!({"command": effect})),
            Self::Probe => ("bash", json!({"command": format!("bash {PROBE}; {effect}")})),
            Self::ShortJob => job("sleep 0.01"),
            Self::EndlessJob => job("setsid sleep 900 & sleep 900"),
            Self::Hang => {
                let command = format!("{effect}; setsid {HANGING} & echo hanging; {HANGING}");
                ("bash", json!({"command": command}))
            }
        }
    }

    pub(super) fn has_effect(self) -> bool {
        matches!(self, Self::Edit | Self::Command | Self::Hang | Self::Probe)
    }
}
