//! What the editor is shown of one session, live or replayed.

use std::path::PathBuf;
use std::sync::OnceLock;

use agent_coder::{Block, Coder, Entry, Event, Message, Source, Usage};
use agent_session::SessionError;
use agent_session::store::{Body, Record};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::calls::Calls;
use crate::content::{self, fenced};
use crate::params::Capabilities;
use crate::rpc::Peer;

/// The kind of a `session/update`, and its other fields.
pub(crate) type Update = (&'static str, Value);

const USER: &str = "user_message_chunk";
const AGENT: &str = "agent_message_chunk";
const THOUGHT: &str = "agent_thought_chunk";

pub(crate) struct View {
    peer: Peer,
    /// A new session has an id only once its coder has started.
    session_id: OnceLock<String>,
    pub(crate) capabilities: Capabilities,
    pub(crate) folder: PathBuf,
    pub(crate) calls: Mutex<Calls>,
    /// What the turns before the running one used.
    used: Mutex<Usage>,
}

impl View {
    pub(crate) fn new(peer: Peer, capabilities: Capabilities, folder: PathBuf) -> Self {
        Self {
            peer,
            session_id: OnceLock::new(),
            capabilities,
            folder,
            calls: Mutex::default(),
            used: Mutex::default(),
        }
    }

    pub(crate) fn set_session_id(&self, id: String) {
        self.session_id.get_or_init(|| id);
    }

    pub(crate) fn session_id(&self) -> &str {
        self.session_id.get().map_or("", String::as_str)
    }

    /// Counts the replies of a saved session, on every branch.
    pub(crate) fn count_earlier_cost(&self, coder: &Coder) {
        *self.used.lock() += coder.session().usage();
    }

    pub(crate) async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        mut params: Value,
    ) -> Option<T> {
        params["sessionId"] = self.session_id.get()?.as_str().into();
        self.peer.request(method, params).await
    }

    pub(crate) async fn update(&self, kind: &str, mut fields: Value) {
        fields["sessionUpdate"] = kind.into();
        let params = json!({ "sessionId": self.session_id(), "update": fields });
        self.peer.notify("session/update", params).await;
    }

    pub(crate) async fn send_all(&self, updates: impl IntoIterator<Item = Update>) {
        for (kind, fields) in updates {
            self.update(kind, fields).await;
        }
    }

    /// Shows the program's own words in the conversation, set apart from the model's.
    pub(crate) async fn report(&self, language: &str, text: &str) {
        self.send_all([chunk(AGENT, &format!("\n\n{}\n\n", fenced(language, text)))]).await;
    }

    pub(crate) async fn warn(&self, text: &str) {
        match self.capabilities.shows_notices {
            _ if text.is_empty() => {}
            true => self.update("notice", json!({ "severity": "warning", "title": text })).await,
            false => self.report("", text).await,
        }
    }

    pub(crate) async fn show(&self, event: &Event, coder: &Coder) {
        let update = match event {
            Event::TextDelta { text, .. } => Some(chunk(AGENT, text)),
            Event::ReasoningDelta { text, .. } => Some(chunk(THOUGHT, text)),
            Event::Message { message, .. } => return self.calls.lock().expect(message),
            Event::ToolStarted { call, facts, .. } => Some(self.calls.lock().start(call, facts)),
            Event::ToolProgress { call_id, text, .. } => {
                return self.calls.lock().add_output(call_id, text);
            }
            Event::ToolFinished { call, result, .. } => {
                self.calls.lock().finish(Some(call), result)
            }
            Event::Usage { turn, .. } => Some(self.usage(coder, *turn)),
            Event::Result(outcome) => {
                *self.used.lock() += outcome.usage();
                Some(self.usage(coder, Usage::default()))
            }
            Event::Notice { text, .. } => return self.warn(text).await,
            Event::Rebased { reason, .. } => {
                return self.warn(&format!("history changed: {reason}")).await;
            }
            // Text that was sent cannot be taken back.
            Event::Retry { reason, .. } => {
                return self.warn(&format!("{reason}; the reply starts again")).await;
            }
            _ => None,
        };
        self.send_all(update).await;
    }

    pub(crate) async fn show_live_output(&self) {
        let updates = self.calls.lock().take_output();
        self.send_all(updates).await;
    }

    pub(crate) async fn abandon_calls(&self) {
        let updates = self.calls.lock().abandon();
        self.send_all(updates).await;
    }

    /// Shows the current branch from its start, what was compacted away included.
    pub(crate) async fn replay(&self, coder: &Coder) -> Result<(), SessionError> {
        let mut calls = Calls::default();
        let show = |record| self.send_all(updates_of_saved(&record, &mut calls));
        coder.session().read_branch(show).await?;
        self.send_all(calls.abandon()).await;
        self.send_all([self.usage(coder, Usage::default())]).await;
        Ok(())
    }

    /// A window of unknown size has the size 0.
    fn usage(&self, coder: &Coder, mut total: Usage) -> Update {
        total += *self.used.lock();
        let window = coder.session().window_use();
        let mut fields = json!({ "used": window.tokens(), "size": window.window().unwrap_or(0) });
        if let Some(dollars) = total.cost {
            fields["cost"] = json!({ "amount": dollars, "currency": "USD" });
        }
        ("usage_update", fields)
    }
}

fn updates_of_saved(record: &Record, calls: &mut Calls) -> Vec<Update> {
    let mut updates = Vec::new();
    match &record.body {
        Body::Entry(Entry::Message(message)) => {
            updates.extend(calls.abandon());
            updates.extend(chunks_of(message));
            calls.expect(message);
        }
        Body::Entry(Entry::CallStarted { call_id, .. }) => {
            updates.extend(calls.start_saved(call_id))
        }
        Body::Entry(Entry::CallFinished(result)) => updates.extend(calls.finish(None, result)),
        _ => {}
    }
    updates
}

fn chunk(kind: &'static str, text: &str) -> Update {
    (kind, json!({ "content": content::text(text) }))
}

/// The words of the user or the model. A user's texts after the first are attached files.
fn chunks_of(message: &Message) -> Vec<Update> {
    let chunk_of = |(at, block): (usize, &Block)| {
        let (kind, mut fields) = match (message.source(), block) {
            (Source::User, Block::Text(it)) if at == 0 => chunk(USER, &it.text),
            (Source::User, Block::Image(it)) => (USER, json!({ "content": content::image(it) })),
            (Source::Model { .. }, Block::Text(it)) => chunk(AGENT, &it.text),
            (Source::Model { .. }, Block::Reasoning(it)) if !it.text.is_empty() => {
                chunk(THOUGHT, &it.text)
            }
            _ => return None,
        };
        fields["messageId"] = message.id().to_string().into();
        Some((kind, fields))
    };
    message.blocks().iter().enumerate().filter_map(chunk_of).collect()
}
