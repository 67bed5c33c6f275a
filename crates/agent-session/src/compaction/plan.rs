//! Where to cut and what to carry over. These are decisions only: no model is asked here.

use std::collections::HashSet;

use agent_loop::{Edit, Message, Role, Source};

use super::estimate::of_message;
use crate::context::STANDING_TOPIC;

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

/// For each message before `end`, whether it is carried over word for word.
///
/// Those are the latest standing notices, the user's latest message, and within `user_tokens` the
/// user's other messages: half for the oldest, where the ground rules are, then the newest.
pub(super) fn carried(messages: &[Message], end: usize, user_tokens: u64) -> Vec<bool> {
    let mut carried = vec![false; messages.len()];
    let mut topics = HashSet::new();
    for (at, message) in messages.iter().enumerate().rev() {
        if let Source::Notice { topic, .. } = message.source() {
            carried[at] = topic.starts_with(STANDING_TOPIC) && topics.insert(topic);
        }
    }
    let mut from_user: Vec<usize> =
        (0..messages.len()).filter(|&at| *messages[at].source() == Source::User).collect();
    if let Some(latest) = from_user.pop() {
        carried[latest] = true;
    }
    from_user.retain(|&at| at < end);

    let mut used = 0;
    let oldest = from_user.iter().map(|&at| (at, user_tokens / 2));
    let newest = from_user.iter().rev().map(|&at| (at, user_tokens));
    for (at, limit) in oldest.chain(newest) {
        let size = of_message(&messages[at]);
        if !carried[at] && used + size <= limit {
            carried[at] = true;
            used += size;
        }
    }
    carried.truncate(end);
    carried
}

/// The edits that put `summary` in place of all that is not carried over. They name positions and
/// copy nothing, which keeps the log small.
pub(super) fn replace_with(summary: Message, carried: &[bool]) -> Vec<Edit> {
    let mut edits = vec![Edit::insert(carried.len(), summary)];
    // Last first, so that each edit leaves the positions of the next as they were.
    let mut end = carried.len();
    for run in carried.chunk_by(|a, b| a == b).rev() {
        let start = end - run.len();
        if !run[0] {
            edits.push(Edit::remove(start..end));
        }
        end = start;
    }
    edits
}
