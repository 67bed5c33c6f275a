//! What a conversation has still to do, and the rules by which that changes. There is no I/O here.
//!
//! It is stored as JSON, and copies of different releases read it: add only fields with defaults.

use std::collections::{HashSet, VecDeque};

use agent_loop::{CallId, Decision, Input, Outcome, PendingCall, RunError, StopReason, Usage};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Result, ServiceError};

/// How many bytes of input may wait in one conversation, as JSON.
const MAX_INBOX_BYTES: usize = 8 << 20;
/// How many keys are remembered, beyond those of the input that waits.
const KEPT_KEYS: usize = 128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    /// The turn that is running, or that needs only a worker.
    pub(crate) turn: Option<Turn>,
    /// The prompts of the turns after it.
    pub(crate) inbox: VecDeque<Accepted>,
    /// The digests of the latest keys, each with that of its input.
    keys: VecDeque<(u64, u64)>,
    pub(crate) pending: Vec<PendingCall>,
    /// How the latest turn ended, and the explanation.
    pub(crate) last_stop: Option<(StopReason, String)>,
    /// What all the turns that have ended used.
    pub(crate) usage: Usage,
    /// The length of the log when `pending` was taken from it.
    pub(crate) records: u64,
}

/// Input that was acknowledged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Accepted {
    /// Random, so that it matches no older note in the log even if a state was lost.
    pub(crate) id: u64,
    pub(crate) input: Input,
    pub(crate) trace: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Turn {
    pub(crate) id: u64,
    /// With no prompt, the turn resumes the one before, with `decisions`.
    pub(crate) prompt: Option<Accepted>,
    pub(crate) decisions: Vec<(CallId, Decision)>,
    /// All of it, delivered or not: only the log can tell.
    pub(crate) steering: Vec<Accepted>,
    pub(crate) is_aborted: bool,
    /// How many workers began it and did not hand it over.
    pub(crate) attempts: u32,
    /// The latest worker to begin it, so that an earlier one can tell that it was replaced.
    pub(crate) worker: Option<u64>,
    pub(crate) trace: Option<String>,
}

/// How a turn ended, and what its log then held.
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    pub(crate) delivered: HashSet<u64>,
    pub(crate) records: u64,
}

/// Where accepted input goes.
#[derive(Clone, Copy)]
pub(crate) enum Destination {
    Inbox,
    Steering,
}

impl Accepted {
    pub(crate) fn new(input: Input, trace: Option<String>) -> Result<Self> {
        if input.is_blank() {
            return Err(ServiceError::Blank);
        }
        if json(&input).len() > MAX_INBOX_BYTES {
            return Err(ServiceError::TooLarge { limit: MAX_INBOX_BYTES });
        }
        Ok(Self { id: fastrand::u64(..), input, trace })
    }
}

impl Turn {
    pub(crate) fn prompted(prompt: Accepted) -> Self {
        Self { id: prompt.id, trace: prompt.trace.clone(), prompt: Some(prompt), ..Self::default() }
    }

    pub(crate) fn resumed(decisions: Vec<(CallId, Decision)>, trace: Option<String>) -> Self {
        Self { id: fastrand::u64(..), decisions, trace, ..Self::default() }
    }

    /// The input that is given up if the turn ends now. Steering that came too late gets a turn of
    /// its own instead, unless the user aborted.
    pub(crate) fn undelivered(&self, delivered: &HashSet<u64>) -> Vec<&Input> {
        let inputs = self.prompt.iter().chain(self.steering.iter().filter(|_| self.is_aborted));
        inputs.filter(|it| !delivered.contains(&it.id)).map(|it| &it.input).collect()
    }
}

impl State {
    pub(crate) fn turn_id(&self) -> Option<u64> {
        self.turn.as_ref().map(|turn| turn.id)
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.turn.is_none() && !self.pending.is_empty()
    }

    /// Takes input, unless its key shows that it was taken before.
    pub(crate) fn accept(
        &mut self,
        accepted: Accepted,
        destination: Destination,
        key: Option<&str>,
        max_inbox: usize,
    ) -> Result<()> {
        let input = json(&accepted.input);
        let digests = key.map(|key| (digest(key.as_bytes()), digest(&input)));
        if let Some((key, input)) = digests
            && let Some(&(_, first)) = self.keys.iter().find(|(known, _)| *known == key)
        {
            return if input == first { Ok(()) } else { Err(ServiceError::KeyReused) };
        }
        let (count, bytes) = (self.inputs().count(), self.inputs().map(|it| json(it).len()));
        if count >= max_inbox || bytes.sum::<usize>() + input.len() > MAX_INBOX_BYTES {
            return Err(ServiceError::InboxFull);
        }
        match (destination, &mut self.turn) {
            (Destination::Inbox, _) => self.inbox.push_back(accepted),
            (Destination::Steering, Some(turn)) if !turn.is_aborted => turn.steering.push(accepted),
            (Destination::Steering, _) => return Err(ServiceError::Idle),
        }
        self.keys.extend(digests);
        self.keys.drain(..self.keys.len().saturating_sub(KEPT_KEYS + count));
        self.advance();
        Ok(())
    }

    fn inputs(&self) -> impl Iterator<Item = &Input> {
        let current = self.turn.iter().flat_map(|turn| turn.prompt.iter().chain(&turn.steering));
        current.chain(&self.inbox).map(|accepted| &accepted.input)
    }

    /// Makes `turn` the current one. Decisions go ahead of the inbox, which waits for them.
    pub(crate) fn start(&mut self, turn: Turn) -> Result<()> {
        if self.turn.is_some() || turn.prompt.is_some() && !self.inbox.is_empty() {
            return Err(ServiceError::Busy);
        }
        self.turn = Some(turn);
        Ok(())
    }

    pub(crate) fn check_decisions(&self, decisions: &[(CallId, Decision)]) -> Result<()> {
        let mut undecided: HashSet<_> = self.pending.iter().map(|it| &it.call.id).collect();
        match decisions.iter().find(|(id, _)| !undecided.remove(id)) {
            Some((id, _)) => Err(ServiceError::NotPending(id.clone())),
            None => Ok(()),
        }
    }

    /// Ends the current turn, and moves on to the next.
    pub(crate) fn end_turn(&mut self, Ending { outcome, delivered, records }: &Ending) {
        let Some(turn) = self.turn.take() else { return };
        if !turn.is_aborted {
            let late = turn.steering.into_iter().filter(|it| !delivered.contains(&it.id));
            late.rev().for_each(|accepted| self.inbox.push_front(accepted));
        }
        // A decision that came twice has changed nothing, so the conversation has not failed.
        if turn.prompt.is_some() || !matches!(outcome.error(), Some(RunError::Misuse(_))) {
            self.last_stop = Some((outcome.stop(), outcome.explanation().into()));
        }
        self.usage += outcome.usage();
        self.set_pending(outcome.pending(), *records);
    }

    pub(crate) fn set_pending(&mut self, pending: &[PendingCall], records: u64) {
        (self.pending, self.records) = (pending.to_vec(), records);
        self.advance();
    }

    /// Gives the next input its turn. A prompt would deny the pending calls, so it waits for them.
    fn advance(&mut self) {
        if self.turn.is_none() && self.pending.is_empty() {
            self.turn = self.inbox.pop_front().map(Turn::prompted);
        }
    }
}

fn json(input: &Input) -> Vec<u8> {
    serde_json::to_vec(input).expect("every key in an input is a string")
}

fn digest(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).iter().take(8).fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}
