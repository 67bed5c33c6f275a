//! Gives the model a subfolder's rules when the work first touches that folder.
//!
//! They go in a message, so that requests only grow. The history says what the model has been told,
//! so this is right after a resume, a rewind or a compaction too.

use std::collections::HashSet;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use agent_loop::{Entry, Hook, HookError, Message, Role, Source, Turn};
use async_trait::async_trait;
use parking_lot::Mutex;

use super::rules::Sources;
use crate::coding::listener::Listener;
use crate::compaction::STANDING_TOPIC;

/// How many words of a prompt or a command are tried as paths.
const MAX_WORDS: usize = 200;
const MAX_WARNINGS: usize = 100;

/// The warnings given so far, since the same files are read at each round.
pub(super) type Warned = Arc<Mutex<HashSet<String>>>;

#[derive(Clone)]
pub(super) struct FolderRules {
    pub(super) sources: Sources,
    pub(super) root: PathBuf,
    /// As of the turn's start, like the rules that are always sent.
    pub(super) has_rules_folder: bool,
    pub(super) warned: Warned,
    pub(super) listener: Listener,
}

impl FolderRules {
    fn is_new(&self, warning: &str) -> bool {
        let mut warned = self.warned.lock();
        warned.len() < MAX_WARNINGS && warned.insert(warning.into())
    }

    /// The paths in the project that the latest calls and prompts name.
    fn touched(&self, turn: &Turn) -> Vec<PathBuf> {
        let messages = turn.history().messages();
        let latest = messages.iter().rposition(|it| it.role() == Role::Assistant).unwrap_or(0);
        let (mut paths, mut words) = (Vec::new(), Vec::new());
        for message in &messages[latest..] {
            for facts in message.results().filter_map(|result| result.facts.as_ref()) {
                paths.extend(facts.paths.iter().cloned());
            }
            for call in message.calls() {
                let command = call.arguments["command"].as_str().unwrap_or_default();
                words.extend(
                    command
                        .split(|one: char| one.is_whitespace() || ";&|<>=()'\"".contains(one))
                        .map(String::from),
                );
            }
            if *message.source() == Source::User {
                let text = message.text();
                words.extend(
                    text.split_whitespace().filter_map(|it| it.strip_prefix('@')).map(String::from),
                );
            }
        }
        let named = words.iter().filter(|word| !word.is_empty()).take(MAX_WORDS);
        paths.extend(named.map(|word| self.sources.folder.join(word)).filter(|path| path.exists()));
        paths.into_iter().map(without_dots).filter(|path| path.starts_with(&self.root)).collect()
    }
}

fn without_dots(path: PathBuf) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
        plain
    })
}

#[async_trait]
impl Hook for FolderRules {
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let touched = self.touched(turn);
        let may_add =
            || self.has_rules_folder || self.sources.other_folder_has_rules(&touched, &self.root);
        if touched.is_empty() || !may_add() {
            return Ok(Vec::new());
        }
        let (rules, history) = (self.sources.gather(touched).await, turn.history());
        let mut entries = Vec::new();
        for (path, text) in rules.files {
            let own_topic = format!("{STANDING_TOPIC}rules:{}", path.display());
            let quoted = format!("## {}\n{}", path.display(), text.replace('\0', "␀"));
            let is_known = match history.last_notice(&own_topic) {
                Some(last_told) => last_told.text().ends_with(&quoted),
                None => history.system().contains(&quoted),
            };
            if !is_known {
                let notice = format!(
                    "Follow these rules too, for the files that they are about.\n\n{quoted}"
                );
                entries.push(Message::notice(own_topic, notice).into());
            }
        }
        for warning in rules.warnings {
            self.listener.tell(&warning);
            if self.is_new(&warning) {
                turn.notify(warning).await;
            }
        }
        Ok(entries)
    }
}
