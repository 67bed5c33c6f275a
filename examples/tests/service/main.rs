//! Drives the service example over loopback HTTP.
#![allow(clippy::unwrap_used)]

mod client;
mod one_machine;
mod two_machines;

/// An audit that outlasts any test.
const ENDLESS: &str = "audit 1000000000";

fn holds(value: &serde_json::Value, text: &str) -> bool {
    value.to_string().contains(text)
}
