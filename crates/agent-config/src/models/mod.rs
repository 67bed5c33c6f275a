//! Which model to ask, and with which settings.
//!
//! A source's `model`, `base_url`, `api`, `headers` and `context_window` describe one provider:
//! the one that it names, or that a weaker source names. They do not follow the user to another,
//! where they would ask for a model that is not there or send a key to the wrong host.

mod address;
mod keys;

use std::sync::Arc;

use agent_loop::providers::{Api, HttpProvider, HttpProviderBuilder, Preset, Thinking};
use agent_loop::{Address, ModelId, Provider};

pub(crate) use address::mark_address;

use crate::error::nearest;
use crate::headers::expand_header;
use crate::rows::{ModelRow, ProviderRow, set};
use crate::{Config, ConfigError, Settings};

/// Makes providers from a [`Config`]: the first of a run, and any that the user switches to.
#[derive(Clone, Debug)]
pub struct Models {
    pub(crate) config: Arc<Config>,
    /// The provider that the run starts on. Flags are about this one.
    first: Result<Preset, ConfigError>,
    /// The model that a resumed session had there.
    saved_model: Option<String>,
    /// The address that it had, if that is to be used again.
    saved_address: Option<Address>,
    /// A level that was chosen during the session, which wins over all settings.
    pub(crate) thinking: Option<Thinking>,
    warning: Option<String>,
}

impl Models {
    /// Chooses the provider: the one that a flag names, else that of the `saved` model of a
    /// resumed session, else the one that a file names, else the first whose variables are set, else the
    /// one whose key was saved last.
    pub fn new(config: Arc<Config>, saved: Option<&ModelId>) -> Self {
        let first = default_preset(&config);
        let mut models = Self {
            config,
            first,
            saved_model: None,
            saved_address: None,
            thinking: None,
            warning: None,
        };
        if let Some(saved) = saved {
            models.resume(saved);
        }
        models
    }

    /// Whether nothing names a provider, no preset's variables are set, and no key is saved.
    pub fn none_is_set_up(config: &Config) -> bool {
        matches!(default_preset(config), Err(ConfigError::NoProvider { .. }))
    }

    fn resume(&mut self, saved: &ModelId) {
        let flagged = self.config.flags.provider.as_ref();
        if flagged.is_some_and(|name| !name.eq_ignore_ascii_case(&saved.provider)) {
            return;
        }
        let is_default = self.first.as_ref().is_ok_and(|first| first.name == saved.provider);
        match find_preset(&self.config, &saved.provider) {
            Ok(preset) if is_default || self.first.is_err() || self.has_key(preset) => {
                (self.first, self.saved_model) = (Ok(preset.clone()), Some(saved.name.clone()));
            }
            _ => {
                let warning = format!("this session used {saved}, which is not set up here");
                self.warning = Some(warning);
            }
        }
    }

    /// A warning, if a resumed session cannot go on with its own model, or goes on at its own
    /// address.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// The provider to start with.
    pub async fn first(&self) -> Result<HttpProvider, ConfigError> {
        self.connect(self.first.as_ref().map_err(Clone::clone)?, None).await
    }

    /// The provider that a user on the `current` model means by `words`: `MODEL`, `PROVIDER`,
    /// `PROVIDER MODEL` or `PROVIDER/MODEL`.
    ///
    /// Where models have slashes in their own names, as on a router, `a/b` is one of those.
    pub async fn named(&self, words: &str, current: &ModelId) -> Result<HttpProvider, ConfigError> {
        let find = |name| find_preset(&self.config, name);
        if let Some((provider, model)) = words.split_once(char::is_whitespace) {
            return self.connect(find(provider)?, Some(model.trim())).await;
        }
        if let Ok(preset) = find(words) {
            return self.connect(preset, None).await;
        }
        if let Some((provider, model)) = words.split_once('/')
            && let Ok(preset) = find(provider)
            && (!current.name.contains('/') || preset.name == current.provider)
        {
            return self.connect(preset, Some(model)).await;
        }
        let preset = find(&current.provider).or_else(|_| self.first.as_ref().map_err(Clone::clone));
        self.connect(preset?, Some(words)).await
    }

    /// What is worth offering in a list, each as words for [`Self::named`]: the providers that are
    /// set up, then the models that the files describe.
    pub fn suggestions(&self) -> Vec<String> {
        let with_model = |preset: &Preset| match self.model_of(preset) {
            Some(model) => format!("{} {model}", preset.name),
            None => preset.name.clone(),
        };
        let mut all: Vec<_> =
            self.config.presets.iter().filter(|it| self.is_set_up(it)).map(with_model).collect();
        for key in self.config.sources().flat_map(|source| source.models.keys()) {
            let words = match self.split_model_key(key) {
                (Some(provider), model) => format!("{} {model}", provider.name),
                (None, model) => model.into(),
            };
            if !all.contains(&words) {
                all.push(words);
            }
        }
        all
    }

