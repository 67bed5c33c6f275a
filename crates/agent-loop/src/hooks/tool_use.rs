//! The hooks behind the options of a run that say how the model may use its tools.

use agent_protocol::{RequestOptions, ToolChoice};

use crate::{Hook, RunOptions, Turn};

impl RunOptions {
    /// Sets whether the model must call a tool. A choice that forces a call holds for the first
    /// round, since the model could otherwise never answer. [`Hook::request_options`] can choose
    /// for each round.
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        self.hook(Choose(choice))
    }

    /// Holds the model to one call in each reply.
    pub fn one_call_at_a_time(self) -> Self {
        self.hook(OneCallAtATime)
    }
}

struct Choose(ToolChoice);

impl Hook for Choose {
    fn request_options(&self, turn: &Turn, options: &mut RequestOptions) {
        let has_lapsed = self.0.forces_a_call() && turn.round() > 1;
        options.tool_choice = if has_lapsed { ToolChoice::Auto } else { self.0.clone() };
    }
}

struct OneCallAtATime;

impl Hook for OneCallAtATime {
    fn request_options(&self, _: &Turn, options: &mut RequestOptions) {
        options.one_call_at_a_time = true;
    }
}
