//! Input that arrives while a turn runs.

use std::collections::VecDeque;
use std::sync::Arc;

use agent_protocol::Input;
use parking_lot::Mutex;

/// The steering and follow-ups of one run. Clones share them.
///
/// An [`Agent`](crate::Agent) keeps its own; only a direct caller of [`query`](crate::query())
/// needs to make one. All that it accepts reaches the history or comes back in the outcome.
#[derive(Clone, Debug, Default)]
pub struct Inbox(Arc<Mutex<Queues>>);

#[derive(Debug, Default)]
struct Queues {
    steering: VecDeque<Input>,
    follow_ups: VecDeque<Input>,
    closed: bool,
}

/// No run can take the input, so here it is back.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("no turn is running; start one with this input instead")]
pub struct Idle(pub(crate) Input);

impl Idle {
    /// The input that was not delivered.
    pub fn into_input(self) -> Input {
        self.0
    }
}

impl Inbox {
    /// Delivers `input` before the next model call.
    pub fn steer(&self, input: impl Into<Input>) -> Result<(), Idle> {
        self.add(input.into(), |queues| &mut queues.steering)
    }

    /// Delivers `input` when the turn would otherwise end.
    pub fn follow_up(&self, input: impl Into<Input>) -> Result<(), Idle> {
        self.add(input.into(), |queues| &mut queues.follow_ups)
    }

    fn add(
        &self,
        input: Input,
        queue: fn(&mut Queues) -> &mut VecDeque<Input>,
    ) -> Result<(), Idle> {
        let mut queues = self.0.lock();
        if queues.closed {
            return Err(Idle(input));
        }
        if !input.is_blank() {
            queue(&mut queues).push_back(input);
        }
        Ok(())
    }

    /// The prompt waits here like any steering, so that it too is handed back if never delivered.
    pub(crate) fn put_first(&self, prompt: Input) {
        self.0.lock().steering.push_front(prompt);
    }

    /// The next input to deliver. It stays in place until [`Self::mark_delivered`].
    pub(crate) fn peek(&self) -> Option<Input> {
        self.0.lock().steering.front().cloned()
    }

    pub(crate) fn mark_delivered(&self) {
        self.0.lock().steering.pop_front();
    }

    /// Closes the inbox if nothing waits, in one step so that no input slips in between.
    /// If only follow-ups wait, the first becomes steering, so that it is delivered next.
    pub(crate) fn close_if_empty(&self) -> bool {
        let mut queues = self.0.lock();
        if queues.steering.is_empty() {
            let next = queues.follow_ups.pop_front();
            queues.steering.extend(next);
        }
        queues.closed = queues.steering.is_empty();
        queues.closed
    }

    /// Closes the inbox and returns what was left in it.
    pub(crate) fn close(&self) -> Vec<Input> {
        let closed = Queues { closed: true, ..Queues::default() };
        let left = std::mem::replace(&mut *self.0.lock(), closed);
        left.steering.into_iter().chain(left.follow_ups).collect()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.lock().closed
    }
}
