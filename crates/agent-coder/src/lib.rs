//! The coding agent of a folder: the one place where tools, context, skills, hooks, MCP servers,
//! permissions, the sandbox, sub-agents, saved sessions, undo and slash commands are joined.
//!
//! ```
//! use agent_coder::{Coder, providers::Demo};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # std::fs::write(folder.path().join("notes.txt"), "Buy milk.")?;
//! let coder = Coder::builder(&folder).provider(Demo::new()).start().await?;
//! let outcome = coder.run_turn("read notes.txt")?.await;
//! assert!(outcome.text().contains("Buy milk."));
//! coder.close().await?;
//! # Ok(())
//! # }
//! ```
//!
//! A [`Coder`] is safe with nothing but a folder and a provider; [`CoderBuilder`] lists its
//! safeguards. A front end shows its [`Event`]s, hands what is typed to [`Coder::interpret`], and
//! answers its questions as a [`Person`]. It decides nothing else.
//!
//! This crate re-exports all that an embedder needs from the layers below.

mod assemble;
mod attach;
mod builder;
mod coder;
mod dropped;
mod edit_tool;
mod ending;
mod error;
mod filtered;
mod guards;
mod hunk;
mod line;
mod local_fetch;
mod login;
mod mcp_check;
mod mcp_host;
mod model;
mod modes;
mod notices;
mod notifying;
mod person;
mod processes;
mod redact_keys;
mod sandbox;
mod schema;
mod sessions;
mod settings;
mod single_turn;
mod status;
mod strict;
mod sub_agent_model;
mod tools;
mod unsaved;
mod user_command;
mod vendor_notices;
mod warnings;

pub use agent_builtins::Editor;
pub use agent_config::{Config, ConfigError, Environment, ModelOption, Settings};
pub use agent_loop::*;
pub use agent_session::approval::{Approval, ApprovalRequest, Mode, Rule, Subject, Unapproved};
pub use agent_session::commands::{Action, Command, CommandError, Commands, Picked};
pub use agent_session::store::SessionId;
pub use agent_session::{ChangedFile, EndedCommand, Receipt};
#[doc(hidden)]
pub use attach::may_mention_after;
pub use attach::{Attached, Prompt};
pub use builder::CoderBuilder;
pub use coder::Coder;
pub use ending::Ending;
pub use error::CoderError;
#[doc(hidden)]
pub use error::error_as_json;
#[doc(hidden)]
pub use hunk::Hunk;
pub use line::{Line, Origin, SlashCommand, TextKind};
#[doc(hidden)]
pub use login::{login, logout, offer_login, save_key};
pub use person::Person;
#[doc(hidden)]
pub use schema::load_answer_format;
pub use sessions::{SavedSessions, WhichSession};
pub use settings::load_config;
#[doc(hidden)]
pub use status::doctor;
pub use user_command::UserCommand;
#[doc(hidden)]
pub use user_command::last_result_command;
pub use warnings::{Warning, WarningKind};
