//! Sub-agents of one reply: side by side while they read, alone and in order once they do more.
//!
//! Nobody can know beforehand what a sub-agent will do, so it is held at its first call that is not
//! a read. From then on it has the workspace to itself, until it ends.

use agent_tools::PreparedCall;
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use tokio::sync::watch;

use crate::{Hook, HookError, Turn, Verdict};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// It has made a call that is not a read, so it runs alone or waits until it can.
    Changing,
    Ended,
}

/// The state of each sub-agent of one reply, in call order.
#[derive(Default)]
pub(crate) struct Siblings(watch::Sender<Vec<State>>);

/// One sub-agent's entry in [`Siblings`]. As a hook of its run, it holds back each call that is not
/// a read until the sub-agent is alone.
#[derive(Clone)]
pub(crate) struct SubAgentSlot {
    states: watch::Sender<Vec<State>>,
    at: usize,
}

/// Marks the sub-agent as ended when it is dropped, however its call ended.
pub(crate) struct SlotGuard(pub(crate) SubAgentSlot);

impl Siblings {
    /// Adds a sub-agent, unless another has begun to do more than read.
    pub(crate) fn join(&self) -> Option<SlotGuard> {
        let mut at = None;
        self.0.send_modify(|states| {
            if !states.contains(&State::Changing) {
                at = Some(states.len());
                states.push(State::Reading);
            }
        });
        Some(SlotGuard(SubAgentSlot { states: self.0.clone(), at: at? }))
    }
}

impl SubAgentSlot {
    async fn wait_to_be_alone(&self) {
        self.states.send_modify(|states| {
            // A sub-agent may run on after its call has ended. It stays `Ended`, and blocks nobody.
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
impl Hook for SubAgentSlot {
    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        if !only_reads(turn, call).await {
            self.wait_to_be_alone().await;
        }
        Ok(Verdict::Allow)
    }
}

async fn only_reads(turn: &Turn, call: &PreparedCall) -> bool {
    call.effects().is_read_only()
        || stream::iter(turn.hooks.iter()).any(|hook| hook.only_reads(call)).await
}

impl Drop for SlotGuard {
    fn drop(&mut self) {
        self.0.states.send_modify(|states| states[self.0.at] = State::Ended);
    }
}
