//! Ways to send a conversation that a server has refused as it stands. The history does not
//! change, so without them every later request would be refused too.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// Up to this many new images, each is left out alone in turn, to find the one at fault.
const MAX_IMAGES_TRIED_ALONE: usize = 4;

/// What a conversation's requests do differently, since a server refused one of them.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Workarounds {
    /// Images by their position among all of the conversation's, from 0.
    pub left_out_images: BTreeSet<usize>,
    /// Whether a message from the assistant goes between any two from the user.
    pub alternates_roles: bool,
}

/// What a server has refused a request for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Objection {
    Image,
    RoleOrder,
    /// The request is at fault, in words that say nothing we know.
    Unexplained,
}

impl Workarounds {
    /// What to try, mildest first, when a request with `count` images is refused for one of them.
    /// An earlier request with the first `accepted` went through.
    pub(super) fn without_images(&self, accepted: usize, count: usize) -> Vec<Self> {
        let is_sent = |image: &usize| !self.left_out_images.contains(image);
        let new: Vec<usize> = (accepted..count).filter(is_sent).collect();
        let mut choices: Vec<Vec<usize>> = Vec::new();
        if new.len() <= MAX_IMAGES_TRIED_ALONE {
            choices.extend(new.iter().map(|&image| vec![image]));
        }
        if let [older @ .., _newest] = &new[..]
            && older.len() > 1
        {
            choices.push(older.to_vec());
        }
        choices.extend([new, (0..count).filter(is_sent).collect()]);
        self.leaving_out_each(choices)
    }

    /// What to try when a request is refused for no known reason, and holds these new PDFs. Hosts
    /// that take no PDFs say so in too many ways to list.
    pub(super) fn without_documents(&self, new: Vec<usize>) -> Vec<Self> {
        let alone = new.iter().filter(|_| new.len() <= MAX_IMAGES_TRIED_ALONE);
        self.leaving_out_each(alone.map(|&at| vec![at]).chain([new.clone()]).collect())
    }

    fn leaving_out_each(&self, mut choices: Vec<Vec<usize>>) -> Vec<Self> {
        choices.retain(|images| !images.is_empty());
        choices.dedup();
        let leaving_out = |images: Vec<usize>| {
            let mut changed = self.clone();
            changed.left_out_images.extend(images);
            changed
        };
        choices.into_iter().map(leaving_out).collect()
    }
}

/// Follows a Chat conversation as a strict template does, which skips calls and their results.
#[derive(Default)]
pub(super) struct RoleOrder {
    user_spoke_last: bool,
}

impl RoleOrder {
    /// The message that must go before `next` to keep user and assistant in turn.
    pub(super) fn filler_before(&mut self, next: &Value) -> Option<Value> {
        let is_user = next["role"] == "user";
        if !is_user && (next["role"] != "assistant" || next.get("tool_calls").is_some()) {
            return None;
        }
        let is_out_of_turn = std::mem::replace(&mut self.user_spoke_last, is_user) && is_user;
        is_out_of_turn.then(|| json!({"role": "assistant", "content": "Noted."}))
    }
}
