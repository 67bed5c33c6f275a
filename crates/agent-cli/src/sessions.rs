//! `agent sessions`.

use agent_coder::{CoderError, SavedSessions, WhichSession};
use agent_session::commands::list_line;
use agent_session::store::{Summary, export};
use agent_terminal::{Exit, Output, Terminal};
use serde_json::{Value, json};

use crate::Failure;
use crate::flags::{ExportFormat, SessionChore};

pub(crate) async fn run(
    chore: &SessionChore,
    saved: &SavedSessions,
    default_output: Output,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    match chore {
        SessionChore::List { all, limit, output } => {
            let limit = limit.get() as usize;
            let listed =
                if *all { saved.list_all(limit).await? } else { saved.list(limit).await? };
            let line = |summary: &Summary| {
                let place = all.then(|| format!("  [{}]", summary.header.owner));
                format!("{}{}\n", list_line(summary), place.unwrap_or_default())
            };
            match output.unwrap_or(default_output) {
                Output::Json => {
                    terminal.print(format!("{}\n", Value::from_iter(listed.iter().map(as_json))))
                }
                Output::Jsonl => {
                    listed.iter().for_each(|it| terminal.print(format!("{}\n", as_json(it))))
                }
                _ if listed.is_empty() => {
                    terminal.warn("no session is saved here; --all lists those of every folder");
                }
                _ => listed.iter().for_each(|it| terminal.print(line(it))),
            }
        }
        SessionChore::Import { file, id } => {
            terminal.print(format!("{}\n", saved.import(file, id.clone()).await?));
        }
        SessionChore::Show { id } | SessionChore::Export { id, .. } => {
            let log =
                saved.read(&id.clone().map_or(WhichSession::Latest, WhichSession::Prefix)).await?;
            log.dropped.iter().for_each(|dropped| terminal.warn(dropped));
            let text = match chore {
                SessionChore::Export { format: ExportFormat::Jsonl, .. } => export::jsonl(&log),
                _ => export::markdown(&log),
            };
            let failed = |error| Failure::failed(format!("cannot write to stdout: {error}"));
            terminal.try_print(&text).map_err(failed)?;
        }
        SessionChore::Delete { ids } => {
            match saved.delete(ids, |id| terminal.print(format!("Deleted {id}.\n"))).await {
                Err(warning @ CoderError::Prune(_)) => terminal.warn(warning),
                deleted => deleted?,
            }
        }
    }
    Ok(Exit::Completed)
}

fn as_json(Summary { header, updated, .. }: &Summary) -> Value {
    json!({
        "id": header.id, "title": header.title, "folder": header.owner,
        "created": header.created, "updated": updated,
    })
}
