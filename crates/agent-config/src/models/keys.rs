//! Where a provider's key comes from. The first of these wins: a variable, a `key_command`, a key
//! that was saved, and the token command of a cloud.

use agent_loop::Provider;
use agent_loop::providers::{HttpProvider, HttpProviderBuilder, Preset};

use super::find_preset;
use crate::key_command::key_from_command;
use crate::rows::set;
use crate::saved_keys::checked_key;
use crate::{ConfigError, Models};

impl Models {
    /// The default model of `provider`, with this key and no other.
    #[doc(hidden)]
    pub async fn with_key(&self, provider: &str, key: &str) -> Result<HttpProvider, ConfigError> {
        let preset = find_preset(&self.config, provider)?;
        self.complete(self.connection(preset)?.key(checked_key(key)?), preset, None).await
    }

    /// A sentence on what keeps a saved key of `provider` from being used, if anything does.
    #[doc(hidden)]
    pub fn outranks_saved_key(&self, provider: &str) -> Option<String> {
        let preset = find_preset(&self.config, provider).ok()?;
        let command = self.key_command(preset).map(|_| "its key_command");
        if let Some(other) = self.key_variable(preset).or(command) {
            return Some(format!("It is not used while {other} is set."));
        }
        let first = self.first.as_ref().ok().filter(|first| first.name != preset.name)?;
        Some(format!("A run starts on {} unless you pass --provider {}.", first.name, preset.name))
    }

    /// Where the key of `provider` comes from, in words. Never the key itself.
    pub(crate) fn key_source(&self, provider: &HttpProvider) -> String {
        if let Some(variable) = provider.key_variable() {
            return variable.into();
        }
        let source = find_preset(&self.config, &provider.model().id.provider).ok().and_then(|it| {
            (self.key_command(it).map(|_| "from key_command".into()))
                .or_else(|| {
                    Some(format!(
                        "saved by --login, in {}",
                        self.config.existing_key_file(it)?.display()
                    ))
                })
                .or_else(|| Some(format!("from `{}`", self.connection(it).ok()?.token_command()?)))
        });
        source.unwrap_or_else(|| "none".into())
    }

    /// Adds the key, unless `builder` has one from a variable.
    pub(super) async fn add_key(
        &self,
        builder: HttpProviderBuilder,
        preset: &Preset,
    ) -> Result<HttpProviderBuilder, ConfigError> {
        if self.key_variable(preset).is_some() {
            return Ok(builder);
        }
        if let Some(line) = self.key_command(preset) {
            // Run now, so that a command that fails is an error in the settings and not in a turn.
            let name = format!("the key_command of {}", preset.name);
            let key = key_from_command(&self.config, &name, line).await?;
            return Ok(self.fetch_with(builder.key(key), name, line));
        }
        if let Some(key) = self.config.saved_key(preset)? {
            return Ok(builder.key(key));
        }
        let line = builder.token_command();
        Ok(set(builder, line, |builder, line| self.fetch_with(builder, format!("`{line}`"), line)))
    }

    fn fetch_with(
        &self,
        builder: HttpProviderBuilder,
        name: String,
        line: &str,
    ) -> HttpProviderBuilder {
        let (config, line) = (self.config.clone(), line.to_owned());
        builder.key_source(move || {
            let (config, name, line) = (config.clone(), name.clone(), line.clone());
            async move { Ok(key_from_command(&config, &name, &line).await?) }
        })
    }

    pub(super) fn has_key(&self, preset: &Preset) -> bool {
        preset.key_variables.is_empty()
            || self.is_selected_by_variable(preset)
            || self.key_command(preset).is_some()
            || self.config.existing_key_file(preset).is_some()
    }

    fn key_variable<'a>(&self, preset: &'a Preset) -> Option<&'a str> {
        let is_set = |name: &&String| self.config.environment().filled(name).is_some();
        preset.key_variables.iter().find(is_set).map(String::as_str)
    }

    fn key_command<'a>(&'a self, preset: &'a Preset) -> Option<&'a str> {
        self.rows(preset).filter_map(|row| row.key_command.as_deref()).last()
    }
}
