//! Tells the user what the tools that a vendor runs have done, since they make no calls to show.

use agent_loop::{Block, Citation, Entry, Hook, HookError, Turn, async_trait};

pub(crate) struct VendorNotices;

#[async_trait]
impl Hook for VendorNotices {
    async fn on_entry(&self, turn: &Turn, entry: &Entry) -> Result<(), HookError> {
        let Entry::Message(message) = entry else { return Ok(()) };
        let mut cited: Vec<&Citation> = Vec::new();
        for block in message.blocks() {
            match block {
                Block::Vendor(block) if !block.title.is_empty() => turn.notify(&block.title).await,
                Block::Text(text) => {
                    for page in &text.citations {
                        if cited.iter().all(|it| it.url != page.url) {
                            cited.push(page);
                        }
                    }
                }
                _ => {}
            }
        }
        for page in cited {
            turn.notify(format!("source: {} {}", page.url, page.title).trim_end()).await;
        }
        Ok(())
    }
}
