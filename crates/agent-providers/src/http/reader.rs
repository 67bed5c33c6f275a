//! Reads a response's body into a decoder, and decides whether what came is a whole reply.

use std::time::Duration;

use agent_protocol::{Reply, Usage};
use tokio::time::{Instant, timeout};

use super::dialect::{Decoder, Deltas, Progress};
use super::fault::Fault;
use super::sse::{Event, Parser};
use super::transport::{Incoming, MAX_ERROR_BYTES, Piece};

/// A longer response is refused. The longest replies of today's models come to a sixth of this.
const MAX_RESPONSE_BYTES: usize = 256 * 1024 * 1024;
/// The limit on a response's text and reasoning. It is lower, since these are held in memory
/// several times over.
const MAX_TEXT_BYTES: usize = 64 * 1024 * 1024;
/// Deltas are handed over after this many bytes, even if more are ready.
const BATCH_BYTES: usize = 256 * 1024;
/// Keep-alives hold off the idle time-out only for this many times its length.
const KEEP_ALIVE_FACTOR: u32 = 4;
/// How long usage and the closing event are awaited once the reply itself is whole.
const TRAILER_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Reader {
    body: Incoming,
    parser: Parser,
    decoding: Decoding,
    idle_timeout: Duration,
    last_progress: Instant,
    bytes_read: usize,
    text_bytes: usize,
    /// The start of the body, kept until an event shows that it is a stream at all.
    preamble: Vec<u8>,
}

/// A decoder, and what its events have shown.
struct Decoding {
    decoder: Box<dyn Decoder>,
    has_events: bool,
    has_progressed: bool,
    has_ended: bool,
}

impl Reader {
    pub(super) fn new(body: Incoming, decoder: Box<dyn Decoder>, idle_timeout: Duration) -> Self {
        Self {
            body,
            parser: Parser::default(),
            decoding: Decoding {
                decoder,
                has_events: false,
                has_progressed: false,
                has_ended: false,
            },
            idle_timeout,
            last_progress: Instant::now(),
            bytes_read: 0,
            text_bytes: 0,
            preamble: Vec::new(),
        }
    }

    /// Waits for more of the body, and reads all that has arrived. Returns the outcome once the
    /// reply has ended. Reading in batches merges the deltas that came together, without delaying
    /// any.
    pub(super) async fn read(&mut self, deltas: &mut Deltas) -> Option<Result<Reply, Fault>> {
        let batch_end = self.bytes_read + BATCH_BYTES;
        let mut piece = self.wait().await;
        loop {
            let fed = match piece {
                Ok(Some(bytes)) => self.feed(&bytes, deltas),
                Ok(None) => return Some(self.conclude(None, deltas)),
                Err(fault) => return Some(self.conclude(Some(fault), deltas)),
            };
            match fed {
                Err(fault) => return Some(Err(fault)),
                Ok(()) if self.decoding.has_ended => return Some(self.decoding.finish(deltas)),
                Ok(()) if self.bytes_read >= batch_end => return None,
                Ok(()) => piece = self.body.next_if_ready().await?,
            }
        }
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        self.decoding.decoder.usage()
    }

    /// Keeps the connection if the stream ended properly, and closes it if not.
    pub(super) async fn close(self: Box<Self>) {
        if self.decoding.has_ended {
            self.body.release().await;
        }
    }

    async fn wait(&mut self) -> Piece {
        let now = Instant::now();
        if std::mem::take(&mut self.decoding.has_progressed) {
            self.last_progress = now;
        }
        let quiet = now - self.last_progress;
        let allowed = if self.decoding.decoder.has_stop_reason() {
            TRAILER_TIMEOUT
        } else {
            self.idle_timeout * KEEP_ALIVE_FACTOR
        };
        let Some(left) = allowed.checked_sub(quiet) else { return Err(Fault::Stalled(quiet)) };
        let wait = left.min(self.idle_timeout);
        timeout(wait, self.body.next()).await.unwrap_or(Err(Fault::Stalled(quiet + wait)))
    }

    fn feed(&mut self, mut bytes: &[u8], deltas: &mut Deltas) -> Result<(), Fault> {
        self.bytes_read += bytes.len();
        if self.bytes_read > MAX_RESPONSE_BYTES {
            return Err(Fault::TooLarge("a reply", MAX_RESPONSE_BYTES));
        }
        if !self.decoding.has_events {
            let room = MAX_ERROR_BYTES - self.preamble.len();
            self.preamble.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
        let waiting = deltas.bytes();
        while !self.decoding.has_ended
            && let Some(event) = self.parser.next(&mut bytes)?
        {
            self.decoding.feed(&event, deltas)?;
        }
        self.text_bytes += deltas.bytes() - waiting;
        if self.text_bytes > MAX_TEXT_BYTES {
            return Err(Fault::TooLarge("a text", MAX_TEXT_BYTES));
        }
        if self.decoding.has_events {
            self.preamble = Vec::new();
        }
        Ok(())
    }

    /// The outcome of a body that stopped, cleanly or with `fault`, before its closing event.
    fn conclude(&mut self, fault: Option<Fault>, deltas: &mut Deltas) -> Result<Reply, Fault> {
        if let Some(event) = self.parser.finish() {
            match self.decoding.feed(&event, deltas) {
                // Half an event is a sign of the cut, not a fault of its own.
                Ok(()) | Err(Fault::Garbled(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        if self.decoding.has_ended || self.decoding.decoder.has_stop_reason() {
            return self.decoding.finish(deltas);
        }
        let preamble = String::from_utf8_lossy(&self.preamble);
        if !self.decoding.has_events && !could_be_a_stream(&preamble) {
            return Err(Fault::NotAStream(preamble.into_owned()));
        }
        Err(fault.unwrap_or_else(|| Fault::Cut("the stream ended early".into())))
    }
}

impl Decoding {
    fn finish(&mut self, deltas: &mut Deltas) -> Result<Reply, Fault> {
        self.decoder.flush(deltas);
        self.decoder.finish()
    }

    fn feed(&mut self, event: &Event<'_>, deltas: &mut Deltas) -> Result<(), Fault> {
        self.has_events = true;
        let data = event.data.trim();
        let progress = match data {
            _ if event.is_error => return Err(Fault::in_stream(data)),
            "[DONE]" if self.decoder.ends_with_done() => Progress::End,
            // Gemini wraps an error in a list.
            _ if data.starts_with("[{") => return Err(Fault::in_stream(data)),
            _ if data.starts_with('{') => self.decoder.event(data, deltas)?,
            _ => Progress::KeepAlive,
        };
        self.has_progressed |= progress != Progress::KeepAlive;
        self.has_ended = progress == Progress::End;
        Ok(())
    }
}

/// Whether a body with no event in it may be a stream that was cut before its first one.
fn could_be_a_stream(body: &str) -> bool {
    let body = body.trim_start_matches('\u{feff}').trim_start();
    [":", "data", "event", "id", "retry"]
        .iter()
        .any(|field| body.starts_with(field) || field.starts_with(body))
}
