//! A turn's account of itself, made by the program and not by the model: what it changed, what ran
//! afterwards, and how it ended.

mod finish;
mod hook;
mod notes;
mod receipt;

#[doc(hidden)]
pub use hook::Receipts;
pub use receipt::{ChangedFile, EndedCommand, Receipt};
