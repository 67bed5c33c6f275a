//! The hooks that come with the loop. They use nothing that an embedder's own hook could not.

mod answer;
mod backoff;
mod budget;

pub use answer::{AnswerError, AnswerFormat};
pub(crate) use backoff::Backoff;
pub use budget::{Budget, NoPrice};
