//! The coder, as a program that embeds it meets it.
#![allow(clippy::unwrap_used)]

mod additions;
mod lines;
mod models;
mod person;
mod place;
mod processes;
mod safeguards;
mod sessions;
mod spellings;
