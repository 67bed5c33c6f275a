//! The front end: how a session looks to a person or a script, and how the process ends.
//!
//! A [`Terminal`] runs an [`App`] in one of three ways, all fed by the same events: one turn
//! ([`Terminal::run_once`]), a turn for each line of a stream ([`Terminal::repl_on`]), or a prompt
//! that stays live while the model works ([`Terminal::repl`], on a terminal).
//!
//! ```no_run
//! use agent_loop::providers::Demo;
//! use agent_session::{Session, commands::Commands};
//! use agent_terminal::{App, Output, Terminal};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<std::process::ExitCode, Box<dyn std::error::Error>> {
//! let app = App::new(Session::builder(Demo::new()).build()?, Commands::new());
//! Ok(Terminal::new(Output::Text).repl(app).await.into())
//! # }
//! ```
//!
//! It starts no thread, and needs a tokio runtime with I/O and time enabled.

mod app;
mod attach;
mod exit;
mod input;
mod live;
mod os;
mod output;
mod plain;
mod question;
mod terminal;
mod text;
mod user_command;

pub use app::App;
pub use exit::Exit;
pub use input::{StdinError, read_stdin};
#[cfg(fuzzing)]
pub use live::render_markdown;
pub use os::stdin_has_data;
pub use output::{Output, ParseOutputError};
pub use terminal::Terminal;

/// The bell rings at the end of a turn that took at least this long.
const LONG_TURN: std::time::Duration = std::time::Duration::from_secs(10);

/// Locks state that no panic can leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Awaits a future if there is one, and never ends otherwise: a branch of `select!` that is off.
async fn maybe<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
