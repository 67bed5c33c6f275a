//! Layer 3: how one call is carried out. This crate knows nothing of rounds or sessions.
//!
//! [`tool`] makes a [`Tool`] from a closure. A [`Toolset`] finds the tool for a call, and the
//! [`PreparedCall`] that it returns runs to a result whatever the tool does: fail, hang or panic.

mod cap;
mod cap_details;
mod context;
mod effects;
mod facts;
mod meter;
mod output;
mod prepared;
mod repair;
mod schema;
mod tool;
mod toolset;
mod typed;
mod vendor;

pub use cap::{MAX_OUTPUT_BYTES, cap_text};
pub use context::{Extensions, ToolContext};
pub use effects::{Effect, Effects};
pub use meter::Meter;
pub use output::{ToolError, ToolOutput};
pub use prepared::{CallEnd, PreparedCall, panic_message};
pub use schema::{parse_arguments, schema_of};
pub use tool::{Timing, Tool};
pub use toolset::{Toolset, ToolsetError};
pub use typed::{TypedTool, tool};
