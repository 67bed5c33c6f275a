//! Tests of rulings. No command in them is ever run.
#![allow(clippy::unwrap_used)]

mod bounds;
mod commands;
mod corpus;
mod files;
mod fixture;
mod guarded;
mod modes;
mod properties;
mod rules;
mod spellings;
