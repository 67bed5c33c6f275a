//! Commands that name, list and switch sessions.

use agent_loop::Timestamp;

use super::{Action, Command, CommandError, Invocation, Picked};
use crate::store::{self, ListQuery, Summary};
use crate::{Session, SessionError};

const MAX_LISTED: usize = 20;

pub(crate) fn all() -> [Command; 3] {
    [
        Command::new("sessions", "List the latest saved sessions", |it| async move {
            let lines: Vec<String> = latest(&it.session).await?.iter().map(list_line).collect();
            Ok(Action::Show(if lines.is_empty() {
                "No session is saved yet.".into()
            } else {
                lines.join("\n")
            }))
        })
        .allow_during_turn(),
        Command::new("resume [ID]", "Go on with a saved session", resume),
        Command::new("name TEXT", "Name this session", |it| async move {
            if it.arguments.is_empty() {
                return Err("give the name: /name TEXT".into());
            }
            it.session.set_title(&it.arguments).await?;
            Ok(Action::Show(format!(
                "This session is now named \"{}\".",
                crate::excerpt(&it.arguments)
            )))
        })
        .allow_during_turn(),
    ]
}

async fn resume(it: Invocation) -> Result<Action, CommandError> {
    let chosen = if it.arguments.is_empty() {
        let mut others = latest(&it.session).await?;
        others.retain(|summary| summary.header.id != it.session.id());
        if others.is_empty() {
            return Ok(Action::Show("There is no other session to resume.".into()));
        }
        let lines: Vec<String> = others.iter().map(list_line).collect();
        match it.ui.pick("Resume which session?", &lines).await {
            Picked::Choice(at) if at < others.len() => others.swap_remove(at),
            Picked::CannotAsk => {
                return Ok(Action::Show(format!("{}\nName one: /resume ID", lines.join("\n"))));
            }
            _ => return Ok(Action::Nothing),
        }
    } else {
        let store = it.session.settings().store.as_ref().ok_or(SessionError::NoStore)?;
        store::find(store.as_ref(), &it.arguments).await?
    };
    it.session.switch_to(&chosen.header.id).await?;
    let dropped = it.session.take_dropped().map(|text| format!("\n{text}")).unwrap_or_default();
    Ok(Action::Switched(format!("Resumed {}: {}{dropped}", chosen.header.id, chosen.header.title)))
}

async fn latest(session: &Session) -> Result<Vec<Summary>, SessionError> {
    let settings = session.settings();
    let query = ListQuery { owner: settings.owner.clone(), ..ListQuery::new(MAX_LISTED) };
    Ok(settings.store.as_ref().ok_or(SessionError::NoStore)?.list(&query).await?)
}

/// A session on one line: its id, how long ago it changed, and its title.
pub fn list_line(summary: &Summary) -> String {
    let minutes = Timestamp::now().as_millis().saturating_sub(summary.updated.as_millis()) / 60_000;
    let age = match minutes {
        0 => "just now".into(),
        1..120 => format!("{minutes} min ago"),
        120..2880 => format!("{} h ago", minutes / 60),
        _ => format!("{} days ago", minutes / 1440),
    };
    format!("{:<16}  {age:<12} {}", summary.header.id.as_str(), summary.header.title)
}
