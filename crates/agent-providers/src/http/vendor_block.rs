//! The parts of a reply that come of tools that the vendor runs.

use agent_protocol::{Block, Citation, VendorBlock};
use serde_json::Value;

use super::Api;

const MAX_CITATIONS: usize = 256;

/// Keeps a block of a type that no dialect models, to be sent back as it came.
pub(super) fn keep(api: Api, block: Value) -> Option<Block> {
    let kind = block["type"].as_str()?;
    // A result has no name, and the call before it has said all that is worth showing.
    let tool = block["name"].as_str().or(kind.strip_suffix("_call"));
    let subject = ["/input/query", "/input/url", "/action/query", "/action/url"];
    let subject = subject.into_iter().find_map(|path| block.pointer(path)?.as_str());
    let title = Vec::from_iter(tool.into_iter().chain(subject)).join(": ");
    Some(Block::Vendor(VendorBlock::new(title, api.vendor_data(block)?)))
}

/// The web pages among a text's citations or annotations, each once.
pub(super) fn citations(listed: &[Value]) -> Vec<Citation> {
    let mut pages: Vec<Citation> = Vec::new();
    for cited in listed.iter().map(|it| it.get("url_citation").unwrap_or(it)) {
        if let Some(url) = cited["url"].as_str()
            && pages.len() < MAX_CITATIONS
            && pages.iter().all(|page| page.url != url)
        {
            pages.push(Citation::new(url, cited["title"].as_str().unwrap_or_default()));
        }
    }
    pages
}
