//! The hooks that come with the loop. They use nothing that an embedder's own hook could not.

mod answer;
mod backoff;
mod budget;
mod no_answer;
mod tool_use;
mod written_call;

pub use answer::{AnswerError, AnswerFormat};
pub(crate) use backoff::{Backoff, Retries};
pub use budget::{Budget, NoPrice};
pub(crate) use no_answer::NoAnswer;
