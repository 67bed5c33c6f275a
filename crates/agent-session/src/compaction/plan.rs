//! Where to cut and what to carry over. These are decisions only: no model is asked here.

use std::collections::HashSet;

use agent_loop::{Block, Edit, Message, Role, Source, cap_text};

use super::estimate::{BYTES_PER_TOKEN, of_message};

/// A notice whose topic starts with this states a fact that holds until the next notice of that
/// topic. Compaction keeps the latest of each.
pub(crate) const STANDING_TOPIC: &str = "context:";
/// The most that stays of a user's message that is too long to stay whole.
const MAX_SHORTENED_TOKENS: u64 = 1000;

/// What a summary does to one of the messages that it covers.
#[derive(Clone, PartialEq)]
pub(super) enum Retention {
    Removed,
    Kept,
    /// Replaced by its start and end, which is where people say what to do with a long paste.
    Shortened(Message),
}

impl Retention {
    /// The tokens that `message` takes afterwards.
    pub(super) fn size_of(&self, message: &Message) -> u64 {
        match self {
            Self::Removed => 0,
            Self::Kept => of_message(message),
            Self::Shortened(ends) => of_message(ends),
        }
    }
}

/// Where the recent part begins: the newest whole rounds that fit in `tokens`.
pub(super) fn recent_start(messages: &[Message], tokens: u64) -> usize {
    let mut start = messages.len();
    let mut size = 0;
    for (at, message) in messages.iter().enumerate().rev() {
        size += of_message(message);
        if size > tokens {
            break;
        }
        if message.role() != Role::Tool {
            start = at;
        }
    }
    start
}

/// Where the part that the model has yet to answer begins: its last calls with their results, and
/// all that was said since.
pub(super) fn unanswered_start(messages: &[Message]) -> usize {
    match messages.iter().rposition(|message| message.role() == Role::Assistant) {
        Some(at) if messages[at].calls().next().is_some() => at,
        _ => messages.len().saturating_sub(1),
    }
}

/// What a summary does to each message before `end`.
///
/// It keeps the latest notice of each standing topic, and the user's latest message. The user's
/// other messages share `user_tokens`: the oldest get up to half, since they often set the ground
/// rules, and the newest get the rest.
pub(super) fn retentions(messages: &[Message], end: usize, user_tokens: u64) -> Vec<Retention> {
    let mut retentions = vec![Retention::Removed; messages.len()];
    let mut topics = HashSet::new();
    for (at, message) in messages.iter().enumerate().rev() {
        if let Source::Notice { topic, .. } = message.source()
            && topic.starts_with(STANDING_TOPIC)
            && topics.insert(topic)
        {
            retentions[at] = Retention::Kept;
        }
    }
    let mut from_user: Vec<usize> =
        (0..messages.len()).filter(|&at| *messages[at].source() == Source::User).collect();
    if let Some(latest) = from_user.pop() {
        retentions[latest] = Retention::Kept;
    }
    from_user.retain(|&at| at < end);

    let mut used = 0;
    let oldest = from_user.iter().map(|&at| (at, user_tokens / 2));
    let newest = from_user.iter().rev().map(|&at| (at, user_tokens));
    for (at, limit) in oldest.chain(newest) {
        let message = &messages[at];
        let others = used - retentions[at].size_of(message);
        let is_long = of_message(message) > user_tokens / 2;
        let cut = is_long.then(|| Retention::Shortened(shorten(message, user_tokens / 4)));
        let fits = |retention: &Retention| others + retention.size_of(message) <= limit;
        if let Some(retention) = [Retention::Kept].into_iter().chain(cut).find(fits) {
            used = others + retention.size_of(message);
            retentions[at] = retention;
        }
    }
    retentions.truncate(end);
    retentions
}

fn shorten(message: &Message, tokens: u64) -> Message {
    let texts = message.blocks().iter().map(|block| match block {
        Block::Text(text) => text.text.as_str(),
        Block::Document(_) => "[a PDF]",
        _ => "[an image]",
    });
    let bytes = tokens.min(MAX_SHORTENED_TOKENS) * BYTES_PER_TOKEN;
    let text = texts.collect::<Vec<_>>().join("\n");
    message.with_blocks(vec![Block::text(cap_text(&text, bytes as usize))])
}

/// The edits that put `summary` in place of the removed messages. They refer to positions and do
/// not copy the kept messages, which keeps the log small.
pub(super) fn replace_with(summary: Message, retentions: &[Retention]) -> Vec<Edit> {
    let mut edits = vec![Edit::insert(retentions.len(), summary)];
    // Last first, so that each edit leaves the positions of the next as they were.
    let mut end = retentions.len();
    for run in
        retentions.chunk_by(|a, b| *a == Retention::Removed && *b == Retention::Removed).rev()
    {
        let start = end - run.len();
        if run[0] != Retention::Kept {
            edits.push(Edit::remove(start..end));
        }
        if let Retention::Shortened(ends) = &run[0] {
            edits.push(Edit::insert(start, ends.clone()));
        }
        end = start;
    }
    edits
}
