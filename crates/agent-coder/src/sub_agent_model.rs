//! Finds the model that a sub-agent's file asks for.

use std::sync::Arc;

use agent_config::{Config, Models};
use agent_loop::Provider;
use agent_loop::providers::{KnownModel, Preset};

use crate::WarningKind;
use crate::warnings::Warnings;

/// Claude Code's short names for the latest model of a family.
const FAMILIES: [&str; 3] = ["haiku", "sonnet", "opus"];

/// The model called `wanted`, or else the `parent`'s. It is always one of the parent's provider,
/// at the address that the session's `models` give: the file needs no trust, so it must not send the
/// code anywhere else.
pub(crate) async fn find(
    config: Arc<Config>,
    models: Option<Models>,
    warnings: Warnings,
    wanted: String,
    parent: Arc<dyn Provider>,
) -> Arc<dyn Provider> {
    let Some(models) = models else { return parent };
    let id = &parent.model().id;
    let is_family = FAMILIES.contains(&wanted.as_str());
    if id.name == wanted || is_family && id.name.contains(&wanted) {
        return parent;
    }
    let name = match is_family {
        true => latest_of_family(&wanted, &id.provider),
        false if wanted.starts_with("claude") && !id.name.contains("claude") => None,
        false => Some(wanted.clone()),
    };
    let why = match name {
        None => format!("{} does not serve it", id.provider),
        Some(name) => {
            let found = models.named(&format!("{} {name}", id.provider), id).await;
            match found.and_then(|own| config.check_price(own.model()).map(|()| own)) {
                Ok(own) => return Arc::new(own),
                Err(error) => error.to_string(),
            }
        }
    };
    let message = format!("a sub-agent wants the model {wanted}, and uses {id}: {why}");
    warnings.warn(WarningKind::Model, &message);
    parent
}

fn latest_of_family(family: &str, provider: &str) -> Option<String> {
    let served = KnownModel::served_by(&Preset::named(provider).ok()?).into_iter();
    served.map(|(name, _)| name).filter(|name| name.contains(family)).max()
}
