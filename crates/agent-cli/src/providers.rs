//! The flags that look after providers and run no turn: `--login`, `--logout` and `--list-models`.

use std::sync::Arc;

use agent_coder::{Config, login, logout, save_key};
use agent_config::Models;
use agent_terminal::{Terminal, read_stdin_line};

use crate::Failure;
use crate::flags::ProviderChores;

/// Does the one that was asked for, and returns what to print.
pub(crate) async fn run(
    chores: &ProviderChores,
    named: Option<&str>,
    config: &Arc<Config>,
    terminal: &Terminal,
) -> Result<String, Failure> {
    if let Some(word) = &chores.list_models {
        let table = Models::new(config.clone(), None).table(word.as_deref());
        let none = || Failure::failed("no known model has that in its name; leave the word out");
        return Some(table).filter(|table| !table.is_empty()).ok_or_else(none);
    }
    let report = match (&chores.logout, named) {
        (Some(provider), _) => logout(config, provider)?,
        (None, Some(provider)) if !terminal.can_ask() => {
            save_key(config, provider, &read_stdin_line().await.map_err(Failure::usage)?)?
        }
        (None, provider) => login(config, provider, terminal).await?,
    };
    Ok(report + "\n")
}
