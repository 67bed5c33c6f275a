//! The coder, as a program that embeds it meets it.
#![allow(clippy::unwrap_used)]

mod additions;
mod carried_over;
mod lines;
mod mcp;
mod models;
mod modes;
#[cfg(target_os = "linux")]
mod network;
mod person;
mod place;
mod processes;
mod rejections;
mod safeguards;
#[cfg(target_os = "linux")]
mod sandbox;
mod sessions;
mod spellings;
