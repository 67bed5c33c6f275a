//! Settings as files, variables and flags give them.
#![allow(clippy::unwrap_used)]

mod files;
mod models;
mod place;
mod trust;
