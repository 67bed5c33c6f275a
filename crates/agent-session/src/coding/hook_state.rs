//! A value that one hook keeps with a call, where a run may have several hooks of the same type.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use agent_loop::{CallId, Turn};

/// One hook's key to a `T` that is kept with a call.
///
/// A call holds one value of each type. Without a key, two sets of command hooks in one run would
/// share that value, and one could take the other's verdict for its own.
pub(super) struct HookState<T> {
    key: u64,
    value: PhantomData<fn() -> T>,
}

struct ByKey<T>(HashMap<u64, T>);

impl<T> Clone for HookState<T> {
    fn clone(&self) -> Self {
        Self { key: self.key, value: PhantomData }
    }
}

impl<T> Default for HookState<T> {
    fn default() -> Self {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        Self { key: NEXT_KEY.fetch_add(1, Ordering::Relaxed), value: PhantomData }
    }
}

impl<T: Send + 'static> HookState<T> {
    pub(super) fn set(&self, turn: &Turn, call: &CallId, value: T) {
        let mut values = turn.take_for_call(call).unwrap_or_else(|| ByKey(HashMap::new()));
        values.0.insert(self.key, value);
        turn.set_for_call(call, values);
    }

    pub(super) fn take(&self, turn: &Turn, call: &CallId) -> Option<T> {
        let mut values: ByKey<T> = turn.take_for_call(call)?;
        let own = values.0.remove(&self.key);
        turn.set_for_call(call, values);
        own
    }
}
