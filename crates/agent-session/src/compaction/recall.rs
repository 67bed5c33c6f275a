//! The tool that searches what compaction took out of the window.

use std::collections::HashSet;

use agent_loop::{Entry, Role, Tool, Turn, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::journal::{ChildJournal, Journal};
use crate::store::{Body, Log};

const NAME: &str = "recall";
const MATCHES_PER_PAGE: usize = 10;
const BYTES_AROUND_MATCH: usize = 400;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Exact text, in any case.
    query: String,
    /// Matches to skip.
    #[serde(default)]
    skip: usize,
}

/// The `recall` tool: it searches all that was said on the current branch of its session.
pub fn recall() -> impl Tool {
    let description = "Search earlier messages and tool output that were dropped from the context.";
    tool(NAME, description, |search: Search, cx| async move {
        let own = cx.get::<ChildJournal>().map(|child| &child.0);
        let journal = own.or(cx.get::<Journal>()).ok_or("`recall` works only in a session.")?;
        if search.query.trim().is_empty() {
            return Err("`query` is empty; give the text to look for.".into());
        }
        let log = journal.with_log(|log| log.clone());
        Ok(tokio::task::spawn_blocking(move || page(&log, &search)).await?)
    })
    .read_only()
}

/// Whether the model has this tool in `turn`.
pub(super) fn is_offered(turn: &Turn) -> bool {
    turn.history().tools().iter().any(|tool| tool.name == NAME)
}

fn page(log: &Log, search: &Search) -> String {
    let query = fold_case(search.query.trim());
    let found = texts(log).flat_map(|(label, text)| {
        excerpts(&text, &query).into_iter().map(move |excerpt| format!("[{label}]\n{excerpt}"))
    });
    let mut found = found.skip(search.skip);
    let mut page: Vec<String> = found.by_ref().take(MATCHES_PER_PAGE).collect();
    if page.is_empty() {
        return "No match. Try fewer or other words.".into();
    }
    if found.next().is_some() {
        page.push(format!("There are more: call again with skip={}.", search.skip + page.len()));
    }
    page.join("\n\n")
}

/// Everything said, oldest first, except this tool's own searches and findings.
fn texts(log: &Log) -> impl Iterator<Item = (String, String)> {
    let mut own_calls = HashSet::new();
    log.branch().into_iter().filter_map(move |record| match &record.body {
        Body::Entry(Entry::Message(message)) => {
            let mut text = message.text();
            for call in message.calls() {
                if call.name == NAME {
                    own_calls.insert(&call.id);
                } else {
                    text += &format!("\n{} {}", call.name, call.arguments);
                }
            }
            let speaker = if message.role() == Role::Assistant { "you" } else { "user" };
            Some((format!("entry {}, {speaker}", record.seq), text))
        }
        Body::Entry(Entry::CallFinished(result)) if !own_calls.contains(&result.call_id) => {
            Some((format!("entry {}, tool output", record.seq), result.text()))
        }
        _ => None,
    })
}

/// The surroundings of each match. One that an earlier excerpt shows is not shown again.
fn excerpts(text: &str, folded_query: &str) -> Vec<String> {
    let (mut excerpts, mut shown_until) = (Vec::new(), 0);
    for (at, found) in fold_case(text).match_indices(folded_query) {
        if at >= shown_until {
            let start = text.floor_char_boundary(at.saturating_sub(BYTES_AROUND_MATCH));
            shown_until = text.floor_char_boundary(at + found.len() + BYTES_AROUND_MATCH);
            excerpts.push(text[start..shown_until].to_owned());
        }
    }
    excerpts
}

/// Lower case wherever that keeps a character's length, so that positions stay valid.
fn fold_case(text: &str) -> String {
    let fold = |letter: char| {
        letter.to_lowercase().next().filter(|lower| lower.len_utf8() == letter.len_utf8())
    };
    text.chars().map(|letter| fold(letter).unwrap_or(letter)).collect()
}
