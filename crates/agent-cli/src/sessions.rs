//! `agent sessions`, and finding the session that a flag means.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use agent_config::Folders;
use agent_session::checkpoint::prune;
use agent_session::commands::list_line;
use agent_session::store::{self, FileStore, Header, ListQuery, SessionId, Store, export};
use agent_session::sub_agent::owner_of_children;
use agent_terminal::{Exit, Terminal};

use crate::Failure;
use crate::flags::{ExportFormat, SessionChore};

pub(crate) async fn run(
    chore: &SessionChore,
    folder: &Path,
    folders: &Folders,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let store = FileStore::new(folders.sessions());
    match chore {
        SessionChore::List { all, limit } => {
            let listed = store.list(&query((!all).then(|| owner(folder)), limit.get())).await?;
            for summary in &listed {
                let place =
                    if *all { format!("  [{}]", summary.header.owner) } else { String::new() };
                terminal.print(format!("{}{place}\n", list_line(summary)));
            }
            if listed.is_empty() {
                terminal.warn("no session is saved here; --all lists those of every folder");
            }
        }
        SessionChore::Show { id } | SessionChore::Export { id, .. } => {
            let log = store.read(&find(&store, id.as_ref(), folder).await?.id).await?;
            log.dropped.iter().for_each(|dropped| terminal.warn(dropped));
            let as_jsonl =
                matches!(chore, SessionChore::Export { format: ExportFormat::Jsonl, .. });
            write_out(
                &if as_jsonl { export::jsonl(&log) } else { export::markdown(&log) },
                terminal,
            )?;
        }
        SessionChore::Delete { ids } => {
            for prefix in ids {
                let id = store::find(&store, prefix.as_str()).await?.header.id;
                store.delete(&id).await?;
                for child in store.list(&query(Some(owner_of_children(&id)), u32::MAX)).await? {
                    store.delete(&child.header.id).await?;
                }
                terminal.print(format!("Deleted {id}.\n"));
            }
            if let Err(why) = prune(&folders.checkpoints(), &store).await {
                terminal.warn(format!("some checkpoints stay until the next delete: {why}"));
            }
        }
    }
    Ok(Exit::Completed)
}

/// Unlike [`Terminal::print`], this fails on a full disk: the user may delete the original next.
fn write_out(text: &str, terminal: &Terminal) -> Result<(), Failure> {
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        terminal.print(text);
    } else if let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        return Err(Failure::failed(format!("cannot write to stdout: {error}")));
    }
    Ok(())
}

/// The session whose id starts with `prefix`, or without one the latest of `folder`.
pub(crate) async fn find(
    store: &FileStore,
    prefix: Option<&SessionId>,
    folder: &Path,
) -> Result<Header, Failure> {
    if let Some(prefix) = prefix {
        return Ok(store::find(store, prefix.as_str()).await?.header);
    }
    let latest = store.list(&query(Some(owner(folder)), 1)).await?.pop();
    let none =
        || Failure::usage("this folder has no saved session; see `agent sessions list --all`");
    Ok(latest.ok_or_else(none)?.header)
}

/// A session belongs to the folder in which it began.
pub(crate) fn owner(folder: &Path) -> String {
    folder.display().to_string()
}

fn query(owner: Option<String>, limit: u32) -> ListQuery {
    let mut query = ListQuery::new(limit as usize);
    query.owner = owner;
    query
}
