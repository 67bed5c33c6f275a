//! Sub-agents of one reply: side by side while they read, alone and in order once they do more.
//!
//! Nobody can know beforehand what a sub-agent will do, so it is held at its first call that is not
//! a read. From then on it has the workspace to itself, until it ends.

use agent_tools::PreparedCall;
use async_trait::async_trait;
use tokio::sync::watch;

use crate::{Hook, HookError, Turn, Verdict};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// It runs alone, or waits to.
    Changing,
    Ended,
}

/// The state of each, in call order.
#[derive(Default)]
pub(crate) struct Siblings(watch::Sender<Vec<State>>);

/// One sub-agent's place among the others, and the hook that keeps it there.
#[derive(Clone)]
pub(crate) struct Place {
    states: watch::Sender<Vec<State>>,
    at: usize,
}

/// Dropping this gives up the place, however the call ended.
pub(crate) struct Membership(pub(crate) Place);

impl Siblings {
    /// Adds one, unless another is past reading.
    pub(crate) fn join(&self) -> Option<Membership> {
        let mut at = None;
        self.0.send_modify(|states| {
            if !states.contains(&State::Changing) {
                at = Some(states.len());
                states.push(State::Reading);
            }
        });
        Some(Membership(Place { states: self.0.clone(), at: at? }))
    }
}

impl Place {
    async fn wait_to_be_alone(&self) {
        self.states.send_modify(|states| {
            // A run that outlives its call must not hold up the others.
            if states[self.at] == State::Reading {
                states[self.at] = State::Changing;
            }
        });
        let is_first = |states: &[State]| states[..self.at].iter().all(|it| *it == State::Ended);
        let mut changes = self.states.subscribe();
        let _ = changes.wait_for(|it| is_first(it) && !it.contains(&State::Reading)).await;
    }
}

#[async_trait]
impl Hook for Place {
    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        if !call.effects().is_read_only() {
            self.wait_to_be_alone().await;
        }
        Ok(Verdict::Allow)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.0.states.send_modify(|states| states[self.0.at] = State::Ended);
    }
}
