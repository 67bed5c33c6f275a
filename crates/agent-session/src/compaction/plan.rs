//! Where to cut and what to carry over. These are decisions only: no model is asked here.

use std::collections::HashSet;

use agent_loop::{Block, Edit, Message, Role, Source, cap_text};

use super::estimate::{BYTES_PER_TOKEN, of_message};

/// A notice whose topic starts with this states a fact that holds until the next notice of that
/// topic. Compaction keeps the latest of each.
pub(crate) const STANDING_TOPIC: &str = "context:";
/// The most that stays of a user's message that is too long to stay whole.
const MAX_CUT_TOKENS: u64 = 1000;

/// What a summary does to one of the messages that it covers.
#[derive(Clone, PartialEq)]
pub(super) enum Fate {
    Leaves,
    Stays,
    /// This takes its place: its two ends, which is where people say what to do with a long paste.
    Cut(Message),
}

impl Fate {
    /// The tokens that `message` takes afterwards.
    pub(super) fn size_of(&self, message: &Message) -> u64 {
        match self {
            Self::Leaves => 0,
            Self::Stays => of_message(message),
            Self::Cut(ends) => of_message(ends),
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

/// The fate of each message before `end`.
///
/// What stays is the latest standing notices, the user's latest message, and within `user_tokens`
/// the user's other messages: half for the oldest, where the ground rules are, then the newest.
pub(super) fn fates(messages: &[Message], end: usize, user_tokens: u64) -> Vec<Fate> {
    let mut fates = vec![Fate::Leaves; messages.len()];
    let mut topics = HashSet::new();
    for (at, message) in messages.iter().enumerate().rev() {
        if let Source::Notice { topic, .. } = message.source()
            && topic.starts_with(STANDING_TOPIC)
            && topics.insert(topic)
        {
            fates[at] = Fate::Stays;
        }
    }
    let mut from_user: Vec<usize> =
        (0..messages.len()).filter(|&at| *messages[at].source() == Source::User).collect();
    if let Some(latest) = from_user.pop() {
        fates[latest] = Fate::Stays;
    }
    from_user.retain(|&at| at < end);

    let mut used = 0;
    let oldest = from_user.iter().map(|&at| (at, user_tokens / 2));
    let newest = from_user.iter().rev().map(|&at| (at, user_tokens));
    for (at, limit) in oldest.chain(newest) {
        let message = &messages[at];
        let others = used - fates[at].size_of(message);
        let is_long = of_message(message) > user_tokens / 2;
        let cut = is_long.then(|| Fate::Cut(ends_of(message, user_tokens / 4)));
        let fits = |fate: &Fate| others + fate.size_of(message) <= limit;
        if let Some(fate) = [Fate::Stays].into_iter().chain(cut).find(fits) {
            used = others + fate.size_of(message);
            fates[at] = fate;
        }
    }
    fates.truncate(end);
    fates
}

fn ends_of(message: &Message, tokens: u64) -> Message {
    let texts = message.blocks().iter().map(|block| match block {
        Block::Text(text) => text.text.as_str(),
        _ => "[an image]",
    });
    let bytes = tokens.min(MAX_CUT_TOKENS) * BYTES_PER_TOKEN;
    let text = texts.collect::<Vec<_>>().join("\n");
    message.with_blocks(vec![Block::text(cap_text(&text, bytes as usize))])
}

/// The edits that put `summary` in place of all that leaves. They name what stays by its position
/// and do not copy it, which keeps the log small.
pub(super) fn replace_with(summary: Message, fates: &[Fate]) -> Vec<Edit> {
    let mut edits = vec![Edit::insert(fates.len(), summary)];
    // Last first, so that each edit leaves the positions of the next as they were.
    let mut end = fates.len();
    for run in fates.chunk_by(|a, b| *a == Fate::Leaves && *b == Fate::Leaves).rev() {
        let start = end - run.len();
        if run[0] != Fate::Stays {
            edits.push(Edit::remove(start..end));
        }
        if let Fate::Cut(ends) = &run[0] {
            edits.push(Edit::insert(start, ends.clone()));
        }
        end = start;
    }
    edits
}
