//! What is known about each model: a table that `cargo xtask catalogue` writes.
//!
//! The table stays text. A look-up compares names and parses only the rows that fit.

mod names;

use agent_protocol::Prices;

use super::{Preset, Thinking};

const TABLE: &str = include_str!("models.tsv");

/// One model of the built-in catalogue.
///
/// ```
/// use agent_providers::{KnownModel, Preset};
///
/// let router = Preset::named("openrouter")?;
/// let model = KnownModel::find(&router, "anthropic/claude-opus-5.5").unwrap();
/// assert_eq!((model.vendor, model.name), ("anthropic", "claude-opus-5-5"));
/// # Ok::<(), agent_providers::SetupError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KnownModel {
    /// Who serves it at these prices.
    pub vendor: &'static str,
    /// That vendor's name for it.
    pub name: &'static str,
    /// How many tokens it holds.
    pub context_window: u64,
    /// The most tokens that it can write in one reply.
    pub max_output_tokens: Option<u64>,
    /// Its list prices.
    pub prices: Option<Prices>,
    /// The thinking levels that it takes, lowest first, if those are known. There may be none.
    pub thinking_levels: Option<Vec<Thinking>>,
    /// Whether it can be shown pictures.
    pub takes_images: bool,
    /// Whether it can be given PDFs.
    pub takes_documents: bool,
    /// The day from which its vendor no longer supports it, as in `2026-01-31`.
    pub retires: Option<&'static str>,
    pub(super) enforces_schemas: bool,
    pub(super) needs_responses: bool,
    pub(super) takes_forced_calls: bool,
}

impl KnownModel {
    /// Every model, by vendor and name.
    pub fn all() -> impl Iterator<Item = Self> {
        rows().filter_map(Self::parse)
    }

    /// The model that `preset` serves as `name`, which may have a router's or a cloud's prefix, or
    /// a date. A local server's models are never known: their window is the server's choice.
    pub fn find(preset: &Preset, name: &str) -> Option<Self> {
        if preset.local {
            return None;
        }
        let exact = names::without_host_affixes(name);
        let find = |wanted: &str| {
            let fits = |row: &&str| name_in(row).is_some_and(|it| names::is_same(it, wanted));
            let mut fitting: Vec<Self> = rows().filter(fits).filter_map(Self::parse).collect();
            fitting.sort_by_key(|it| preset.catalogue.as_deref() != Some(it.vendor));
            // A router's row seldom has the levels, which are those of the model's maker.
            let thinking_levels = fitting.iter().find_map(|it| it.thinking_levels.clone());
            Some(Self { thinking_levels, ..fitting.into_iter().next()? })
        };
        find(&exact).or_else(|| find(names::without_date(&exact)?))
    }

    /// The models that `preset` serves, under the names that it takes, without dated snapshots.
    #[doc(hidden)]
    pub fn served_by(preset: &Preset) -> Vec<(String, Self)> {
        // A cloud puts the same prefix before each of a vendor's models.
        let default = preset.default_model.as_deref().filter(|_| preset.cloud.is_some());
        let prefix = default.and_then(|name| name.strip_suffix(Self::find(preset, name)?.name));
        let own = Self::all().filter(|it| preset.catalogue.as_deref() == Some(it.vendor));
        let undated = own.filter(|it| names::without_date(it.name).is_none());
        undated.map(|it| (format!("{}{}", prefix.unwrap_or_default(), it.name), it)).collect()
    }

    /// Whether it is retired on this day, given as in `2026-01-31`.
    #[doc(hidden)]
    pub fn is_retired_on(&self, day: &str) -> bool {
        self.retires.is_some_and(|retires| retires <= day)
    }

    fn parse(row: &'static str) -> Option<Self> {
        let fields: [&str; 11] = Vec::from_iter(row.split('\t')).try_into().ok()?;
        let [vendor, name, window, cap, input, output, read, write, thinking, features, retires] =
            fields;
        let has = |feature| features.split(',').any(|it| it == feature);
        let prices = input.parse().ok().zip(output.parse().ok()).map(|(input, output)| {
            let mut prices = Prices::new(input, output);
            prices.cache_read = read.parse().unwrap_or(input);
            prices.cache_write = write.parse().unwrap_or(input);
            prices
        });
        let is_listed = |level: &Thinking| thinking.split(',').any(|it| it == level.as_str());
        let levels = Thinking::ALL.iter().copied().filter(is_listed);
        Some(Self {
            vendor,
            name,
            context_window: window.parse().ok()?,
            max_output_tokens: cap.parse().ok(),
            prices,
            thinking_levels: (!thinking.is_empty()).then(|| levels.collect()),
            takes_images: has("images"),
            takes_documents: has("pdf"),
            retires: Some(retires).filter(|day| !day.is_empty()),
            enforces_schemas: has("schema"),
            needs_responses: has("responses"),
            takes_forced_calls: !has("no-forced-call"),
        })
    }
}

fn rows() -> impl Iterator<Item = &'static str> {
    TABLE.lines().filter(|line| !line.starts_with('#'))
}

fn name_in(row: &str) -> Option<&str> {
    let mut tabs = memchr::memchr_iter(b'\t', row.as_bytes());
    row.get(tabs.next()? + 1..tabs.next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses() {
        assert_eq!(KnownModel::all().count(), rows().count());
    }

    #[test]
    fn no_default_model_was_missing_or_retired_when_the_table_was_written() {
        let (_, written) = TABLE.lines().next().unwrap().rsplit_once(" on ").unwrap();
        for preset in Preset::builtin() {
            let Some(name) = &preset.default_model else { continue };
            let model = KnownModel::find(&preset, name);
            let is_current = |it: &KnownModel| !it.is_retired_on(written) && it.prices.is_some();
            assert!(model.as_ref().is_some_and(is_current), "{}/{name}: {model:?}", preset.name);
        }
    }
}
