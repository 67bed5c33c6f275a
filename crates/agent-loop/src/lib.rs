//! Runs an LLM agent: a model and tools in a loop, with abort, steering and hooks.
//!
//! ```
//! use agent_loop::providers::{Scripted, Step};
//! use agent_loop::{Agent, tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Place {
//!     city: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = Scripted::new([
//!     Step::call("weather", serde_json::json!({ "city": "Oslo" })),
//!     Step::say("Yes, take a coat."),
//! ]);
//! let weather = tool("weather", "Current weather in a city.", |place: Place, _cx| async move {
//!     Ok(format!("4°C and raining in {}", place.city))
//! });
//! let agent = Agent::builder(model).tool(weather).build()?;
//!
//! let outcome = agent.run("Do I need a coat in Oslo?")?.await.into_result()?;
//! assert_eq!(outcome.text(), "Yes, take a coat.");
//! # Ok(())
//! # }
//! ```
//!
//! A **round** is one model call plus its tools, and a **turn** is all the rounds that one
//! request takes. [`query()`] is the loop that runs a turn. [`Agent`] adds state and control to it,
//! and a [`Hook`] is the one way to extend it.
//!
//! This is layer 2. It re-exports all that an embedder needs from the layers below.

mod agent;
mod aside;
mod call_state;
mod caller;
mod channel;
mod error;
mod event;
mod hook;
mod hooks;
mod inbox;
mod options;
mod outcome;
mod query;
mod siblings;
mod start;
mod take_over;
mod turn;

pub use agent::{Agent, AgentBuilder, Busy, Run};
pub use agent_protocol::*;
pub use agent_providers as providers;
pub use agent_tools::{
    CallEnd, Effect, Effects, Extensions, MAX_OUTPUT_BYTES, Meter, PreparedCall, Timing, Tool,
    ToolContext, ToolError, ToolOutput, Toolset, ToolsetError, TypedTool, cap_text,
    parse_arguments, schema_of, tool,
};
pub use async_trait::async_trait;
pub use caller::Caller;
pub use channel::{EventSender, Events, event_channel};
pub use error::{HookError, RunError};
pub use event::Event;
pub use hook::{Hook, Recovery, Verdict};
pub use hooks::{AnswerError, AnswerFormat, Budget, NoPrice};
pub use inbox::{Idle, Inbox};
pub use options::RunOptions;
pub use outcome::{Incomplete, Outcome, StopReason};
pub use query::query;
pub use start::{Decision, Start};
pub use take_over::TakeOver;
pub use tokio_util::sync::CancellationToken;
pub use turn::Turn;
