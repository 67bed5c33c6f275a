//! From a preset and the user's choices to a provider, or to an error that says what is missing.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{Address, Model, Prices};
use futures_util::FutureExt;

use super::abilities::Abilities;
use super::endpoint::{self, Endpoint};
use super::gateway::Gateway;
use super::preset::value_of;
use super::{
    Api, HttpProvider, KnownModel, Preset, Settings, SetupError, Thinking, local, vendors,
};

/// Sets up an [`HttpProvider`]. A later call replaces an earlier one, and an option that is never
/// set is never sent. What is set here wins over what the [catalogue](KnownModel) says.
#[derive(Clone)]
#[must_use]
pub struct HttpProviderBuilder {
    preset: Preset,
    connection: endpoint::Options,
    api: Option<Api>,
    model: Option<String>,
    context_window: Option<u64>,
    takes_images: Option<bool>,
    takes_documents: Option<bool>,
    prices: Option<Prices>,
    thinking_levels: Option<Vec<Thinking>>,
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
            takes_images: None,
            takes_documents: None,
            prices: None,
            thinking_levels: None,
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
        if let Some(cloud) = self.preset.cloud.filter(|_| self.preset.base_url.is_empty()) {
            let url = cloud.base_url(self.preset.api, |name| value_of(name, &lookup));
            self.preset.base_url = url.unwrap_or_default();
        }
        self
    }

    /// The vendor's name for the model.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.model = Some(name.into());
        self
    }

    /// Another address. The preset's quirks still apply, but `openai` anywhere but at OpenAI
    /// means a compatible server: Chat Completions, or Responses for a model that needs it, if the
    /// server has that.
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

    /// Where to get a key that may expire. `fetch` is called before the first request if there is
    /// no [`key`](Self::key), and again when a key is refused, after which that request is sent
    /// once more. Requests that are refused together share one call.
    pub fn key_source<F>(mut self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.connection.key_source = Some(Arc::new(move || fetch().boxed()));
        self
    }

    /// The shell command of the preset's cloud that prints a token, for a [source](Self::key_source)
    /// to run. There is none if the address is not that cloud's own.
    #[doc(hidden)]
    pub fn token_command(&self) -> Option<&'static str> {
        self.preset.cloud?.token_command(&self.connection.base(&self.preset).ok()?)
    }

    /// A header for every request. It replaces any other of that name, the key's included.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.connection.headers.push((name.into(), value.into()));
        self
    }

    /// How hard the model thinks. A level that it lacks becomes the nearest, with a warning.
    pub fn thinking(mut self, level: Thinking) -> Self {
        self.thinking = Some(level);
        self
    }

    /// The thinking levels that the model takes.
    pub fn thinking_levels(mut self, levels: impl IntoIterator<Item = Thinking>) -> Self {
        self.thinking_levels = Some(levels.into_iter().collect());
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

    /// Whether the model can see pictures.
    pub fn takes_images(mut self, takes_images: bool) -> Self {
        self.takes_images = Some(takes_images);
        self
    }

    /// Whether the model can be given PDFs.
    pub fn takes_documents(mut self, takes_documents: bool) -> Self {
        self.takes_documents = Some(takes_documents);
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
        let is_named = self.model.is_some();
        self.model = (self.model.or(self.preset.default_model.clone()))
            .filter(|name| !name.trim().is_empty());
        let known = self.model.as_ref().and_then(|name| KnownModel::find(&self.preset, name));
        let (known, usual) = (known.as_ref(), self.usual_api()?);
        let is_in_doubt = self.api.is_none()
            && usual == Api::Chat
            && known.is_some_and(|it| self.needs_responses(it));
        if !is_in_doubt {
            let api = self.api.unwrap_or(usual);
            return Ok(HttpProvider { settings: self.settings(api, known)?.into(), gateway: None });
        }
        // An address with no model is often a local server, which ignores the model's name.
        let order =
            if is_named { [Api::Responses, Api::Chat] } else { [Api::Chat, Api::Responses] };
        let first = Arc::new(self.clone().settings(order[0], known)?);
        let second = Settings { notice: None.into(), ..self.settings(order[1], known)? };
        let gateway = Gateway::new(first.clone(), second.into());
        Ok(HttpProvider { settings: first, gateway: Some(gateway.into()) })
    }

    fn settings(mut self, api: Api, known: Option<&KnownModel>) -> Result<Settings, SetupError> {
        let endpoint = self.resolve_endpoint(api)?;
        let model = self.describe_model(known, &endpoint)?;

        let mut abilities = Abilities::new(known, model.context_window, &self.preset.quirks);
        abilities.thinking_levels = self.thinking_levels.or(abilities.thinking_levels);
        let thinking = self.thinking.and_then(|asked| abilities.nearest_level(asked));
        let notice = self.thinking.filter(|&asked| thinking != Some(asked)).map(|asked| {
            let instead =
                thinking.map_or("none is sent".into(), |level| format!("using `{level}`"));
            format!("{} has no thinking level `{asked}`; {instead}", model.id.name)
        });
        Ok(Settings {
            model,
            api: self.preset.api,
            quirks: self.preset.quirks,
            abilities,
            thinking,
            notice: notice.into(),
            temperature: self.temperature,
            max_output_tokens: self.max_output_tokens,
            endpoint,
        })
    }

    /// Each fact comes from this builder, else from the catalogue, else from the preset.
    fn describe_model(
        &self,
        known: Option<&KnownModel>,
        endpoint: &Endpoint,
    ) -> Result<Model, SetupError> {
        let preset = &self.preset;
        let missing = || SetupError::MissingModel { provider: preset.name.clone() };
        let mut model = Model::new(&preset.name, self.model.as_ref().ok_or_else(missing)?);
        // What a program says in a preset of its own is no guess.
        let is_own = preset.catalogue.is_none();
        model.context_window = (self.context_window)
            .or(preset.context_window.filter(|_| is_own))
            .or(known.map(|it| it.context_window))
            .or(preset.context_window);
        model.window_is_stated = self.context_window.is_some();
        model.takes_images = (self.takes_images)
            .or((is_own && preset.text_only).then_some(false))
            .or(known.map(|it| it.takes_images))
            .unwrap_or(!preset.text_only);
        let is_likely = preset.quirks.documents
            && known.map_or(preset.api != Api::Chat, |it| it.takes_documents);
        model.takes_documents = self.takes_documents.unwrap_or(is_likely);
        model.has_web_search = preset.quirks.web_search_tool.is_some();
        model.prices = self.prices.or(known.and_then(|it| it.prices));
        model.reports_cost = preset.quirks.reports_cost;
        if self.connection.base_url.is_some() || !vendors::has_builtin_address(preset) {
            let mut address = Address::new(endpoint.public_base());
            address.api = self.api.map(|api| api.to_string());
            model.address = Some(address);
        }
        Ok(model)
    }

    /// Like [`Self::build`], but first asks a local preset's server for the model and the context
    /// window, if either is unknown. A server that does not answer is an error only if that leaves
    /// no model.
    pub async fn discover(mut self) -> Result<HttpProvider, SetupError> {
        if !self.preset.local {
            return self.build();
        }
        self.model = self.model.or(self.preset.default_model.clone());
        // The address decides whether the preset's window holds.
        let endpoint = self.resolve_endpoint(self.api.unwrap_or(self.usual_api()?))?;
        let window = self.context_window.or(self.preset.context_window);
        if self.model.is_none() || window.is_none() {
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

    /// Whether this is OpenAI's preset at someone else's address.
    fn is_compatible_server(&self) -> Result<bool, SetupError> {
        let base = self.connection.base(&self.preset)?;
        Ok(vendors::is_openai_preset(&self.preset)
            && !base.host_str().is_some_and(vendors::is_openai_host))
    }

    fn usual_api(&self) -> Result<Api, SetupError> {
        Ok(if self.is_compatible_server()? { Api::Chat } else { self.preset.api })
    }

    /// Fits the preset to the dialect and the address.
    fn resolve_endpoint(&mut self, api: Api) -> Result<Endpoint, SetupError> {
        let base = self.connection.base(&self.preset)?;
        let is_compatible_server = self.is_compatible_server()?;
        let preset = &mut self.preset;
        // A vendor's search tool has its form in that vendor's own dialect.
        preset.quirks.web_search_tool.take_if(|_| api != preset.api);
        preset.api = api;
        if is_compatible_server {
            preset.context_window = None;
            // Strict Chat hosts reject fields that they do not know.
            preset.quirks.cache_key &= api != Api::Chat;
        }
        Endpoint::new(base, preset, self.model.as_deref().unwrap_or_default(), &self.connection)
    }

    /// Whether `known` would take no tools in Chat Completions. A router with a catalogue of its
    /// own translates between the dialects.
    fn needs_responses(&self, known: &KnownModel) -> bool {
        let Preset { catalogue, quirks, .. } = &self.preset;
        let thinks = self.thinking.is_some_and(|level| level != Thinking::Off);
        let is_listed = |prefix| known.name.starts_with(prefix);
        catalogue.as_ref().is_none_or(|vendor| vendor == known.vendor)
            && (known.needs_responses
                || thinks && quirks.tools_need_thinking_off.iter().any(is_listed))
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
