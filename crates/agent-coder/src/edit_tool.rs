//! Which tool a model is given to change part of a file: `edit`, or `apply_patch`.

use agent_loop::{Hook, HookError, Model, Toolset, Turn, async_trait};

/// How the names of the models that are trained on `apply_patch` start, after any `vendor/`.
const KNOW_APPLY_PATCH: [&str; 4] = ["gpt-4.1", "gpt-5", "gpt-6", "codex"];

/// A hook that offers each turn the one of the two that suits its model. So the tools change only
/// together with the model, in the same rebase.
pub(crate) struct EditTool(Toolset);

impl EditTool {
    /// Takes both tools out of `tools`.
    pub(crate) fn take_from(tools: &mut Toolset) -> Self {
        let is_either = |name: &str| matches!(name, "edit" | "apply_patch");
        let both = tools.filter(|spec| is_either(&spec.name));
        *tools = tools.filter(|spec| !is_either(&spec.name));
        Self(both)
    }
}

#[async_trait]
impl Hook for EditTool {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        let name = if knows_apply_patch(turn.provider().model()) { "apply_patch" } else { "edit" };
        let mut tools = self.0.filter(|spec| spec.name == name);
        // After a switch, the new model tends to call what the history shows.
        tools.extend(&self.0.filter(|spec| spec.name != name).unlisted())?;
        Ok(tools)
    }
}

fn knows_apply_patch(model: &Model) -> bool {
    let name = model.id.name.rsplit('/').next().unwrap_or_default();
    KNOW_APPLY_PATCH.iter().any(|start| name.starts_with(start))
}
