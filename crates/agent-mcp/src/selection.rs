//! Which of a server's tools its entry lets through.

use serde::Deserialize;

/// The aliases are other agents' spellings, so that a copied entry keeps its guard.
#[derive(Default, Deserialize)]
pub(crate) struct Selection {
    #[serde(alias = "enabledTools", alias = "includeTools")]
    enabled_tools: Option<Vec<String>>,
    #[serde(alias = "disabledTools", alias = "excludeTools")]
    disabled_tools: Option<Vec<String>>,
}

impl Selection {
    /// `name` is the server's own name for the tool.
    pub(crate) fn admits(&self, name: &str) -> bool {
        let has_it = |names: &Vec<String>| names.iter().any(|it| it == name);
        self.enabled_tools.as_ref().is_none_or(has_it)
            && !self.disabled_tools.as_ref().is_some_and(has_it)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.enabled_tools.iter().chain(&self.disabled_tools).flatten().map(String::as_str)
    }
}
