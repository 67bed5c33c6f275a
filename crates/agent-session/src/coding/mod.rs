//! All that needs a workspace: its files, its shell or its permissions.
//!
//! This builds on the session engine, which is the rest of the crate and names nothing in here.
//! Each public item has one path, at the root of the crate.

pub mod approval;
pub mod checkpoint;
pub mod command_hooks;
#[doc(hidden)]
pub mod definitions;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod skills;

mod account;
mod context;
mod front_matter;
mod hook_state;
mod jobs;
mod listener;
mod markdown_files;
mod plugins;

#[doc(hidden)]
pub use account::Receipts;
pub use account::{ChangedFile, EndedCommand, Receipt};
pub use context::Context;
pub use jobs::JobNotices;
