//! Cuts a byte stream into server-sent events, in time linear in its length.
//!
//! It departs from the standard in two ways that real hosts need: a last event with no blank line
//! after it is kept, and invalid UTF-8 is replaced.

use std::borrow::Cow;
use std::mem;

use super::fault::Fault;

/// A larger event is refused.
pub(super) const MAX_EVENT_BYTES: usize = 32 * 1024 * 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(super) struct Event<'a> {
    pub data: Cow<'a, str>,
    /// Whether the event is named `error`. Other names add nothing to what the data says.
    pub is_error: bool,
}

#[derive(Default)]
pub(super) struct Parser {
    /// The start of a line whose end has not arrived.
    partial_line: Vec<u8>,
    /// Whether the last byte was a CR, so that an LF next belongs to the same line end.
    after_cr: bool,
    fields: Fields,
}

/// The event being read.
#[derive(Default)]
struct Fields {
    /// Each `data` line so far, with an LF after it.
    data: Vec<u8>,
    is_error: bool,
    is_dispatched: bool,
    is_past_first_line: bool,
}

impl Parser {
    /// Takes bytes off the front of `input` until they complete an event or run out.
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event<'_>>, Fault> {
        self.fields.forget_dispatched();
        while !input.is_empty() {
            if mem::take(&mut self.after_cr) && input[0] == b'\n' {
                *input = &input[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
            if self.fields.data.len() + self.partial_line.len() + end > MAX_EVENT_BYTES {
                return Err(Fault::TooLarge("one event", MAX_EVENT_BYTES));
            }
            let (line, rest) = input.split_at(end);
            let Some((&line_end, rest)) = rest.split_first() else {
                self.partial_line.extend_from_slice(mem::take(input));
                break;
            };
            *input = rest;
            self.after_cr = line_end == b'\r';
            if self.end_line(line) {
                return Ok(self.fields.dispatch());
            }
        }
        Ok(None)
    }

    /// The event that the stream ended in the middle of, if any. Its data may be cut short.
    pub(super) fn finish(&mut self) -> Option<Event<'_>> {
        self.fields.forget_dispatched();
        self.end_line(b"");
        self.fields.dispatch()
    }

    /// Whether the line that ends with `last_part` completes an event.
    fn end_line(&mut self, last_part: &[u8]) -> bool {
        if self.partial_line.is_empty() {
            return self.fields.add(last_part);
        }
        self.partial_line.extend_from_slice(last_part);
        let completes = self.fields.add(&self.partial_line);
        self.partial_line.clear();
        completes
    }
}

impl Fields {
    fn add(&mut self, mut line: &[u8]) -> bool {
        if !mem::replace(&mut self.is_past_first_line, true) {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        if line.is_empty() {
            self.is_error &= !self.data.is_empty();
            return !self.data.is_empty();
        }
        let colon = line.iter().position(|&byte| byte == b':').unwrap_or(line.len());
        let value = line.get(colon + 1..).unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match &line[..colon] {
            // Older llama.cpp sends a failure in a field of its own, and then `[DONE]`.
            name @ (b"data" | b"error") => {
                self.is_error |= name == b"error";
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.is_error = value == b"error",
            _ => {}
        }
        false
    }

    fn dispatch(&mut self) -> Option<Event<'_>> {
        self.is_dispatched = true;
        let data = self.data.strip_suffix(b"\n")?;
        // The strict check is much faster than the lossy one, and nearly always passes.
        let data = str::from_utf8(data).map_or_else(|_| String::from_utf8_lossy(data), Cow::from);
        Some(Event { data, is_error: self.is_error })
    }

    fn forget_dispatched(&mut self) {
        if mem::take(&mut self.is_dispatched) {
            self.data.clear();
            self.is_error = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn events(stream: &[u8], piece: usize) -> Vec<(String, bool)> {
        let mut parser = Parser::default();
        let mut events = Vec::new();
        for mut input in stream.chunks(piece) {
            while let Some(event) = parser.next(&mut input).unwrap() {
                events.push((event.data.into_owned(), event.is_error));
            }
        }
        events.extend(parser.finish().map(|event| (event.data.into_owned(), event.is_error)));
        events
    }

    fn check(stream: &[u8], expected: &[(&str, bool)]) {
        let expected: Vec<_> = expected.iter().map(|&(d, error)| (d.to_owned(), error)).collect();
        for piece in 1..=stream.len() {
            assert_eq!(events(stream, piece), expected, "in pieces of {piece}");
        }
    }

    #[test]
    fn follows_the_standard() {
        check(
            b"data: a\n\ndata:b\r\n\r\ndata:  c\r\r",
            &[("a", false), ("b", false), (" c", false)],
        );
        check("\u{feff}data: 你\r\ndata\r\ndata: 好\r\n\r\n".as_bytes(), &[("你\n\n好", false)]);
        check(b": wait\n\nid: 1\nevent: error\n\ndata: a\n\n", &[("a", false)]);
        check(b"event: error\ndata: a\n\ndata: b\n\n", &[("a", true), ("b", false)]);
    }

    #[test]
    fn keeps_an_unterminated_event_and_invalid_text() {
        check(b"data: a\n\ndata: b", &[("a", false), ("b", false)]);
        check(b"data: a\n", &[("a", false)]);
        check(b"data: a\xffb\n\n", &[("a\u{fffd}b", false)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_stream_reads_the_same_in_pieces(
            stream in "(data|event|:| |error|\r|\n|\n\n|é|\u{feff}|x){1,60}",
            piece in 1_usize..9,
        ) {
            let bytes = stream.as_bytes();
            prop_assert_eq!(events(bytes, piece), events(bytes, usize::MAX));
        }
    }
}
