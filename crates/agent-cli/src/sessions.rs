//! `agent sessions`.

use agent_coder::{CoderError, SavedSessions, WhichSession};
use agent_session::commands::list_line;
use agent_session::store::export;
use agent_terminal::{Exit, Terminal};

use crate::Failure;
use crate::flags::{ExportFormat, SessionChore};

pub(crate) async fn run(
    chore: &SessionChore,
    saved: &SavedSessions,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    match chore {
        SessionChore::List { all, limit } => {
            let limit = limit.get() as usize;
            let listed =
                if *all { saved.list_all(limit).await? } else { saved.list(limit).await? };
            for summary in &listed {
                let place = all.then(|| format!("  [{}]", summary.header.owner));
                terminal.print(format!("{}{}\n", list_line(summary), place.unwrap_or_default()));
            }
            if listed.is_empty() {
                terminal.warn("no session is saved here; --all lists those of every folder");
            }
        }
        SessionChore::Show { id } | SessionChore::Export { id, .. } => {
            let log =
                saved.read(&id.clone().map_or(WhichSession::Latest, WhichSession::Id)).await?;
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