    /// The provider that serves this model.
    pub(crate) async fn of(&self, id: &ModelId) -> Result<HttpProvider, ConfigError> {
        let name = Some(id.name.as_str()).filter(|name| !name.is_empty());
        self.connect(find_preset(&self.config, &id.provider)?, name).await
    }

    async fn connect(
        &self,
        preset: &Preset,
        model: Option<&str>,
    ) -> Result<HttpProvider, ConfigError> {
        self.complete(self.add_key(self.connection(preset)?, preset).await?, preset, model).await
    }

    /// Adds the model and its settings to a `builder` that has its address and key.
    async fn complete(
        &self,
        mut builder: HttpProviderBuilder,
        preset: &Preset,
        model: Option<&str>,
    ) -> Result<HttpProvider, ConfigError> {
        let model = match model.map(String::from).or_else(|| self.model_of(preset)) {
            Some(model) => model,
            // A model's own settings can be looked up only once the server has named it.
            None => discover(builder.clone()).await?.model().id.name.clone(),
        };

        let Config { files, flags, .. } = &*self.config;
        builder = files.iter().fold(builder, |builder, file| tune(builder, &file.settings));
        builder = self.model_rows(preset, &model).iter().fold(builder, |it, row| row.apply(it));
        builder =
            set(builder, flags.api.filter(|_| self.is_first(preset)), HttpProviderBuilder::api);
        let window = flags.context_window.filter(|_| self.is_first(preset));
        builder = set(builder, window, |b, tokens| b.context_window(tokens.get()));
        builder = set(tune(builder, flags), self.thinking, HttpProviderBuilder::thinking);
        // The builder expects less of a server for which nobody has named a model.
        let is_unnamed = self.named_model(preset, None).is_none()
            && preset.default_model.as_ref() == Some(&model);
        discover(if is_unnamed { builder } else { builder.model(model) }).await
    }

    /// The rows about one model, the weakest first.
    pub(crate) fn model_rows(&self, preset: &Preset, model: &str) -> Vec<&ModelRow> {
        let rows = |key: String| self.config.sources().filter_map(move |it| it.models.get(&key));
        rows(model.into()).chain(rows(format!("{}/{model}", preset.name))).collect()
    }

    /// The provider that the key of a `[models]` row names, if it names one, and the model.
    pub(crate) fn split_model_key<'a>(&self, key: &'a str) -> (Option<&Preset>, &'a str) {
        let split = key.split_once('/');
        let named =
            split.and_then(|(name, model)| Some((find_preset(&self.config, name).ok()?, model)));
        named.map_or((None, key), |(preset, model)| (Some(preset), model))
    }

    /// The provider's address and credentials. The strongest source is applied last, and wins.
    fn connection(&self, preset: &Preset) -> Result<HttpProviderBuilder, ConfigError> {
        let environment = self.config.environment();
        let mut builder = HttpProvider::builder(preset.clone());
        let mut headers = Vec::new();
        for row in self.rows(preset) {
            builder = row.apply(builder);
            headers.extend(&row.headers);
        }
        for file in self.files_about(preset) {
            builder = direct(builder, file);
            headers.extend(&file.headers);
        }
        builder = builder.variables(|name| environment.get(name));
        if self.is_first(preset) {
            if let Some(Address { base_url, api, .. }) = &self.saved_address {
                let api = api.as_ref().and_then(|name| name.parse().ok());
                builder = set(builder.base_url(base_url), api, HttpProviderBuilder::api);
            }
            builder = direct(builder, &self.config.flags);
            headers.extend(&self.config.flags.headers);
        }
        for (name, value) in headers {
            builder = builder.header(name, expand_header(name, value, environment)?);
        }
        Ok(builder)
    }

    /// The model to ask at this provider when none is picked by hand.
    pub(crate) fn model_of(&self, preset: &Preset) -> Option<String> {
        let saved = self.saved_model.clone().filter(|_| self.is_first(preset));
        self.named_model(preset, saved).or_else(|| preset.default_model.clone())
    }

    /// The model that a flag or a variable names, else the `saved` one, else that of a file.
    fn named_model(&self, preset: &Preset, saved: Option<String>) -> Option<String> {
        let variable = preset.model_variable.as_ref();
        (self.config.flags.model.clone().filter(|_| self.is_first(preset)))
            .or_else(|| self.config.environment().filled(variable?))
            .or(saved)
            .or_else(|| self.files_about(preset).iter().rev().find_map(|file| file.model.clone()))
    }

    /// The files whose top-level settings describe this provider, the weakest first.
    fn files_about(&self, preset: &Preset) -> Vec<&Settings> {
        let mut is_about = self.is_first(preset);
        let files = self.config.files.iter().map(|file| &file.settings);
        let about = files.filter(|file| {
            if let Some(name) = &file.provider {
                is_about = name.eq_ignore_ascii_case(&preset.name);
            }
            is_about
        });
        about.collect()
    }

    fn rows<'a>(&'a self, preset: &'a Preset) -> impl Iterator<Item = &'a ProviderRow> {
        let all = self.config.sources().flat_map(|source| &source.providers);
        all.filter(|(name, _)| name.eq_ignore_ascii_case(&preset.name)).map(|(_, row)| row)
    }

    pub(crate) fn is_set_up(&self, preset: &Preset) -> bool {
        self.is_chosen_by_name(preset) || self.is_selected_by_variable(preset)
    }

    /// Whether more shows that the user means `preset` than a variable, which others may share.
    pub(crate) fn is_chosen_by_name(&self, preset: &Preset) -> bool {
        self.is_first(preset)
            || self.rows(preset).next().is_some()
            || self.config.existing_key_file(preset).is_some()
    }

    pub(crate) fn is_first(&self, preset: &Preset) -> bool {
        self.first.as_ref().is_ok_and(|first| first.name == preset.name)
    }

    fn is_selected_by_variable(&self, preset: &Preset) -> bool {
        let lookup = |name: &str| self.config.environment().get(name);
        Preset::select(std::slice::from_ref(preset), lookup).is_ok()
    }
}

