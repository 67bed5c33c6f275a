//! Sessions, through their public API.

#![allow(clippy::unwrap_used)]

mod approval;
mod checkpoint;
mod engine;
mod extensions;
mod store;
