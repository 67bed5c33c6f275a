//! Layer 1: who starts a turn, and how history grows.
//!
//! A [`Session`] is many turns on one history. It adds to the loop only through hooks: one saves
//! each entry to a [`Store`](store::Store), and one compacts the history when the window fills.
//! [`commands`] handles the lines that are never sent, and [`sub_agent`] hands a job to a child.
//!
//! That is the engine, and all that a service needs. The default feature `coding` adds what needs
//! a workspace: `Context`, `JobNotices`, `approval`, `checkpoint`, `command_hooks` and `skills`.
//! The feature `mcp` adds the module of that name, and implies `coding`.
//!
//! ```
//! use agent_loop::providers::Demo;
//! use agent_session::Session;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let session = Session::builder(Demo::new()).build()?;
//! session.run_turn("Hello.")?.await.into_result()?;
//! assert_eq!(session.messages().len(), 2);
//! # Ok(())
//! # }
//! ```

pub mod commands;
pub mod store;
pub mod sub_agent;

mod builder;
#[cfg(feature = "coding")]
mod coding;
mod compaction;
mod default_commands;
mod error;
mod journal;
mod notes;
mod observer;
mod plugin;
mod recorder;
mod session;
mod tree;

pub use builder::SessionBuilder;
#[cfg(feature = "mcp")]
pub use coding::mcp;
#[cfg(feature = "coding")]
pub use coding::{ChangedFile, EndedCommand, Receipt};
#[cfg(feature = "coding")]
pub use coding::{Context, JobNotices, approval, checkpoint, command_hooks, skills};
#[cfg(feature = "coding")]
#[doc(hidden)]
pub use coding::{Receipts, definitions};
#[doc(hidden)]
pub use compaction::ImageLimit;
pub use compaction::{WindowUse, recall};
pub use error::SessionError;
#[doc(hidden)]
pub use notes::Notes;
pub use session::Session;
pub use tree::TurnInfo;

/// The [`excerpt`] of what the user typed, without any attachment.
fn prompt_excerpt(prompt: &agent_loop::Input) -> String {
    excerpt(prompt.content().iter().find_map(agent_loop::Content::as_text).unwrap_or_default())
}

/// The start of `text` on one line, for titles and lists.
fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 72;
    let mut chars =
        text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(MAX_CHARS).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}
