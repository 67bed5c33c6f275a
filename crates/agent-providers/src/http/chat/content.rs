//! A reply's content, split into the answer and any leading `<think>` block. Servers with no
//! reasoning parser leave that block in the text.

use std::mem;

use crate::http::dialect::Deltas;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// Blank content of this length is no longer waited on.
const MAX_LEADING_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Content {
    answer: String,
    thinking: String,
    place: Place,
    /// Text that may be part of a tag, kept back until more has come.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Thinking,
    /// Between the closing tag and the first word of the answer.
    Gap,
    Answer,
}

impl Content {
    pub(super) fn push(&mut self, text: &str, deltas: &mut Deltas) {
        if self.place == Place::Answer {
            self.answer.push_str(text);
            return deltas.text(text);
        }
        let text = mem::take(&mut self.held) + text;
        let (place, rest) = match self.place {
            Place::Start => match opens_thinking(&text) {
                None => return self.held = text,
                Some(true) => (Place::Thinking, &text.trim_start()[OPEN.len()..]),
                Some(false) => (Place::Answer, &*text),
            },
            Place::Thinking => {
                let Some((thought, rest)) = text.split_once(CLOSE) else {
                    let partial = (1..CLOSE.len()).rfind(|&len| text.ends_with(&CLOSE[..len]));
                    let (thought, held) = text.split_at(text.len() - partial.unwrap_or(0));
                    self.held = held.to_owned();
                    return self.think(thought, deltas);
                };
                self.think(thought, deltas);
                (Place::Gap, rest)
            }
            _ if text.trim_start().is_empty() => return,
            _ => (Place::Answer, text.trim_start()),
        };
        self.place = place;
        self.push(rest, deltas);
    }

    /// Passes on what was held back, since no more will come.
    pub(super) fn flush(&mut self, deltas: &mut Deltas) {
        let held = mem::take(&mut self.held);
        if mem::replace(&mut self.place, Place::Answer) == Place::Thinking {
            self.think(&held, deltas);
        } else {
            self.push(&held, deltas);
        }
    }

    pub(super) fn into_thinking_and_answer(self) -> (String, String) {
        (self.thinking, self.answer)
    }

    fn think(&mut self, thought: &str, deltas: &mut Deltas) {
        self.thinking.push_str(thought);
        deltas.reasoning(thought);
    }
}

/// Whether content that starts so is thinking, or `None` if it is too early to tell.
fn opens_thinking(start: &str) -> Option<bool> {
    let Some(rest) = start.trim_start().strip_prefix(OPEN) else {
        let may_open = OPEN.starts_with(start.trim_start()) && start.len() < MAX_LEADING_BYTES;
        return (!may_open).then_some(false);
    };
    match rest.as_bytes() {
        [] | [b' '] => None,
        // A sentence about the tag: "<think> marks the start of..."
        [b' ', b'a'..=b'z', ..] | [b',', ..] => Some(false),
        _ => Some(true),
    }
}
