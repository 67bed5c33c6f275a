//! The model and its thinking level, as data for a front end's menus.

use agent_config::{ModelOption, ModelSwitch};
use agent_loop::ModelId;
use agent_loop::providers::Thinking;

use crate::{Coder, CoderError};

/// A change holds from the next turn on. A coder that was given its own
/// [provider](crate::CoderBuilder::provider) has nothing to choose from.
impl Coder {
    /// The model in use.
    pub fn model(&self) -> ModelId {
        self.session.provider().model().id.clone()
    }

    /// The models of each provider that is set up. It is empty if no provider is.
    pub fn models(&self) -> Vec<ModelOption> {
        self.switch.as_ref().map(|switch| switch.options()).unwrap_or_default()
    }

    /// Switches to a model, which need not be among [`Self::models`].
    pub async fn set_model(&self, id: &ModelId) -> Result<(), CoderError> {
        Ok(self.switch()?.switch_to(&self.session, id).await?)
    }

    /// The thinking level that is asked for, or `None` if that is left to the model.
    pub fn thinking(&self) -> Option<Thinking> {
        self.switch.as_ref()?.current()?.thinking()
    }

    /// The thinking levels of the model in use, lowest first.
    pub fn thinking_levels(&self) -> Vec<Thinking> {
        let provider = self.switch.as_ref().and_then(|switch| switch.current());
        provider.map(|it| it.thinking_levels().to_vec()).unwrap_or_default()
    }

    /// Sets the thinking level, or the nearest that the model has. `None` goes back to the settings.
    pub async fn set_thinking(&self, level: Option<Thinking>) -> Result<(), CoderError> {
        Ok(self.switch()?.set_thinking(&self.session, level).await?)
    }

    fn switch(&self) -> Result<&ModelSwitch, CoderError> {
        let is_fixed = || CoderError::invalid("the program has chosen the model, and it is fixed");
        self.switch.as_deref().ok_or_else(is_fixed)
    }
}
