//! What the transports notice about a server, for the layers above them to act on.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

/// One server's record, across all of its connections.
#[derive(Default)]
pub(crate) struct Health {
    changes: AtomicU64,
    starts: AtomicU64,
    outage: Mutex<Option<Outage>>,
}

/// A failure of an HTTP server that may pass by itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outage {
    /// It answered with status 429 or 5xx.
    Busy,
    Unreachable,
}

/// Why one connection was given up, once it has been.
pub(crate) type Fault = Arc<OnceLock<String>>;

impl Health {
    /// A count that rises whenever what the server offers may have changed.
    pub(crate) fn changes(&self) -> u64 {
        self.changes.load(Ordering::Relaxed)
    }

    pub(crate) fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    /// A count that rises with each new process or HTTP session.
    pub(crate) fn starts(&self) -> u64 {
        self.starts.load(Ordering::Relaxed)
    }

    pub(crate) fn note_start(&self) {
        self.starts.fetch_add(1, Ordering::Relaxed);
        self.note_change();
    }

    pub(crate) fn outage(&self) -> Option<Outage> {
        *self.outage.lock()
    }

    pub(crate) fn set_outage(&self, outage: Option<Outage>) {
        *self.outage.lock() = outage;
    }
}
