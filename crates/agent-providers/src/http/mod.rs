//! Real providers, over HTTP.
//!
//! `builder` joins a `preset` with what the `catalogue` knows of the model.
//!
//! The way out: `adapt` fits the history to the provider, a dialect's `request` module writes it
//! as JSON, `body` keeps those bytes for the next round, and `transport` sends them.
//!
//! The way back: `reader` takes bytes from `transport`, `sse` cuts them into events, and the
//! dialect's `reply` module assembles those. Whatever goes wrong, `fault` puts it into words.
//!
//! `exchange` joins the two. Where the dialect is in doubt, `gateway` tries one and then the other.

mod abilities;
mod adapt;
mod anthropic;
mod body;
mod builder;
mod catalogue;
mod chat;
mod classify;
mod cloud;
mod credentials;
mod dialect;
mod endpoint;
mod exchange;
mod fault;
mod field;
mod finish;
mod gateway;
mod local;
mod options;
mod preset;
mod reader;
mod redactor;
mod responses;
mod schema;
mod setup_error;
mod sse;
mod strict;
mod tools;
mod transport;
mod vendor_block;
mod vendors;
mod wait;
mod workaround;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use agent_protocol::{Model, Provider, ReplyStream, Request};
use parking_lot::Mutex;

use abilities::Abilities;
pub use builder::HttpProviderBuilder;
pub use catalogue::KnownModel;
pub use cloud::Cloud;
use dialect::Dialect;
use endpoint::Endpoint;
use gateway::Gateway;
pub use options::{Api, Thinking};
pub use preset::{CallIds, Preset, Quirks, ReasoningReplay};
pub use setup_error::SetupError;

/// A real model behind an HTTP API. Clones are cheap, and one serves many conversations.
///
/// ```
/// use agent_providers::{HttpProvider, Preset, Thinking};
///
/// let provider = HttpProvider::builder(Preset::named("deepseek")?)
///     .key("sk-example")
///     .thinking(Thinking::High)
///     .build()?;
/// # Ok::<(), agent_providers::SetupError>(())
/// ```
#[derive(Clone)]
pub struct HttpProvider {
    settings: Arc<Settings>,
    /// Present if the server may want another dialect than that of `settings`.
    gateway: Option<Arc<Gateway>>,
}

/// All that is fixed when a provider is built.
struct Settings {
    model: Model,
    api: Api,
    quirks: Quirks,
    abilities: Abilities,
    /// One that the model takes, as far as is known.
    thinking: Option<Thinking>,
    /// Why that is not the level that was asked for. The first request takes it.
    notice: Mutex<Option<String>>,
    temperature: Option<f64>,
    max_output_tokens: Option<u64>,
    endpoint: Endpoint,
}

impl Settings {
    fn dialect(&self) -> &'static dyn Dialect {
        match self.api {
            Api::Chat => &chat::Chat,
            Api::Anthropic => &anthropic::Anthropic,
            Api::Responses => &responses::Responses,
        }
    }
}

impl HttpProvider {
    /// Starts from what `preset` says about a vendor.
    pub fn builder(preset: Preset) -> HttpProviderBuilder {
        HttpProviderBuilder::new(preset)
    }

    /// The dialect that it speaks.
    pub fn api(&self) -> Api {
        self.current().api
    }

    /// The thinking level that it asks for, which is the nearest to the builder's that the model has.
    pub fn thinking(&self) -> Option<Thinking> {
        self.settings.thinking
    }

    /// The thinking levels of its model: all of them, if the model is not known.
    pub fn thinking_levels(&self) -> &[Thinking] {
        self.settings.abilities.thinking_levels.as_deref().unwrap_or(Thinking::ALL)
    }

    /// Where requests go, without the password or query, which may be secret.
    pub fn url(&self) -> String {
        self.current().endpoint.public_url()
    }

    /// The variable that the key came from, if it came from one.
    pub fn key_variable(&self) -> Option<&str> {
        self.settings.endpoint.key_variable.as_deref()
    }

    fn current(&self) -> &Settings {
        self.gateway.as_deref().map_or(&self.settings, Gateway::current)
    }
}

impl Provider for HttpProvider {
    fn model(&self) -> &Model {
        &self.settings.model
    }

    fn stream(&self, request: Request) -> ReplyStream {
        match &self.gateway {
            Some(gateway) => gateway.clone().stream(request),
            None => exchange::stream(self.settings.clone(), request),
        }
    }
}

impl fmt::Debug for HttpProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpProvider")
            .field("model", &self.settings.model)
            .field("api", &self.api())
            .field("url", &self.url())
            .finish_non_exhaustive()
    }
}

/// The first built-in preset whose variables are set in this process's environment.
///
/// Nothing else in this crate reads the environment, but for the HTTP client's proxy and
/// certificate variables.
pub fn from_env() -> Result<HttpProvider, SetupError> {
    let lookup = |name: &str| std::env::var(name).ok();
    let preset = Preset::select(&vendors::BUILTIN, lookup)?.clone();
    HttpProvider::builder(preset).variables(lookup).build()
}

/// Every variable that a built-in preset reads a key from, so that child processes can be started
/// without them.
pub fn key_variables() -> Vec<String> {
    let names: BTreeSet<_> = vendors::BUILTIN.iter().flat_map(|it| &it.key_variables).collect();
    names.into_iter().cloned().collect()
}
