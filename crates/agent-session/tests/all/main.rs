//! Sessions, through their public API.

#![allow(clippy::unwrap_used)]

mod checkpoint;
mod engine;
