//! What the editor's menus offer: modes, the model, its thinking level and slash commands.

use agent_coder::providers::Thinking;
use agent_coder::{Coder, Command, Mode, ModelId};
use serde_json::{Value, json};

use crate::rpc::{Code, Error};

pub(crate) const MODE: &str = "mode";
const MODEL: &str = "model";
const THINKING: &str = "thinking";
/// Leaves the thinking level to the settings, or else to the model.
const DEFAULT_LEVEL: &str = "default";

/// The editor starts, switches and leaves sessions itself, and cannot hide a key as it is typed.
const TERMINAL_COMMANDS: [&str; 5] = ["clear", "resume", "exit", "quit", "login"];

pub(crate) fn remove_terminal_commands(coder: &Coder) {
    TERMINAL_COMMANDS.iter().for_each(|name| coder.commands().remove(name));
}

pub(crate) fn commands(coder: &Coder) -> Value {
    let describe = |command: &Command| {
        let mut entry = json!({ "name": command.name(), "description": command.summary() });
        if let Some((_, arguments)) = command.usage().split_once(' ') {
            entry["input"] = json!({ "hint": arguments });
        }
        entry
    };
    coder.commands().list().iter().map(describe).collect()
}

/// The modes, for an editor that does not know of options.
pub(crate) fn modes(coder: &Coder) -> Value {
    json!({ "currentModeId": coder.mode(), "availableModes": each_mode("id") })
}

fn each_mode(key: &str) -> Value {
    Mode::ALL
        .iter()
        .map(|mode| json!({ key: mode, "name": mode, "description": mode.meaning() }))
        .collect()
}

pub(crate) fn options(coder: &Coder) -> Value {
    let mode = select(MODE, "Mode", "mode", coder.mode().as_str(), each_mode("value"));
    [Some(mode), Some(model(coder)), thinking(coder)].into_iter().flatten().collect()
}

fn model(coder: &Coder) -> Value {
    let (current, mut all) =
        (coder.model(), Vec::from_iter(coder.models().into_iter().map(|it| it.id)));
    if !all.contains(&current) {
        all.insert(0, current.clone());
    }
    select(MODEL, "Model", "model", &current.to_string(), all.iter().map(choice).collect())
}

fn thinking(coder: &Coder) -> Option<Value> {
    let (current, mut levels) = (coder.thinking(), coder.thinking_levels());
    levels.extend(current.filter(|it| !levels.contains(it)));
    let names = [DEFAULT_LEVEL].into_iter().chain(levels.iter().map(|it| it.as_str()));
    let current = current.map_or(DEFAULT_LEVEL, Thinking::as_str);
    (!levels.is_empty()).then(|| {
        select(THINKING, "Thinking", "thought_level", current, names.map(choice).collect())
    })
}

fn choice(value: impl ToString) -> Value {
    json!({ "value": value.to_string(), "name": value.to_string() })
}

fn select(id: &str, name: &str, category: &str, current: &str, choices: Value) -> Value {
    json!({ "type": "select", "id": id, "name": name, "category": category, "currentValue": current, "options": choices })
}

pub(crate) async fn set(coder: &Coder, option: &str, value: &str) -> Result<(), Error> {
    match option {
        MODE => coder.set_mode(value.parse().map_err(|why| Code::InvalidParams.because(why))?),
        MODEL => {
            let misfit = || Code::InvalidParams.because("name a model as PROVIDER/NAME");
            let (provider, name) = value.split_once('/').ok_or_else(misfit)?;
            let id = ModelId::new(provider, name);
            // The model in use may be one that cannot be named anew, such as the demo.
            if id != coder.model() {
                coder.set_model(&id).await?;
            }
        }
        THINKING => {
            let level = (value != DEFAULT_LEVEL).then(|| value.parse()).transpose();
            coder.set_thinking(level.map_err(|why| Code::InvalidParams.because(why))?).await?;
        }
        _ => return Err(Code::InvalidParams.because(format!("there is no option `{option}`"))),
    }
    Ok(())
}
