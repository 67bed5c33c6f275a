//! How code outside the engine takes part in a session's runs.

use std::any::Any;
use std::sync::Arc;

use agent_loop::RunOptions;

use crate::journal::Journal;

/// A setting of a session that adds a hook to each run. The engine does not know its type.
pub(crate) trait Plugin: Any + Send + Sync {
    /// Adds its hook to the `options` of one run, which is logged in `journal`.
    fn add_hook(&self, options: RunOptions, journal: &Journal) -> RunOptions;
}

/// The plugins that a session can have. Each has a fixed place among the hooks, so the order
/// in which a builder is given them does not matter.
#[derive(Clone, Default)]
pub(crate) struct Plugins {
    /// Saves what tools change. It follows the embedder's hooks, so a denied call costs nothing.
    pub(crate) change_tracker: Option<Arc<dyn Plugin>>,
    /// Writes the system prompt.
    pub(crate) prompt_writer: Option<Arc<dyn Plugin>>,
}

impl Plugins {
    pub(crate) fn add_hooks(&self, options: RunOptions, journal: &Journal) -> RunOptions {
        let in_order = [&self.change_tracker, &self.prompt_writer].into_iter().flatten();
        in_order.fold(options, |options, plugin| plugin.add_hook(options, journal))
    }
}
