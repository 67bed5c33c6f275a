//! The one fold from entries to messages, shared by live runs, aborts and crash recovery.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    Block, CallId, Content, Edit, EncodingCache, Entry, Message, ModelId, PendingCall, Rebase,
    Request, RequestOptions, ResultStatus, Role, Source, ToolCall, ToolResult, ToolSpec,
};

const OUTCOME_UNKNOWN: &str = "Outcome unknown: the agent stopped while this call was running. \
    It may or may not have had its effect; check before repeating it.";
const NEVER_DECIDED: &str =
    "Denied: this call was waiting for a decision, and the conversation went on without one.";

/// A conversation as the model sees it. Cloning it is cheap.
///
/// After any entry its messages make a valid request. The moment a message with calls arrives,
/// each call gets the result that would be true if nothing more were ever logged, and later
/// entries replace it. So there is no repair step to forget after an abort or a crash.
///
/// It serialises as the shortest list of entries that folds to it.
#[derive(Clone, Debug, Default)]
pub struct History {
    model: Option<ModelId>,
    system: Arc<str>,
    tools: Arc<[ToolSpec]>,
    messages: Arc<Vec<Message>>,
    /// `messages` without facts and details. It is kept in step, so that a request copies nothing.
    for_model: Arc<Vec<Message>>,
    /// The notices among `messages`. Hooks look one up before each request.
    notices: Arc<Vec<Message>>,
    pending: Vec<PendingCall>,
    epoch_start: usize,
    cache: EncodingCache,
}

impl History {
    /// A conversation in which nothing has been said.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes one more entry into account. One that makes no sense here, such as a result for a
    /// call that was never made, changes nothing.
    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Message(message) => self.push(message),
            Entry::CallStarted { call_id } => {
                self.replace_result(ToolResult::from_text(
                    call_id.clone(),
                    ResultStatus::Unknown,
                    OUTCOME_UNKNOWN,
                ));
            }
            Entry::CallFinished(result) => {
                self.replace_result(result.clone());
            }
            Entry::CallDeferred(pending) => {
                let id = pending.call.id.clone();
                if self.replace_result(ToolResult::from_text(
                    id,
                    ResultStatus::Denied,
                    NEVER_DECIDED,
                )) {
                    self.pending.push(pending.clone());
                }
            }
            Entry::Rebase(rebase) => self.rebase(rebase),
        }
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The latest of the messages that is a notice on this topic.
    #[doc(hidden)]
    pub fn last_notice(&self, topic: &str) -> Option<&Message> {
        self.notices.iter().rfind(|notice| notice_topic(notice) == Some(topic))
    }

    /// The calls that wait for a decision. Any new message or rebase denies them.
    pub fn pending(&self) -> &[PendingCall] {
        &self.pending
    }

    /// The model of this epoch, once there has been one.
    pub fn model(&self) -> Option<&ModelId> {
        self.model.as_ref()
    }

    /// The system prompt of this epoch.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// The tools of this epoch.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    /// The position of the first message since the last rebase. The usage recorded in messages
    /// before it describes a prefix that is gone.
    pub fn epoch_start(&self) -> usize {
        self.epoch_start
    }

    /// The request that asks a model to go on from here.
    pub fn request(&self) -> Request {
        Request {
            system: self.system.clone(),
            tools: self.tools.clone(),
            messages: self.for_model.clone(),
            options: RequestOptions::default(),
            cache: self.cache.clone(),
        }
    }

    fn push(&mut self, message: &Message) {
        let added = with_placeholder_results(message);
        if let Some(first) = added.first() {
            self.pending.clear();
            if notice_topic(first).is_some() {
                Arc::make_mut(&mut self.notices).push(first.clone());
            }
            Arc::make_mut(&mut self.for_model).extend(added.iter().map(Message::for_model));
            Arc::make_mut(&mut self.messages).extend(added);
        }
    }

    /// Replaces the result of one call of the latest batch, if there is such a call.
    fn replace_result(&mut self, result: ToolResult) -> bool {
        let answers = |old: &ToolResult| old.call_id == result.call_id;
        let Some(at) = self.messages.last().and_then(|last| last.results().position(answers))
        else {
            return false;
        };
        self.pending.retain(|pending| pending.call.id != result.call_id);
        let copies = [(&mut self.for_model, result.for_model()), (&mut self.messages, result)];
        for (messages, result) in copies {
            if let Some(last) = Arc::make_mut(messages).last_mut() {
                last.blocks_mut()[at] = Block::ToolResult(result);
            }
        }
        true
    }

    fn rebase(&mut self, rebase: &Rebase) {
        self.model = rebase.model.clone().or(self.model.take());
        if let Some(system) = &rebase.system {
            self.system = system.clone();
        }
        if let Some(tools) = &rebase.tools {
            self.tools = tools.clone();
        }
        let messages = Arc::make_mut(&mut self.messages);
        for edit in &rebase.edits {
            apply_edit(messages, edit);
        }
        messages.iter_mut().for_each(drop_reasoning);
        self.for_model = Arc::new(messages.iter().map(Message::for_model).collect());
        let notices = messages.iter().filter(|message| notice_topic(message).is_some());
        self.notices = Arc::new(notices.cloned().collect());
        self.epoch_start = messages.len();
        self.pending.clear();
        self.cache = EncodingCache::default();
    }

    /// The shortest list of entries that folds to it.
    #[doc(hidden)]
    pub fn to_entries(&self) -> Vec<Entry> {
        let as_entries = |message: &Message| match message.role() {
            Role::Tool => message.results().cloned().map(Entry::CallFinished).collect(),
            _ => vec![Entry::Message(message.clone())],
        };
        let mut setup = Rebase::new("start");
        setup.model = self.model.clone();
        setup.system = Some(self.system.clone());
        setup.tools = Some(self.tools.clone());
        let (old, new) = self.messages.split_at(self.epoch_start);
        (old.iter().flat_map(as_entries))
            .chain([setup.into()])
            .chain(new.iter().flat_map(as_entries))
            .chain(self.pending.iter().cloned().map(Entry::CallDeferred))
            .collect()
    }
}

