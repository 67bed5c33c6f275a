//! The built-in tools, called as the loop calls them, on real files.

#![allow(clippy::unwrap_used)]

mod changing;
mod decoding;
mod edit_properties;
mod folder;
mod reading;
mod searching;
