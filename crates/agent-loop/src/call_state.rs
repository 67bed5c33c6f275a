//! The values that hooks keep with a call, from one stage of it to a later one.

use std::any::Any;
use std::collections::HashMap;

use agent_protocol::CallId;
use parking_lot::Mutex;

type Values = Vec<Box<dyn Any + Send>>;

/// The values of each call that has begun and not yet ended, one of each type.
#[derive(Default)]
pub(crate) struct CallStates(Mutex<HashMap<CallId, Values>>);

impl CallStates {
    pub(crate) fn begin(&mut self, call: &CallId) {
        self.0.get_mut().insert(call.clone(), Values::new());
    }

    pub(crate) fn end(&mut self, call: &CallId) {
        self.0.get_mut().remove(call);
    }

    pub(crate) fn end_all(&mut self) {
        self.0.get_mut().clear();
    }

    pub(crate) fn set<T: Any + Send>(&self, call: &CallId, value: T) {
        // Dropped outside the lock, since a value's `Drop` may do anything.
        drop(self.take::<T>(call));
        if let Some(values) = self.0.lock().get_mut(call) {
            values.push(Box::new(value));
        }
    }

    pub(crate) fn take<T: Any>(&self, call: &CallId) -> Option<T> {
        let mut calls = self.0.lock();
        let values = calls.get_mut(call)?;
        let at = values.iter().position(|value| value.is::<T>())?;
        values.swap_remove(at).downcast().ok().map(|value| *value)
    }
}
