//! Joins the prompt's context and checkpoints to a session, as extensions of the engine.

use std::any::Any;
use std::sync::Arc;

use agent_loop::RunOptions;

use super::Context;
use super::checkpoint::{Checkpointer, Checkpoints};
use crate::extension::Extension;
use crate::journal::Journal;
use crate::{Session, SessionBuilder};

/// The workspace. These need the `coding` feature.
impl SessionBuilder {
    /// Lets `context` write the system prompt. Use this or [`RunOptions::system`], not both.
    /// Typed context for tools goes in [`RunOptions::context`].
    pub fn prompt_context(mut self, context: Context) -> Self {
        self.extensions.prompt_writer = Some(Arc::new(context));
        self
    }

    /// Saves the workspace around each turn that may change it, so that a rewind can restore it.
    pub fn checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.extensions.change_tracker = Some(Arc::new(checkpoints));
        self
    }
}

impl Session {
    /// What [`SessionBuilder::checkpoints`] was given.
    pub(super) fn checkpoints(&self) -> Option<&Checkpoints> {
        let tracker: &dyn Any = self.settings().extensions.change_tracker.as_deref()?;
        tracker.downcast_ref()
    }
}

impl Extension for Context {
    fn add_hook(&self, options: RunOptions, _: &Journal) -> RunOptions {
        options.hook(self.clone())
    }
}

impl Extension for Checkpoints {
    fn add_hook(&self, options: RunOptions, journal: &Journal) -> RunOptions {
        options.hook(Checkpointer::new(self.clone(), journal.clone()))
    }
}
