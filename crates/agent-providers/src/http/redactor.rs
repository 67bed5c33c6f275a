//! Hides a key in streamed text, where it arrives a few characters at a time.

use std::mem;

use super::endpoint::Endpoint;

/// Text is held back once it ends in the first this many bytes of a secret. A shorter match gives
/// nothing away, and would delay ordinary words that happen to end like the start of a key.
const MIN_HELD_BYTES: usize = 8;

/// Redacts the secrets in one stream of deltas.
#[derive(Default)]
pub(super) struct StreamRedactor {
    /// The end of the text so far, if it could be the start of a secret.
    tail: String,
    /// How much of `tail` has been shown.
    shown: usize,
}

impl StreamRedactor {
    /// What can be shown now that `delta` has come. It may be empty.
    pub(super) fn push(&mut self, mut delta: String, endpoint: &Endpoint) -> String {
        delta.insert_str(0, &self.tail);
        endpoint.redact_answer(&mut delta);
        // If the part already shown turned out to start a secret, show its whole replacement.
        let start = if delta.starts_with(&self.tail[..self.shown]) { self.shown } else { 0 };
        let tail_start = endpoint.partial_secret_start(&delta).unwrap_or(delta.len());
        let must_hold = delta.len() - tail_start >= MIN_HELD_BYTES;
        let end = if must_hold { tail_start.max(start) } else { delta.len() };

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
