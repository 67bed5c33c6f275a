//! The server, as an editor meets it.
#![allow(clippy::unwrap_used)]

mod buffers;
mod commands;
mod connection;
mod editor;
mod prompts;
mod questions;
mod sessions;
