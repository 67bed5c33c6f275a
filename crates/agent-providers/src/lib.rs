//! Layer 4: how a request travels to a model.
//!
//! - [`Scripted`] plays a model in tests, and [`Demo`] plays one for people with no key.

mod demo;
mod scripted;

pub use demo::Demo;
pub use scripted::{Scripted, Step};
