//! Setting up a key: asking for it, trying it, and saving it.

use std::sync::Arc;

use agent_config::{Config, ModelSwitch, Models};
use agent_loop::{ErrorKind, ModelId, RunError};
use agent_session::commands::{Action, Command, Picked};

use crate::status::test_request;
use crate::{CoderError, Person};

/// Asks `person` for a provider, unless one is given, and for its key. The key is tried with one
/// small request, and saved. Returns what to tell them.
#[doc(hidden)]
pub async fn login(
    config: &Arc<Config>,
    provider: Option<&str>,
    person: &dyn Person,
) -> Result<String, CoderError> {
    let provider = choose_provider(config, provider, person).await?;
    let key = ask_for_key(&Models::new(config.clone(), None), &provider, person).await?;
    save_key(config, &provider, &key)
}

/// Saves a key without trying it. Returns what to tell the user.
#[doc(hidden)]
pub fn save_key(config: &Arc<Config>, provider: &str, key: &str) -> Result<String, CoderError> {
    let file = config.save_key(provider, key)?;
    let saved = format!("The key of {provider} is saved in {}.", file.display());
    Ok(match Models::new(config.clone(), None).outranks_saved_key(provider) {
        Some(caveat) => format!("{saved} {caveat}"),
        None => saved,
    })
}

/// Deletes a saved key. Returns what to tell the user.
#[doc(hidden)]
pub fn logout(config: &Config, provider: &str) -> Result<String, CoderError> {
    Ok(match config.forget_key(provider)? {
        true => format!("The key of {provider} is forgotten."),
        false => format!("No key of {provider} was saved."),
    })
}

/// If no provider is set up, offers `person` to log in or to try the demo model. Returns whether
/// there is a provider now.
#[doc(hidden)]
pub async fn offer_login(config: &Arc<Config>, person: &dyn Person) -> bool {
    let choices = ["Set up an API key", "Try the offline demo model"].map(String::from);
    while Models::none_is_set_up(config) {
        if person.pick("No model is set up yet.", &choices).await != Picked::Choice(0) {
            return false;
        }
        person.warn(&login(config, None, person).await.unwrap_or_else(|error| error.to_string()));
    }
    true
}

/// `/login`, which also switches to that provider unless the session is on it already.
pub(crate) fn command(
    config: Arc<Config>,
    switch: Arc<ModelSwitch>,
    person: Arc<dyn Person>,
) -> Command {
    Command::new("login [PROVIDER]", "Save a provider's key, and use it", move |it| {
        let (config, switch, person) = (config.clone(), switch.clone(), person.clone());
        async move {
            if it.arguments.contains(char::is_whitespace) {
                return Err("name only the provider; the key is asked for next".into());
            }
            let named = Some(it.arguments.as_str()).filter(|name| !name.is_empty());
            let provider = choose_provider(&config, named, &*person).await?;
            let key = ask_for_key(&switch.models(), &provider, &*person).await?;
            let saved = save_key(&config, &provider, &key)?;
            let current = it.session.provider().model().id.clone();
            let id =
                if current.provider == provider { current } else { ModelId::new(provider, "") };
            Ok(Action::Show(match switch.switch_to(&it.session, &id).await {
                Ok(()) => {
                    format!("{saved}\nThe model is now {}.", it.session.provider().model().id)
                }
                Err(why) => format!("{saved}\nThe model stays, since {why}"),
            }))
        }
    })
}

async fn choose_provider(
    config: &Config,
    named: Option<&str>,
    person: &dyn Person,
) -> Result<String, CoderError> {
    if let Some(name) = named {
        return Ok(config.provider_name(name)?.into());
    }
    let names = config.providers_that_take_keys();
    match person.pick("Whose key is it?", &names).await {
        Picked::Choice(at) if at < names.len() => Ok(names[at].clone()),
        Picked::CannotAsk => Err(CoderError::invalid(format!("name one of {}", names.join(", ")))),
        _ => Err(CoderError::NoKeySaved("no provider was picked".into())),
    }
}

/// A key that works, or that `person` wants saved though it could not be tried.
async fn ask_for_key(
    models: &Models,
    provider: &str,
    person: &dyn Person,
) -> Result<String, CoderError> {
    let key = person.secret(&format!("Paste the API key of {provider}. It is not shown.")).await;
    let key = key.ok_or_else(|| CoderError::NoKeySaved("none was given".into()))?;
    Config::check_key(&key)?;
    let trouble = match models.with_key(provider, &key).await {
        Ok(model) => match test_request(Arc::new(model)).await? {
            None => return Ok(key),
            Some(failed) => match failed.error() {
                Some(RunError::Provider(error)) if error.kind == ErrorKind::Auth => {
                    return Err(CoderError::NoKeySaved(error.to_string()));
                }
                _ => failed.explanation().to_owned(),
            },
        },
        Err(error) => error.to_string(),
    };
    match person.confirm("The key could not be tried. Save it anyway?", &trouble).await {
        true => Ok(key),
        false => Err(CoderError::NoKeySaved(trouble)),
    }
}
