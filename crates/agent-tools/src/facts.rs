//! The facts of a call, as far as they follow from what its tool declares anyway.

use agent_protocol::{CallFacts, CallKind, ToolCall};

use crate::{Effect, Effects};

/// A title from the arguments, and a kind and paths from the effects.
pub(crate) fn infer(call: &ToolCall, effects: &Effects) -> CallFacts {
    let mut facts = CallFacts::from_arguments(call).with_kind(kind_of(effects));
    for effect in effects.iter() {
        if let Effect::Read(path) | Effect::Write(path) | Effect::WorkingFolder(path) = effect {
            facts.paths.push(path.clone());
        }
    }
    facts
}

/// Reading decides the kind only if the call does nothing else.
fn kind_of(effects: &Effects) -> CallKind {
    let kinds = effects.iter().map(|effect| match effect {
        Effect::Read(_) => CallKind::Read,
        Effect::Write(_) => CallKind::Edit,
        Effect::Command(_) | Effect::SandboxedCommand(_) | Effect::Input(_) => CallKind::Execute,
        Effect::Network(_) => CallKind::Fetch,
        Effect::Delegate => CallKind::SubAgent,
        Effect::WorkingFolder(_) => CallKind::Execute,
        Effect::Internal | Effect::Unknown => CallKind::Other,
    });
    kinds.min_by_key(|kind| *kind == CallKind::Read).unwrap_or_default()
}
