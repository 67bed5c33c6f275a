//! Joins the prompt's context and checkpoints to a session, as plugins of the engine.

use std::any::Any;
use std::sync::Arc;

use agent_loop::RunOptions;

use super::Context;
use super::checkpoint::{Checkpointer, Checkpoints};
use crate::journal::Journal;
use crate::plugin::Plugin;
use crate::{Session, SessionBuilder};

/// The workspace. These need the `coding` feature.
impl SessionBuilder {
    /// Lets `context` write the system prompt. Use this or [`RunOptions::system`], not both.
    /// Typed context for tools goes in [`RunOptions::context`].
    pub fn prompt_context(mut self, context: Context) -> Self {
        self.plugins.prompt_writer = Some(Arc::new(PromptWriter(context)));
        self
    }

    /// Records what each call changes in the workspace, so that a rewind can take it back.
    pub fn checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.plugins.change_tracker = Some(Arc::new(ChangeTracker(checkpoints)));
        self
    }
}

impl Session {
    /// What [`SessionBuilder::checkpoints`] was given.
    pub(super) fn checkpoints(&self) -> Option<&Checkpoints> {
        let tracker: &dyn Any = self.settings().plugins.change_tracker.as_deref()?;
        tracker.downcast_ref().map(|ChangeTracker(checkpoints)| checkpoints)
    }
}

struct PromptWriter(Context);

impl Plugin for PromptWriter {
    fn add_hook(&self, options: RunOptions, _: &Journal) -> RunOptions {
        self.0.add_hooks(options)
    }
}

struct ChangeTracker(Checkpoints);

impl Plugin for ChangeTracker {
    fn add_hook(&self, options: RunOptions, journal: &Journal) -> RunOptions {
        options.context(self.0.clone()).hook(Checkpointer::new(self.0.clone(), journal.clone()))
    }
}
