//! Where a resumed session goes on.
//!
//! Its conversation must not move to another host unasked. Nor may its file, which can have come
//! from anyone, say where a key is sent. So each address that the user chooses for a provider leaves
//! a mark in the data folder, and a session goes back only to an address that has one.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use agent_loop::providers::Preset;
use agent_loop::{Address, Model, ModelId};
use url::Url;

use super::find_preset;
use crate::remembered::digest;
use crate::{Config, ConfigError, Models};

impl Models {
    /// Like [`Self::new`], for a session whose latest turn went to `address`. Only a flag can move
    /// it to another host.
    pub(crate) fn resuming(
        config: Arc<Config>,
        saved: Option<&ModelId>,
        address: Option<Address>,
    ) -> Self {
        let mut models = Self::new(config.clone(), saved);
        let (Some(saved), Some(address)) = (saved, address) else { return models };
        let flags = &config.flags;
        let is_other = |name: &String| !name.eq_ignore_ascii_case(&saved.provider);
        if flags.base_url.is_some() || flags.provider.as_ref().is_some_and(is_other) {
            return models;
        }
        if let Err(why) = models.return_to(saved, &address) {
            let message = format!("this session used {saved} at {}, {why}", address.base_url);
            models.first = Err(ConfigError::Invalid(message));
        }
        models
    }

    /// The error is the end of a sentence about the address.
    fn return_to(&mut self, saved: &ModelId, address: &Address) -> Result<(), String> {
        let preset = find_preset(&self.config, &saved.provider).cloned().map_err(
            |_| "which is not set up here. Set it up again, or name another with --provider",
        )?;
        (self.first, self.saved_model) = (Ok(preset.clone()), Some(saved.name.clone()));
        self.warning = None;
        let advice = "Say where it should go on with --base-url";
        let is_marked =
            || mark_path(&self.config, &preset.name, address).is_some_and(|mark| mark.exists());
        match self.other_address(&preset).map(|url| host(&url)) {
            Some(set) if set == host(&address.base_url) => Ok(()),
            Some(_) => Err(format!("but the settings now give another host. {advice}")),
            None if is_marked() => {
                self.warning = Some(format!("this session goes on at {}", address.base_url));
                self.saved_address = Some(address.clone());
                Ok(())
            }
            None => Err(format!("an address that you have not used here. {advice}")),
        }
    }

    /// The address that a file or a variable gives `preset`, unless that is its vendor's.
    fn other_address(&self, preset: &Preset) -> Option<String> {
        let variable = preset.base_url_variable.as_ref();
        let url = (variable.and_then(|name| self.config.environment().filled(name)))
            .or_else(|| self.files_about(preset).iter().rev().find_map(|it| it.base_url.clone()))
            .unwrap_or_else(|| preset.base_url.clone());
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let is_vendors = |builtin: Preset| origin(&builtin.base_url) == origin(&url);
        (!Preset::named(&preset.name).is_ok_and(is_vendors)).then_some(url)
    }
}

/// Notes that the user has chosen this model's address. If that fails, resuming will ask for it.
pub(crate) fn mark_address(config: &Config, model: &Model) {
    let mark = model.address.as_ref().and_then(|it| mark_path(config, &model.id.provider, it));
    if let Some(mark) = mark.filter(|mark| !mark.exists())
        && let Some(folder) = mark.parent()
    {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let _ = made.and_then(|()| File::create(&mark));
    }
}

fn mark_path(config: &Config, provider: &str, address: &Address) -> Option<PathBuf> {
    let name = digest(format!("{provider}\n{}", address.base_url).as_bytes());
    Some(config.user_folders()?.data().join("addresses").join(name))
}

/// Without the port, which a local server may change each time that it starts.
fn host(url: &str) -> Option<String> {
    Url::parse(url).ok()?.host_str().map(Into::into)
}
