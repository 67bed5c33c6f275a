//! Layer 3: the tools of a coding agent. This crate knows nothing of rounds, sessions or who may
//! do what: each tool declares its effects, and a layer above judges them.
//!
//! The tools of one conversation share a [`Workspace`]. [`decode_text`] and [`read_text`] read
//! text as people really save it, and are the one decoder of the whole project.

#[cfg(any(feature = "fetch", target_os = "linux"))]
mod address;
mod blocking;
mod buffers;
mod change;
mod echo;
#[cfg(feature = "fetch")]
mod fetch;
mod picture;
pub mod process;
mod read;
mod regular_file;
mod schema;
mod search;
mod seen;
mod shell;
mod spelling;
mod text;
mod workspace;

#[doc(hidden)]
pub use buffers::Buffers;
pub use buffers::Editor;
#[doc(hidden)]
pub use change::FileLock;
pub use change::{apply_patch, edit, write};
pub use echo::echo;
#[cfg(fuzzing)]
#[cfg(feature = "fetch")]
pub use fetch::html_to_markdown;
#[cfg(feature = "fetch")]
pub use fetch::{FetchCheck, fetch};
#[doc(hidden)]
pub use picture::read_picture;
pub use read::read;
pub use search::{glob, grep};
#[doc(hidden)]
pub use shell::{Connection, SandboxPaths, SandboxRules};
pub use shell::{SandboxUnavailable, Shell, bash, job};
pub use text::{FileText, decode_text, read_text};
pub use workspace::Workspace;