fn notice_topic(message: &Message) -> Option<&str> {
    match message.source() {
        Source::Notice { topic, .. } => Some(topic),
        _ => None,
    }
}

/// What `message` adds to a history: itself, less the blocks that its role cannot have, followed by
/// a placeholder result for each of its calls. A message that is then blank adds nothing.
fn with_placeholder_results(message: &Message) -> Vec<Message> {
    let mut ids = std::collections::HashSet::<CallId>::new();
    let mut is_allowed = |block: &Block| match block {
        Block::Text(_) => message.role() != Role::Tool,
        Block::Image(_) | Block::Document(_) => message.role() == Role::User,
        Block::Reasoning(_) | Block::Vendor(_) => message.role() == Role::Assistant,
        Block::ToolCall(call) => {
            message.role() == Role::Assistant && can_be_sent(call) && ids.insert(call.id.clone())
        }
        Block::ToolResult(_) => false,
    };
    let kept: Vec<&Block> = message.blocks().iter().filter(|block| is_allowed(block)).collect();
    let message = if kept.len() == message.blocks().len() {
        message.clone()
    } else {
        message.with_blocks(kept.into_iter().cloned().collect())
    };
    if message.is_blank() {
        return Vec::new();
    }
    if ids.is_empty() {
        return vec![message];
    }
    let results =
        message.answered_by(message.calls().map(|call| ToolResult::not_started(call.id.clone())));
    vec![message, results]
}

/// [`Message::assistant`] repairs a model's calls, but a damaged log can still hold invalid ones.
fn can_be_sent(call: &ToolCall) -> bool {
    !call.id.as_str().is_empty() && !call.name.is_empty() && call.arguments.is_object()
}

fn apply_edit(messages: &mut Vec<Message>, edit: &Edit) {
    match edit {
        Edit::Remove { range } => drop(messages.drain(snap_to_rounds(messages, range))),
        Edit::Insert { at, message } => {
            drop(
                messages.splice(
                    snap_to_rounds(messages, &(*at..*at)),
                    with_placeholder_results(message),
                ),
            );
        }
        Edit::ClearResults { range, text } => {
            let range = snap_to_rounds(messages, range);
            for message in &mut messages[range] {
                clear_results(message, text);
            }
        }
    }
}

/// Moves each end of `range` so that it does not part calls from their results.
fn snap_to_rounds(messages: &[Message], range: &Range<usize>) -> Range<usize> {
    let snap = |at: usize| match messages.get(at) {
        Some(message) if message.role() == Role::Tool => at + 1,
        Some(_) => at,
        None => messages.len(),
    };
    snap(range.start)..snap(range.end.max(range.start))
}

fn clear_results(message: &mut Message, text: &str) {
    let is_longer = |result: &ToolResult| {
        let size = |part: &Content| part.as_text().map_or(text.len() + 1, str::len);
        result.content.iter().map(size).sum::<usize>() > text.len()
    };
    if !message.results().any(is_longer) {
        return;
    }
    for block in message.blocks_mut() {
        if let Block::ToolResult(result) = block
            && is_longer(result)
        {
            result.content = [Content::text(text)].into();
        }
    }
}

fn drop_reasoning(message: &mut Message) {
    let needs_old_prefix = |block: &Block| match block {
        Block::Reasoning(_) => true,
        Block::Text(text) => text.vendor_data.is_some(),
        Block::ToolCall(call) => call.vendor_data.is_some(),
        Block::Vendor(block) => !block.is_emptied(),
        Block::Image(_) | Block::Document(_) | Block::ToolResult(_) => false,
    };
    if !message.blocks().iter().any(needs_old_prefix) {
        return;
    }
    message.blocks_mut().retain_mut(|block| {
        match block {
            Block::Text(text) => text.vendor_data = None,
            Block::ToolCall(call) => call.vendor_data = None,
            // It stays, since it may be all that its message holds.
            Block::Vendor(block) => *block.vendor_data = serde_json::json!({}),
            _ => {}
        }
        !matches!(block, Block::Reasoning(_))
    });
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        self.to_entries() == other.to_entries()
    }
}

impl<E: std::borrow::Borrow<Entry>> FromIterator<E> for History {
    fn from_iter<I: IntoIterator<Item = E>>(entries: I) -> Self {
        let mut history = Self::new();
        entries.into_iter().for_each(|entry| history.apply(entry.borrow()));
        history
    }
}

impl Serialize for History {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_entries().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for History {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Vec::<Entry>::deserialize(deserializer)?.into_iter().collect())
    }
}