fn default_preset(config: &Config) -> Result<Preset, ConfigError> {
    if let Some(name) = config.get(|it| &it.provider) {
        return find_preset(config, &name).cloned();
    }
    let lookup = |name: &str| config.environment().get(name);
    // A cloud's variables are often set for other programs, so the clouds come last.
    let is_set_up = |it: &Preset| Preset::select(std::slice::from_ref(it), lookup).is_ok();
    if let Some(preset) = config.presets.iter().find(|it| it.cloud.is_none() && is_set_up(it)) {
        return Ok(preset.clone());
    }
    // An address and nothing else means a server that is compatible with one of these two.
    if config.get(|it| &it.base_url).is_some() {
        let is_anthropic = config.get(|it| &it.api) == Some(Api::Anthropic);
        return find_preset(config, if is_anthropic { "anthropic" } else { "openai" }).cloned();
    }
    match config.latest_login() {
        Some(preset) => Ok(preset.clone()),
        None => Preset::select(&config.presets, lookup).cloned().map_err(ConfigError::of_setup),
    }
}

pub(crate) fn find_preset<'a>(config: &'a Config, name: &str) -> Result<&'a Preset, ConfigError> {
    config.presets.iter().find(|preset| preset.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names: Vec<_> = config.presets.iter().map(|preset| preset.name.as_str()).collect();
        let guess = nearest(name, &names).map(|near| format!(" Did you mean `{near}`?"));
        ConfigError::Invalid(format!(
            "there is no provider called `{name}`.{} Choose from {}, or add it under [providers] in {}",
            guess.unwrap_or_default(),
            names.join(", "),
            config.folders().config_file().display()
        ))
    })
}

/// Applies the settings that describe one provider.
fn direct(mut builder: HttpProviderBuilder, source: &Settings) -> HttpProviderBuilder {
    builder = set(builder, source.base_url.as_ref(), HttpProviderBuilder::base_url);
    builder = set(builder, source.api, HttpProviderBuilder::api);
    set(builder, source.context_window, |b, tokens| b.context_window(tokens.get()))
}

/// Applies the settings that hold for any provider.
fn tune(mut builder: HttpProviderBuilder, source: &Settings) -> HttpProviderBuilder {
    builder = set(builder, source.thinking, HttpProviderBuilder::thinking);
    builder = set(builder, source.temperature, HttpProviderBuilder::temperature);
    set(builder, source.max_output_tokens, |b, cap| b.max_output_tokens(cap.get()))
}

async fn discover(builder: HttpProviderBuilder) -> Result<HttpProvider, ConfigError> {
    builder.discover().await.map_err(ConfigError::of_setup)
}
