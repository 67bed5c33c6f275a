//! The hooks that come with the loop. They use nothing that an embedder's own hook could not.

mod answer;
mod backoff;
mod budget;
mod tool_use;

pub use answer::{AnswerError, AnswerFormat};
pub(crate) use backoff::Backoff;
pub use budget::{Budget, NoPrice};
