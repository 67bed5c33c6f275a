//! How a hook tells its embedder of a failure or a warning.

use std::fmt;
use std::sync::Arc;

type Listen = dyn Fn(&str) + Send + Sync;

/// By default nobody listens.
#[derive(Clone, Default)]
pub(super) struct Listener(Option<Arc<Listen>>);

impl Listener {
    pub(super) fn new(listen: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listen)))
    }

    pub(super) fn tell(&self, text: &str) {
        if let Some(listen) = &self.0 {
            listen(text);
        }
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listener")
    }
}
