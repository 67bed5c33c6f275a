//! From a preset and the user's choices to a provider, or to an error that says what is missing.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{Model, Prices};

use super::endpoint::{self, Endpoint};
use super::preset::value_of;
use super::{Api, HttpProvider, Preset, Settings, SetupError, Thinking, local, vendors};

/// Sets up an [`HttpProvider`]. A later call replaces an earlier one, and an option that is never
/// set is never sent.
#[derive(Clone)]
#[must_use]
pub struct HttpProviderBuilder {
    preset: Preset,
    connection: endpoint::Options,
    api: Option<Api>,
    model: Option<String>,
    context_window: Option<u64>,
    prices: Option<Prices>,
    thinking: Option<Thinking>,
    temperature: Option<f64>,
    max_output_tokens: Option<u64>,
}

impl HttpProviderBuilder {
    pub(super) fn new(preset: Preset) -> Self {
        Self {
            preset,
            connection: endpoint::Options::default(),
            api: None,
            model: None,
            context_window: None,
            prices: None,
            thinking: None,
            temperature: None,
            max_output_tokens: None,
        }
    }

    /// Takes the key, base URL and model from those of the preset's variables that `lookup` finds.
    pub fn variables(mut self, lookup: impl Fn(&str) -> Option<String>) -> Self {
        let read = |name: &String| value_of(name, &lookup);
        let mut key_variables = self.preset.key_variables.iter();
        if let Some((name, key)) = key_variables.find_map(|name| Some((name, read(name)?))) {
            self.connection.key = Some(key);
            self.connection.key_variable = Some(name.clone());
        }
        if let Some(url) = self.preset.base_url_variable.as_ref().and_then(read) {
            self.connection.base_url = Some(url);
        }
        if let Some(model) = self.preset.model_variable.as_ref().and_then(read) {
            self.model = Some(model);
        }
        self
    }

    /// The vendor's name for the model.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.model = Some(name.into());
        self
    }

    /// Another address. The preset's quirks still apply, but `openai` anywhere but at OpenAI
    /// means a compatible server: Chat Completions, with no known context window.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.connection.base_url = Some(url.into());
        self
    }

    /// Another dialect than the preset's.
    pub fn api(mut self, api: Api) -> Self {
        self.api = Some(api);
        self
    }

    /// The API key. A server on this machine needs none.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        let key = key.into().trim().to_owned();
        self.connection.key = Some(key).filter(|key| !key.is_empty());
        self.connection.key_variable = None;
        self
    }

    /// A header for every request. It replaces any other of that name, the key's included.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.connection.headers.push((name.into(), value.into()));
        self
    }

    /// How hard the model thinks.
    pub fn thinking(mut self, level: Thinking) -> Self {
        self.thinking = Some(level);
        self
    }

    /// The sampling temperature. Some models reject any.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// The most tokens that one reply may have, reasoning included.
    pub fn max_output_tokens(mut self, tokens: u64) -> Self {
        self.max_output_tokens = Some(tokens);
        self
    }

    /// How many tokens the model holds. This informs the layers above and is not sent.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.context_window = Some(tokens);
        self
    }

    /// Whether the model can see pictures, where it differs from the preset's others.
    pub fn takes_images(mut self, takes_images: bool) -> Self {
        self.preset.text_only = !takes_images;
        self
    }

    /// What the model's tokens cost.
    pub fn prices(mut self, prices: Prices) -> Self {
        self.prices = Some(prices);
        self
    }

    /// How long a connection may take to open. The default is 15 seconds.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connection.connect_timeout = Some(timeout);
        self
    }

    /// How long the server may stay silent. The default is 5 minutes, or 30 for a local server,
    /// which says nothing while it reads a long prompt.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.connection.idle_timeout = Some(timeout);
        self
    }

    /// An escape hatch: sends through this client in place of the shared one. Its own proxies,
    /// certificates, redirect policy and connect time-out then apply.
    ///
    /// A pooled connection belongs to the runtime that opened it, so a program with several tokio
    /// runtimes should give each a client.
    pub fn client(mut self, client: reqwest::Client) -> Self {
        self.connection.client = Some(client);
        self
    }

    /// The provider. This does no I/O.
    pub fn build(mut self) -> Result<HttpProvider, SetupError> {
        self.check_numbers()?;
        let endpoint = self.resolve_endpoint()?;
        let Self { preset, thinking, temperature, max_output_tokens, .. } = self;
        let name = (self.model.or(preset.default_model))
            .filter(|name| !name.trim().is_empty())
            .ok_or_else(|| SetupError::MissingModel { provider: preset.name.clone() })?;
        let mut model = Model::new(preset.name, name);
        model.context_window = self.context_window.or(preset.context_window);
        model.window_is_stated = self.context_window.is_some();
        model.takes_images = !preset.text_only;
        model.prices = self.prices;
        model.reports_cost = preset.quirks.reports_cost;
        let (api, quirks) = (preset.api, preset.quirks);
        let settings =
            Settings { model, api, quirks, thinking, temperature, max_output_tokens, endpoint };
        Ok(HttpProvider(Arc::new(settings)))
    }

    /// Like [`Self::build`], but first asks a local preset's server for the model and the context
    /// window, if either is unknown. A server that does not answer is an error only if that leaves
    /// no model.
    pub async fn discover(mut self) -> Result<HttpProvider, SetupError> {
        self.model = self.model.or(self.preset.default_model.clone());
        // The address decides whether the preset's window holds.
        let endpoint = self.resolve_endpoint()?;
        let window = self.context_window.or(self.preset.context_window);
        if self.preset.local && (self.model.is_none() || window.is_none()) {
            match local::discover(&endpoint, &self.preset.quirks, self.model.as_deref()).await {
                Ok(found) => {
                    self.model = self.model.or(found.model);
                    self.preset.context_window = window.or(found.context_window);
                }
                Err(error) if self.model.is_none() => return Err(SetupError::Discovery(error)),
                Err(_) => {}
            }
        }
        self.build()
    }

    /// Settles the dialect, which the address may change, and then the address.
    fn resolve_endpoint(&mut self) -> Result<Endpoint, SetupError> {
        let base = self.connection.base(&self.preset)?;
        let is_compatible_server = vendors::is_openai_preset(&self.preset)
            && !base.host_str().is_some_and(vendors::is_openai_host);
        let preset = &mut self.preset;
        preset.api = self.api.unwrap_or(if is_compatible_server { Api::Chat } else { preset.api });
        if is_compatible_server {
            preset.context_window = None;
            // Strict Chat hosts reject fields that they do not know.
            preset.quirks.cache_key &= preset.api != Api::Chat;
        }
        Endpoint::new(base, preset, &self.connection)
    }

    fn check_numbers(&self) -> Result<(), SetupError> {
        if self.temperature.is_some_and(|t| !t.is_finite() || t < 0.0) {
            return Err(SetupError::invalid("the temperature", "give a number from 0 up"));
        }
        let zeros = [
            ("the output cap", self.max_output_tokens == Some(0)),
            ("the context window", self.context_window == Some(0)),
            ("the idle time-out", self.connection.idle_timeout == Some(Duration::ZERO)),
            ("the connect time-out", self.connection.connect_timeout == Some(Duration::ZERO)),
        ];
        match zeros.into_iter().find(|(_, is_zero)| *is_zero) {
            Some((setting, _)) => Err(SetupError::invalid(setting, "it must be more than 0")),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for HttpProviderBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpProviderBuilder")
            .field("preset", &self.preset)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
