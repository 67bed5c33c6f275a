//! The tool that searches what compaction took out of the window.

use std::collections::HashSet;

use agent_loop::{CallId, Entry, Role, Tool, Turn, tool};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::journal::{ChildJournal, Journal};
use crate::store::{Body, Record};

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
        let (mut branch, mut findings) = (journal.branch().await?, Findings::new(search));
        while !findings.has_more()
            && let Some(records) = branch.try_next().await?
        {
            findings = tokio::task::spawn_blocking(move || findings.search(&records)).await?;
        }
        Ok(findings.into_page())
    })
    .read_only()
}

/// Whether the model has this tool in `turn`.
pub(super) fn is_offered(turn: &Turn) -> bool {
    turn.history().tools().iter().any(|tool| tool.name == NAME)
}

/// A search that is under way.
#[derive(Default)]
struct Findings {
    folded_query: String,
    skip: usize,
    skipped: usize,
    /// How many entries have been searched. Unlike a `seq`, this does not count notes.
    entries: usize,
    /// A page of them, and one more if there are more.
    matches: Vec<String>,
    own_calls: HashSet<CallId>,
}

impl Findings {
    fn new(Search { query, skip }: Search) -> Self {
        let folded_query = fold_case(query.trim());
        Self { folded_query, skip, ..Self::default() }
    }

    fn has_more(&self) -> bool {
        self.matches.len() > MATCHES_PER_PAGE
    }

    fn search(mut self, records: &[Record]) -> Self {
        for record in records {
            let Some((label, text)) = self.text_of(record) else { continue };
            self.entries += 1;
            for excerpt in excerpts(&text, &self.folded_query) {
                if self.skipped < self.skip {
                    self.skipped += 1;
                    continue;
                }
                self.matches.push(format!("[entry {}, {label}]\n{excerpt}", self.entries));
                if self.has_more() {
                    return self;
                }
            }
        }
        self
    }

    /// Who said it and what, unless it is one of this tool's own searches or findings.
    fn text_of(&mut self, record: &Record) -> Option<(&'static str, String)> {
        match &record.body {
            Body::Entry(Entry::Message(message)) => {
                let mut text = message.text();
                for call in message.calls() {
                    if call.name == NAME {
                        self.own_calls.insert(call.id.clone());
                    } else {
                        text += &format!("\n{} {}", call.name, call.arguments);
                    }
                }
                Some((if message.role() == Role::Assistant { "you" } else { "user" }, text))
            }
            Body::Entry(Entry::CallFinished(result))
                if !self.own_calls.contains(&result.call_id) =>
            {
                Some(("tool output", result.text()))
            }
            _ => None,
        }
    }

    fn into_page(mut self) -> String {
        if self.matches.is_empty() {
            return "No match. Try fewer or other words.".into();
        }
        if let Some(one_too_many) = self.matches.get_mut(MATCHES_PER_PAGE) {
            let skip = self.skip + MATCHES_PER_PAGE;
            *one_too_many = format!("There are more: call again with skip={skip}.");
        }
        self.matches.join("\n\n")
    }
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
