//! The front end: how a session looks to a person or a script, and how the process ends.
//!
//! A [`Terminal`] runs an [`App`] in one of three ways, all fed by the same events: one turn
//! ([`Terminal::run_once`]), a turn for each line of a stream ([`Terminal::repl_on`]), or a prompt
//! that stays live while the model works ([`Terminal::repl`], on a terminal).
//!
//! ```no_run
//! use agent_coder::{Coder, providers::Demo};
//! use agent_terminal::{Output, Terminal};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<std::process::ExitCode, Box<dyn std::error::Error>> {
//! let terminal = Terminal::new(Output::Text);
//! let coder = Coder::builder(".").provider(Demo::new()).person(terminal.clone()).start().await?;
//! Ok(terminal.repl(coder.into()).await.into())
//! # }
//! ```
//!
//! It starts no thread, and needs a tokio runtime with I/O and time enabled.
//!
//! `plain` is the printer and the line mode, `live` the prompt, `text` the safe lines and wording
//! that both share, and `os` the streams, signals and terminal modes. The prompt is one loop that
//! waits for a key, an event, a signal or a question, and redraws; it never queries the terminal.
//! A line-editor crate would not do: those own a blocking loop on a thread of their own, which
//! must poll for the model's text and be broken into for an approval.

mod app;
mod exit;
mod input;
mod live;
mod logging;
mod os;
mod output;
mod person;
mod plain;
mod question;
mod run;
mod terminal;
mod text;

pub use app::App;
pub use exit::Exit;
pub use input::{StdinError, read_stdin};
#[doc(hidden)]
pub use input::{read_prompt_file, read_stdin_line};
#[cfg(fuzzing)]
pub use live::render_markdown;
pub use os::stdin_has_data;
pub use output::{Output, ParseOutputError};
pub use terminal::Terminal;

/// The bell rings at the end of a turn that took at least this long.
const LONG_TURN: std::time::Duration = std::time::Duration::from_secs(10);

/// Awaits a future if there is one, and never ends otherwise: a branch of `select!` that is off.
async fn maybe<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
