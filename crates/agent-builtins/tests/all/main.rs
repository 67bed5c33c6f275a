//! The built-in tools, called as the loop calls them, on real files.

#![allow(clippy::unwrap_used)]

mod changing;
mod commands;
mod decoding;
mod details;
mod edit_properties;
#[cfg(feature = "fetch")]
mod fetching;
mod folder;
mod jobs;
mod near_misses;
mod noise;
mod patching;
mod pipelines;
mod processes;
mod reading;
mod sandbox;
mod scratch_shell;
mod searching;
mod terminal;
