//! Lists of models with their windows and prices: those of the catalogue, and the user's own.

use agent_loop::providers::{KnownModel, Preset};
use agent_loop::{ModelId, Prices};

use crate::Models;

/// A model that can be chosen.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelOption {
    /// Its provider and name. The name is empty if only the provider's server knows it.
    pub id: ModelId,
    /// How many tokens it holds, if that is known.
    pub context_window: Option<u64>,
    /// What its tokens cost, if that is known.
    pub prices: Option<Prices>,
    /// The day from which its vendor no longer supports it, as in `2026-01-31`.
    pub retires: Option<String>,
}

impl ModelOption {
    /// What `/model` takes to switch to it.
    pub(crate) fn words(&self) -> String {
        format!("{} {}", self.id.provider, self.id.name).trim_end().into()
    }

    fn facts(&self) -> String {
        let window = self.context_window.map(|tokens| match tokens {
            0..1_000_000 => format!("{}k", tokens / 1000),
            _ => format!("{:.1}M", tokens as f64 / 1e6),
        });
        let prices = self.prices.map(|it| format!("${} in, ${} out", it.input, it.output));
        let retires = self.retires.as_ref().map(|day| format!("until {day}"));
        let [window, prices, retires] = [window, prices, retires].map(Option::unwrap_or_default);
        format!("{window:>5}  {prices:<22}  {retires}")
    }
}

/// One line for each model, in columns.
pub(crate) fn lines(options: &[ModelOption]) -> Vec<String> {
    let width = options.iter().map(|it| it.words().chars().count()).max().unwrap_or(0);
    let line =
        |it: &ModelOption| format!("{:<width$}  {}", it.words(), it.facts()).trim_end().into();
    options.iter().map(line).collect()
}

impl Models {
    /// The current models of each provider that is set up, with its default first.
    pub fn options(&self) -> Vec<ModelOption> {
        let set_up = self.config.presets.iter().filter(|preset| self.is_set_up(preset));
        let mut seen = Vec::new();
        // Variants such as `glm-cn` share a variable, and a key is good for one of them.
        let distinct = set_up.filter(|&preset| {
            let is_new = !seen.contains(&&preset.key_variables);
            seen.push(&preset.key_variables);
            is_new || self.is_chosen_by_name(preset)
        });
        distinct.flat_map(|preset| self.options_at(preset, false)).collect()
    }

    /// A table of the known models, whether or not their providers are set up. With a `word` it
    /// has those whose provider or name holds that, retired ones too. It is empty if none does.
    #[doc(hidden)]
    pub fn table(&self, word: Option<&str>) -> String {
        let is_variant =
            |preset: &Preset| preset.catalogue.as_ref().is_some_and(|it| *it != preset.name);
        let presets = self.config.presets.iter();
        let shown =
            presets.filter(|it| word.is_some() || !is_variant(it) || self.is_chosen_by_name(it));
        let wanted = word.unwrap_or_default().to_lowercase();
        let options: Vec<_> = shown
            .flat_map(|preset| self.options_at(preset, word.is_some()))
            .filter(|it| {
                !it.id.name.is_empty() && it.id.to_string().to_lowercase().contains(&wanted)
            })
            .collect();
        lines(&options).into_iter().map(|line| line + "\n").collect()
    }

    fn options_at(&self, preset: &Preset, with_retired: bool) -> Vec<ModelOption> {
        let mut names = vec![self.model_of(preset).unwrap_or_default()];
        for key in self.config.sources().flat_map(|source| source.models.keys()) {
            names.extend(match self.split_model_key(key) {
                (Some(provider), name) => (provider.name == preset.name).then(|| name.into()),
                (None, name) => self.is_first(preset).then(|| name.into()),
            });
        }
        let today = self.config.environment().today();
        let known = KnownModel::served_by(preset).into_iter();
        names.extend(
            known.filter(|(_, it)| with_retired || !it.is_retired_on(&today)).map(|it| it.0),
        );

        let mut options: Vec<ModelOption> = Vec::new();
        for name in names {
            if options.iter().all(|it| it.id.name != name) {
                options.push(self.option(preset, name));
            }
        }
        options
    }

    fn option(&self, preset: &Preset, name: String) -> ModelOption {
        let known = KnownModel::find(preset, &name);
        let rows = self.model_rows(preset, &name);
        let stated_window = rows.iter().rev().find_map(|row| row.context_window());
        let stated_prices = rows.iter().rev().find_map(|row| row.prices());
        ModelOption {
            context_window: stated_window.or(known.as_ref().map(|it| it.context_window)),
            prices: stated_prices.or(known.as_ref().and_then(|it| it.prices)),
            retires: known.and_then(|it| it.retires).map(Into::into),
            id: ModelId::new(&preset.name, name),
        }
    }
}
