//! Settings as files, variables and flags give them.
#![allow(clippy::unwrap_used)]

mod claude;
mod files;
mod models;
mod place;
mod trust;
