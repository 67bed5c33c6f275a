//! The keys that `--login` saves: one file for each provider, which only its owner can read.

use std::path::{Path, PathBuf};
use std::{fs, io};

use agent_loop::providers::Preset;
use serde_json::Value;

use crate::file::File;
use crate::models::find_preset;
use crate::remembered::write_for_owner;
use crate::{Config, ConfigError};

/// The tokens of clouds run to a few kilobytes.
const MAX_KEY_BYTES: usize = 16 * 1024;
/// A shorter key is a placeholder such as `ollama`, and hiding it would garble output.
const MIN_REDACTED_BYTES: usize = 16;

impl Config {
    /// The names of the providers that take a key.
    #[doc(hidden)]
    pub fn providers_that_take_keys(&self) -> Vec<String> {
        self.presets.iter().filter(|preset| !preset.local).map(|it| it.name.clone()).collect()
    }

    /// The name of a provider as the settings spell it, or an error that lists all names.
    #[doc(hidden)]
    pub fn provider_name(&self, name: &str) -> Result<&str, ConfigError> {
        Ok(&find_preset(self, name)?.name)
    }

    /// Fails unless `text` has the shape of a key.
    #[doc(hidden)]
    pub fn check_key(text: &str) -> Result<(), ConfigError> {
        checked_key(text).map(drop)
    }

    /// Saves the key of a provider in place of any earlier one, and returns the file.
    #[doc(hidden)]
    pub fn save_key(&self, provider: &str, key: &str) -> Result<PathBuf, ConfigError> {
        let (path, key) = (self.key_file(find_preset(self, provider)?)?, checked_key(key)?);
        match write_for_owner(&path, &format!("{key}\n")) {
            Ok(()) => Ok(path),
            Err(why) => {
                Err(ConfigError::in_file(&path, None, format!("it cannot be saved: {why}")))
            }
        }
    }

    /// Deletes the saved key of a provider, and says whether there was one.
    #[doc(hidden)]
    pub fn forget_key(&self, provider: &str) -> Result<bool, ConfigError> {
        // The provider may have left the settings since its key was saved.
        let gone = Preset::new(provider, "");
        let path = self.key_file(&gone)?;
        match fs::remove_file(&path) {
            Ok(()) => Ok(true),
            Err(why) if why.kind() == io::ErrorKind::NotFound => {
                find_preset(self, provider).map(|_| false)
            }
            Err(why) => {
                Err(ConfigError::in_file(&path, None, format!("it cannot be deleted: {why}")))
            }
        }
    }

    /// `text` with every saved key and MCP token blacked out, if it holds one.
    #[doc(hidden)]
    pub fn redact_saved_keys(&self, text: &str) -> Option<String> {
        let folders = self.user_folders()?;
        let sign_ins = files_in(&folders.mcp_tokens()).into_iter().filter_map(|it| it.json().ok());
        let keys = files_in(&folders.keys()).into_iter().map(|it| it.text.trim().to_owned());
        let keys = keys.chain(sign_ins.flat_map(|it| secrets_in(&it)));
        let found = keys.filter(|key| key.len() >= MIN_REDACTED_BYTES && text.contains(key));
        found.fold(None, |done: Option<String>, key| {
            Some(done.as_deref().unwrap_or(text).replace(&key, "[redacted]"))
        })
    }

    pub(crate) fn saved_key(&self, preset: &Preset) -> Result<Option<String>, ConfigError> {
        let Some(path) = self.existing_key_file(preset) else { return Ok(None) };
        let Some(file) = File::read(&path)? else { return Ok(None) };
        let damaged = |_| {
            let advice = format!("it holds no key; run `agent --login {}` again", preset.name);
            ConfigError::in_file(&path, None, advice)
        };
        Ok(Some(checked_key(&file.text).map_err(damaged)?.into()))
    }

    pub(crate) fn existing_key_file(&self, preset: &Preset) -> Option<PathBuf> {
        self.key_file(preset).ok().filter(|path| path.exists())
    }

    /// The provider whose key was saved last.
    pub(crate) fn latest_login(&self) -> Option<&Preset> {
        let saved_at = |preset| fs::metadata(self.key_file(preset).ok()?).ok()?.modified().ok();
        let saved = self.presets.iter().filter_map(|preset| Some((saved_at(preset)?, preset)));
        saved.max_by_key(|(time, _)| *time).map(|(_, preset)| preset)
    }

    fn key_file(&self, preset: &Preset) -> Result<PathBuf, ConfigError> {
        let name = preset.name.to_lowercase();
        match self.user_folders() {
            _ if name.is_empty() || name.starts_with('.') || name.contains('/') => {
                Err(ConfigError::Invalid(format!("no key can be saved under the name `{name}`")))
            }
            Some(folders) => Ok(folders.keys().join(name)),
            None => Err(ConfigError::Invalid("there is no data folder to keep keys in".into())),
        }
    }
}

fn files_in(folder: &Path) -> Vec<File> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| File::read(&entry.path()).ok()?).collect()
}

/// The fields that OAuth names `access_token`, `refresh_token`, `client_secret` and the like.
fn secrets_in(sign_in: &Value) -> Vec<String> {
    let of_field = |(name, value): (&String, &Value)| match value {
        Value::String(text) if name.ends_with("_token") || name.ends_with("_secret") => {
            vec![text.clone()]
        }
        _ => secrets_in(value),
    };
    sign_in.as_object().into_iter().flatten().flat_map(of_field).collect()
}

/// `text` without the space around it, if that can be a key. An error never quotes it.
pub(crate) fn checked_key(text: &str) -> Result<&str, ConfigError> {
    let why = match text.trim() {
        "" => "is empty",
        key if key.len() > MAX_KEY_BYTES => "is too long",
        key if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            "holds a space or a stray character"
        }
        key => return Ok(key),
    };
    Err(ConfigError::Invalid(format!("the key {why}; copy it again")))
}
