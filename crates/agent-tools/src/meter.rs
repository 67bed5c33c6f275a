//! A running total of usage that a turn shares with its tools and hooks.

use std::sync::Arc;

use agent_protocol::Usage;
use parking_lot::Mutex;

/// Counts usage. Clones count into the same total.
///
/// A tool or hook that asks a model itself adds what that used, so that budgets see it.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Tally>);

#[derive(Debug, Default)]
struct Tally {
    usage: Mutex<Usage>,
    parent: Option<Meter>,
}

impl Meter {
    /// A meter that starts at zero and also counts into this one.
    #[doc(hidden)]
    pub fn child(&self) -> Self {
        Self(Arc::new(Tally { usage: Mutex::default(), parent: Some(self.clone()) }))
    }

    /// Counts `usage`.
    pub fn add(&self, usage: Usage) {
        *self.0.usage.lock() += usage;
        if let Some(parent) = &self.0.parent {
            parent.add(usage);
        }
    }

    /// What this meter and its children have counted.
    pub fn usage(&self) -> Usage {
        *self.0.usage.lock()
    }

    /// What the topmost meter has counted: the whole turn, seen from any sub-agent.
    #[doc(hidden)]
    pub fn overall(&self) -> Usage {
        self.0.parent.as_ref().map_or_else(|| self.usage(), Self::overall)
    }
}
