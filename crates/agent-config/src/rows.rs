//! The rows of the `[providers]` and `[models]` tables, and how they change a preset.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;

use agent_loop::Prices;
use agent_loop::providers::{Api, HttpProviderBuilder, Preset, Quirks, Thinking};
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use crate::Amount;

/// `[providers.NAME]`: a new provider, or changes to the one of that name.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProviderRow {
    /// A preset to start from: its address, dialect, key variables, model and quirks.
    extends: Option<BuiltinPreset>,
    /// Its address. A new provider needs this or `extends`.
    base_url: Option<String>,
    /// Its dialect: `chat` (the default), `responses` or `anthropic`.
    api: Option<Api>,
    /// The variable that holds its key. With no variable, command or saved key, none is sent.
    key_variable: Option<String>,
    /// A command whose first line of output is the key, if the variable is not set. It runs in `sh`
    /// in the home folder, with no terminal, and again when its key is refused.
    pub(crate) key_command: Option<String>,
    /// Headers for every request. `${VAR}` is filled in from the environment.
    pub(crate) headers: BTreeMap<String, String>,
    /// Its default model.
    model: Option<String>,
    /// How many tokens its models hold.
    context_window: Option<NonZeroU64>,
    /// Whether its models can see pictures.
    takes_images: Option<bool>,
    /// Whether you run it yourself. Then it needs no key, gets more time, and is asked for its
    /// model and window.
    local: Option<bool>,
    /// The seconds that a connection has to open.
    connect_timeout: Option<Amount>,
    /// The seconds that it may be silent.
    idle_timeout: Option<Amount>,
    /// How it departs from its dialect, as in `quirks.extra_body = { top_k = 40 }`.
    quirks: QuirkChanges,
}

impl ProviderRow {
    /// Changes the preset called `name`, or adds one.
    pub(crate) fn add_to(&self, presets: &mut Vec<Preset>, name: &str) -> Result<(), String> {
        let is_named = |preset: &Preset| preset.name.eq_ignore_ascii_case(name);
        // A row with an address of its own was a new provider before the clouds had presets.
        if self.base_url.is_some() {
            presets.retain(|it| !(is_named(it) && it.cloud.is_some() && it.base_url.is_empty()));
        }
        let at = presets.iter().position(is_named);
        let mut preset = match (&self.extends, at, &self.base_url) {
            (Some(model), ..) => model.copy_as(name),
            (None, Some(at), _) => presets[at].clone(),
            (None, None, Some(url)) => Preset::new(name, url),
            (None, None, None) => {
                return Err(format!(
                    "[providers.{name}] is not a built-in provider, so it needs `base_url` or `extends`"
                ));
            }
        };
        self.change(&mut preset)?;
        match at {
            Some(at) => presets[at] = preset,
            None => presets.push(preset),
        }
        Ok(())
    }

    fn change(&self, preset: &mut Preset) -> Result<(), String> {
        if let Some(url) = &self.base_url {
            preset.base_url.clone_from(url);
        }
        if let Some(variable) = &self.key_variable {
            // Whatever else stands here may be the key itself, so the message does not quote it.
            if variable.is_empty()
                || !variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                return Err(format!(
                    "`key_variable` of [providers.{}] must be the name of a variable, such as MY_API_KEY",
                    preset.name
                ));
            }
            preset.key_variables = vec![variable.clone()];
        }
        preset.default_model = self.model.clone().or(preset.default_model.take());
        preset.local = self.local.unwrap_or(preset.local);
        preset.quirks = self.quirks.over(&preset.quirks).map_err(|error| error.to_string())?;
        Ok(())
    }

    /// Sets what a preset cannot hold, or holds only as a default that an address may undo.
    pub(crate) fn apply(&self, mut builder: HttpProviderBuilder) -> HttpProviderBuilder {
        builder = set(builder, self.api, HttpProviderBuilder::api);
        builder = set(builder, self.context_window, |b, tokens| b.context_window(tokens.get()));
        builder = set(builder, self.takes_images, HttpProviderBuilder::takes_images);
        builder = set(builder, self.connect_timeout, |b, time| b.connect_timeout(time.seconds()));
        set(builder, self.idle_timeout, |b, time| b.idle_timeout(time.seconds()))
    }

    pub(crate) fn key_variable(&self) -> Option<&str> {
        self.key_variable.as_deref()
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct BuiltinPreset(Preset);

impl BuiltinPreset {
    /// A renamed copy, which ignores the variables that set the original's address or model.
    fn copy_as(&self, name: &str) -> Preset {
        let mut copy = self.0.clone();
        (copy.name, copy.base_url_variable, copy.model_variable) = (name.into(), None, None);
        copy
    }
}

impl TryFrom<String> for BuiltinPreset {
    type Error = agent_loop::providers::SetupError;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Preset::named(&name).map(Self)
    }
}

