//! Layer 4: how a request travels to a model.
//!
//! - `HttpProvider` speaks to real models in three dialects: Chat Completions, Anthropic Messages
//!   and OpenAI Responses. A `Preset` holds what it must know about a vendor, and `from_env` picks
//!   one. A `KnownModel` holds what is known about a model. These need the default feature `http`.
//! - [`Scripted`] plays a model in tests, and [`Demo`] plays one for people with no key.
//! - [`Fallback`], [`ConcurrencyLimit`] and [`Recorder`] wrap any provider.
//!
//! No provider here waits and retries. Each says in its error whether another try may help, and
//! leaves that to the loop.

mod demo;
mod fallback;
mod hash;
#[cfg(feature = "http")]
mod http;
mod limit;
mod recording;
mod scripted;

pub use demo::Demo;
pub use fallback::Fallback;
#[cfg(feature = "http")]
pub use http::{
    Api, CallIds, Cloud, HttpProvider, HttpProviderBuilder, KnownModel, Preset, Quirks,
    ReasoningReplay, SetupError, Thinking, from_env, key_variables,
};
pub use limit::ConcurrencyLimit;
pub use recording::{Recorder, Recording};
pub use scripted::{Scripted, Step};
