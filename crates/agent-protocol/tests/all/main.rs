//! Tests of the protocol, through its public API.
#![allow(clippy::unwrap_used)]

mod history;
mod values;