/// Some fields of [`Quirks`]. The others keep the preset's values.
#[derive(Clone, Default, PartialEq)]
struct QuirkChanges(Map<String, Value>);

impl QuirkChanges {
    fn over(&self, quirks: &Quirks) -> serde_json::Result<Quirks> {
        let mut fields: Map<String, Value> = serde_json::from_value(json!(quirks))?;
        fields.extend(self.0.clone());
        serde_json::from_value(fields.into())
    }
}

impl<'de> Deserialize<'de> for QuirkChanges {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

/// Each field is checked as it is read, so that an error gets the line of that field.
impl<'de> Visitor<'de> for QuirkChanges {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some(name) = table.next_key::<String>()? {
            let value = table.next_value_seed(Quirk(&name))?;
            self.0.insert(name, value);
        }
        Ok(self)
    }
}

/// Reads the value of the quirk of this name.
struct Quirk<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for Quirk<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Quirks::deserialize(json!({ self.0: value })).map_err(de::Error::custom)?;
        Ok(value)
    }
}

/// `[models."PROVIDER/NAME"]` or `[models."NAME"]`: what is known of one model.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelRow {
    /// How many tokens it holds.
    context_window: Option<NonZeroU64>,
    /// The most tokens in one reply.
    max_output_tokens: Option<NonZeroU64>,
    /// The dialect in which it is asked.
    api: Option<Api>,
    /// Whether it can see pictures.
    takes_images: Option<bool>,
    /// Whether it can read PDFs.
    takes_documents: Option<bool>,
    /// How hard it thinks.
    thinking: Option<Thinking>,
    /// The levels that it has, as a list.
    thinking_levels: Option<Vec<Thinking>>,
    /// The sampling temperature.
    temperature: Option<f64>,
    /// US dollars for a million tokens of `input`, `output`, `cache_read` and `cache_write`. A
    /// cache price that is left out equals `input`.
    prices: Option<PriceRow>,
}

impl ModelRow {
    pub(crate) fn apply(&self, mut builder: HttpProviderBuilder) -> HttpProviderBuilder {
        builder = set(builder, self.context_window, |b, tokens| b.context_window(tokens.get()));
        builder = set(builder, self.max_output_tokens, |b, cap| b.max_output_tokens(cap.get()));
        builder = set(builder, self.takes_images, HttpProviderBuilder::takes_images);
        builder = set(builder, self.takes_documents, HttpProviderBuilder::takes_documents);
        builder = set(builder, self.api, HttpProviderBuilder::api);
        builder = set(builder, self.thinking, HttpProviderBuilder::thinking);
        builder = set(builder, self.thinking_levels.clone(), HttpProviderBuilder::thinking_levels);
        builder = set(builder, self.temperature, HttpProviderBuilder::temperature);
        set(builder, self.prices(), HttpProviderBuilder::prices)
    }

    pub(crate) fn context_window(&self) -> Option<u64> {
        self.context_window.map(NonZeroU64::get)
    }

    pub(crate) fn prices(&self) -> Option<Prices> {
        self.prices.map(PriceRow::prices)
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct PriceRow {
    input: Price,
    output: Price,
    cache_read: Option<Price>,
    cache_write: Option<Price>,
}

impl PriceRow {
    fn prices(self) -> Prices {
        let mut prices = Prices::new(self.input.0, self.output.0);
        prices.cache_read = self.cache_read.unwrap_or(self.input).0;
        prices.cache_write = self.cache_write.unwrap_or(self.input).0;
        prices
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
struct Price(f64);

impl TryFrom<f64> for Price {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, &'static str> {
        let is_price = dollars.is_finite() && dollars >= 0.0;
        is_price.then_some(Self(dollars)).ok_or("a price is a number, 0 or more")
    }
}

/// Calls a builder's `setter` if there is a value for it.
pub(crate) fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}
