//! Which model to ask, and with which settings.
//!
//! A source's `model`, `base_url`, `api`, `headers` and `context_window` describe one provider:
//! the one that it names, or that a weaker source names. They do not follow the user to another,
//! where they would ask for a model that is not there or send a key to the wrong host.

use std::sync::Arc;

use agent_loop::providers::{Api, HttpProvider, HttpProviderBuilder, Preset};
use agent_loop::{ModelId, Provider};

use crate::error::nearest;
use crate::headers::expand_header;
use crate::key_command::key_from_command;
use crate::rows::{ProviderRow, set};
use crate::{Config, ConfigError, Settings};

/// Makes providers from a [`Config`]: the first of a run, and any that the user switches to.
#[derive(Clone, Debug)]
pub struct Models {
    config: Arc<Config>,
    /// The provider that the run starts on. Flags are about this one.
    first: Result<Preset, ConfigError>,
    /// The model that a resumed session had there.
    saved_model: Option<String>,
    warning: Option<String>,
}

impl Models {
    /// Chooses the provider: the one that a flag names, else that of the `saved` model of a
    /// resumed session, else the one that a file names, else the first whose variables are set.
    pub fn new(config: Arc<Config>, saved: Option<&ModelId>) -> Self {
        let first = default_preset(&config);
        let mut models = Self { config, first, saved_model: None, warning: None };
        if let Some(saved) = saved {
            models.resume(saved);
        }
        models
    }

    /// Whether nothing names a provider, and no preset's variables are set.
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

    /// A warning, if a resumed session cannot go on with its own model.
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
        let first = self.first.as_ref().ok();
        let is_set_up = |preset: &&Preset| {
            first == Some(preset)
                || self.rows(preset).next().is_some()
                || self.is_selected_by_variable(preset)
        };
        let with_model = |preset: &Preset| match self.model_of(preset) {
            Some(model) => format!("{} {model}", preset.name),
            None => preset.name.clone(),
        };
        let mut all: Vec<_> =
            self.config.presets.iter().filter(is_set_up).map(with_model).collect();
        for key in self.config.sources().flat_map(|source| source.models.keys()) {
            let words = match key.split_once('/') {
                Some((provider, model)) if find_preset(&self.config, provider).is_ok() => {
                    format!("{provider} {model}")
                }
                _ => key.clone(),
            };
            if !all.contains(&words) {
                all.push(words);
            }
        }
        all
    }

    /// Where the key of `provider` comes from, in words. Never the key itself.
    pub(crate) fn key_source(&self, provider: &HttpProvider) -> String {
        let preset = find_preset(&self.config, &provider.model().id.provider).ok();
        match (provider.key_variable(), preset.and_then(|preset| self.key_command(preset))) {
            (Some(variable), _) => variable.into(),
            (None, Some(_)) => "from key_command".into(),
            (None, None) => "none".into(),
        }
    }

    async fn connect(
        &self,
        preset: &Preset,
        model: Option<&str>,
    ) -> Result<HttpProvider, ConfigError> {
        let mut builder = self.connection(preset)?;
        if let Some(line) = self.key_command(preset) {
            builder = builder.key(key_from_command(&self.config, &preset.name, line).await?);
        }
        let model = match model.map(String::from).or_else(|| self.model_of(preset)) {
            Some(model) => model,
            // A model's own settings can be looked up only once the server has named it.
            None => discover(builder.clone()).await?.model().id.name.clone(),
        };

        let Config { files, flags, .. } = &*self.config;
        builder = files.iter().fold(builder, |builder, file| tune(builder, &file.settings));
        for key in [model.clone(), format!("{}/{model}", preset.name)] {
            let rows = self.config.sources().filter_map(|source| source.models.get(&key));
            builder = rows.fold(builder, |builder, row| row.apply(builder));
        }
        let window = flags.context_window.filter(|_| self.is_first(preset));
        builder = set(builder, window, |b, tokens| b.context_window(tokens.get()));
        discover(tune(builder, flags).model(model)).await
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
            builder = direct(builder, &self.config.flags);
            headers.extend(&self.config.flags.headers);
        }
        for (name, value) in headers {
            builder = builder.header(name, expand_header(name, value, environment)?);
        }
        Ok(builder)
    }

    /// The model to ask at this provider when none is picked by hand.
    fn model_of(&self, preset: &Preset) -> Option<String> {
        let if_first = |model: &Option<String>| model.clone().filter(|_| self.is_first(preset));
        let variable = preset.model_variable.as_ref();
        if_first(&self.config.flags.model)
            .or_else(|| self.config.environment().filled(variable?))
            .or_else(|| if_first(&self.saved_model))
            .or_else(|| self.files_about(preset).iter().rev().find_map(|file| file.model.clone()))
            .or_else(|| preset.default_model.clone())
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

    /// The command to run for a key, unless the key's variable is set.
    fn key_command<'a>(&'a self, preset: &'a Preset) -> Option<&'a str> {
        let environment = self.config.environment();
        let is_set = preset.key_variables.iter().any(|name| environment.filled(name).is_some());
        self.rows(preset).filter_map(|row| row.key_command.as_deref()).last().filter(|_| !is_set)
    }

    fn is_first(&self, preset: &Preset) -> bool {
        self.first.as_ref().is_ok_and(|first| first.name == preset.name)
    }

    fn is_selected_by_variable(&self, preset: &Preset) -> bool {
        let lookup = |name: &str| self.config.environment().get(name);
        Preset::select(std::slice::from_ref(preset), lookup).is_ok()
    }

    fn has_key(&self, preset: &Preset) -> bool {
        preset.key_variables.is_empty()
            || self.is_selected_by_variable(preset)
            || self.key_command(preset).is_some()
    }
}

fn default_preset(config: &Config) -> Result<Preset, ConfigError> {
    if let Some(name) = config.get(|it| &it.provider) {
        return find_preset(config, &name).cloned();
    }
    match Preset::select(&config.presets, |name| config.environment().get(name)) {
        Ok(preset) => Ok(preset.clone()),
        // An address and nothing else means a server that is compatible with one of these two.
        Err(_) if config.get(|it| &it.base_url).is_some() => {
            let is_anthropic = config.get(|it| &it.api) == Some(Api::Anthropic);
            find_preset(config, if is_anthropic { "anthropic" } else { "openai" }).cloned()
        }
        Err(error) => Err(ConfigError::of_setup(error)),
    }
}

fn find_preset<'a>(config: &'a Config, name: &str) -> Result<&'a Preset, ConfigError> {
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
