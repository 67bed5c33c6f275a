//! The hook that bounds the images in a history by their bytes, which tokens say little about.

use agent_loop::{Block, Content, Edit, Entry, Hook, HookError, Message, Rebase, Role, Turn};
use async_trait::async_trait;

use super::plan::unanswered_start;

const IMAGE_DROPPED: &str = "[An image was dropped here to make room.]";
const OUTPUT_DROPPED: &str = "[Output dropped to make room for newer images. Ask again if needed.]";

/// Drops the oldest images from the history once all of them come to more than a limit.
///
/// Every request carries each image of the history, so this bounds both the memory and the request.
/// It leaves half of the limit, so that the provider's cache is seldom lost. Images that the model
/// has not answered yet always stay, and a session's log keeps all.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct ImageLimit {
    bytes: usize,
}

impl ImageLimit {
    /// A limit of so many bytes of base64.
    pub fn new(bytes: usize) -> Self {
        Self { bytes }
    }

    fn rebase(self, messages: &[Message]) -> Option<Rebase> {
        let before: usize = messages.iter().map(image_bytes).sum();
        if before <= self.bytes {
            return None;
        }
        let answered = messages.iter().rposition(|message| message.role() == Role::Assistant)?;
        let (mut left, mut edits) = (before, Vec::new());
        for (at, message) in messages[..answered.min(unanswered_start(messages))].iter().enumerate()
        {
            if left > self.bytes / 2 && image_bytes(message) > 0 {
                left -= image_bytes(message);
                edits.extend(without_images(at, message));
            }
        }
        let (before, left) = (before / 1000, left / 1000);
        let mut rebase = Rebase::new(format!("dropped older images: from {before} to {left} kB"));
        rebase.edits = edits;
        (!rebase.edits.is_empty()).then_some(rebase)
    }
}

#[async_trait]
impl Hook for ImageLimit {
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let messages = turn.history().messages();
        if turn.round() > 1 && !has_recent_image(messages) {
            return Ok(Vec::new());
        }
        Ok(self.rebase(messages).into_iter().map(Entry::from).collect())
    }
}

/// Whether an image has come, or has been answered, since the last request. If not, there is no
/// more to drop than there was then, and a long history need not be counted again.
fn has_recent_image(messages: &[Message]) -> bool {
    let mut replies =
        (0..messages.len()).rev().filter(|&at| messages[at].role() == Role::Assistant);
    messages[replies.nth(1).unwrap_or(0)..].iter().any(|message| image_bytes(message) > 0)
}

fn image_bytes(message: &Message) -> usize {
    let of_content = |content: &Content| match content {
        Content::Image(image) => image.data.len(),
        _ => 0,
    };
    let of_block = |block: &Block| match block {
        Block::Image(image) => image.data.len(),
        Block::ToolResult(result) => result.content.iter().map(of_content).sum(),
        _ => 0,
    };
    message.blocks().iter().map(of_block).sum()
}

/// These edits leave every position as it was.
fn without_images(at: usize, message: &Message) -> Vec<Edit> {
    if message.role() == Role::Tool {
        // A position just before results counts as the one after them, so start at their calls.
        return vec![Edit::clear_results(at.saturating_sub(1)..at + 1, OUTPUT_DROPPED)];
    }
    let blocks = message.blocks().iter().map(|block| match block {
        Block::Image(_) => Block::text(IMAGE_DROPPED),
        other => other.clone(),
    });
    vec![Edit::remove(at..at + 1), Edit::insert(at, message.with_blocks(blocks.collect()))]
}
