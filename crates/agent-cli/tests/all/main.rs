//! The real binary, against a scripted model on loopback.
#![allow(clippy::unwrap_used)]

mod account;
mod answers;
mod chores;
mod guards;
mod listing;
mod modes;
mod providers;
mod recipes;
mod reference;
mod repair;
mod scripts;
mod sessions;
mod settings;
mod stage;
mod warnings;
