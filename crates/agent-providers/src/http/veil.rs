//! Hides a key in streamed text, where it arrives a few characters at a time.

use std::mem;

use super::endpoint::Endpoint;

/// Text is held back once it ends in this many bytes of a secret. Fewer give nothing away, and
/// holding them would delay every word that ends as a key begins.
const SUSPICIOUS_BYTES: usize = 8;

/// Follows one stream of deltas.
#[derive(Default)]
pub(super) struct Veil {
    /// The end of the text so far, if a secret begins so.
    tail: String,
    /// How much of `tail` has been shown.
    shown: usize,
}

impl Veil {
    /// What can be shown now that `delta` has come. It may be empty.
    pub(super) fn pass(&mut self, mut delta: String, endpoint: &Endpoint) -> String {
        delta.insert_str(0, &self.tail);
        endpoint.redact_answer(&mut delta);
        // If the shown part became a redaction, all of that is new.
        let start = if delta.starts_with(&self.tail[..self.shown]) { self.shown } else { 0 };
        let tail_start = endpoint.unfinished_secret(&delta).unwrap_or(delta.len());
        let is_suspicious = delta.len() - tail_start >= SUSPICIOUS_BYTES;
        let end = if is_suspicious { tail_start.max(start) } else { delta.len() };

        delta[tail_start..].clone_into(&mut self.tail);
        self.shown = end - tail_start;
        delta.truncate(end);
        delta.drain(..start);
        delta
    }

    /// What was held back, and turned out to be no secret.
    pub(super) fn finish(&mut self) -> String {
        let Self { mut tail, shown } = mem::take(self);
        tail.split_off(shown)
    }
}
