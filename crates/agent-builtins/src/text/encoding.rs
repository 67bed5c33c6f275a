//! Between bytes and characters in a known encoding.
//!
//! Decoding is defined one character at a time, so that an edit can tell exactly which bytes stand
//! for which text, stray bytes included.

use std::borrow::Cow;

const STRAY: char = char::REPLACEMENT_CHARACTER;
/// No encoding here takes more bytes than this for one character.
const MAX_CHARACTER_BYTES: usize = 4;

/// The order of the bytes in a UTF-16 or UTF-32 unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Endian {
    Little,
    Big,
}

impl Endian {
    /// The first unit of `bytes`, if there are `width` of them.
    fn unit(self, bytes: &[u8], width: usize) -> Option<u32> {
        let bytes = bytes.get(..width)?.iter();
        let append = |unit: u32, byte: &u8| unit << 8 | u32::from(*byte);
        Some(match self {
            Self::Little => bytes.rev().fold(0, append),
            Self::Big => bytes.fold(0, append),
        })
    }

    fn pick<T>(self, little: T, big: T) -> T {
        if self == Self::Little { little } else { big }
    }
}

/// A text encoding. None of them keeps state from one character to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16(Endian),
    Utf32(Endian),
    Legacy(&'static encoding_rs::Encoding),
}

impl Encoding {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Utf16(endian) => endian.pick("UTF-16LE", "UTF-16BE"),
            Self::Utf32(endian) => endian.pick("UTF-32LE", "UTF-32BE"),
            Self::Legacy(legacy) => legacy.name(),
        }
    }

    /// The text of `bytes`, with line endings as they are.
    pub(crate) fn decode(self, mut bytes: &[u8]) -> Cow<'_, str> {
        let all_at_once = match self {
            Self::Utf8 => Some(encoding_rs::UTF_8),
            Self::Utf16(endian) => Some(endian.pick(encoding_rs::UTF_16LE, encoding_rs::UTF_16BE)),
            Self::Utf32(_) => None,
            Self::Legacy(legacy) => Some(legacy),
        };
        let valid = all_at_once
            .and_then(|fast| fast.decode_without_bom_handling_and_without_replacement(bytes));
        valid.unwrap_or_else(|| {
            let mut text = String::with_capacity(bytes.len());
            while !bytes.is_empty() {
                bytes = &bytes[self.decode_first(bytes, &mut text)..];
            }
            text.into()
        })
    }

    /// Appends the first character of `bytes`, which is not empty, and says how many bytes it took.
    pub(crate) fn decode_first(self, bytes: &[u8], text: &mut String) -> usize {
        let (character, len) = match self {
            Self::Utf16(endian) => first_of_utf16(bytes, endian),
            Self::Utf32(endian) => {
                (endian.unit(bytes, 4).and_then(char::from_u32).unwrap_or(STRAY), 4)
            }
            _ if bytes[0].is_ascii() => (bytes[0].into(), 1),
            Self::Utf8 => return decode_shortest(encoding_rs::UTF_8, bytes, text),
            Self::Legacy(legacy) => return decode_shortest(legacy, bytes, text),
        };
        text.push(character);
        len.min(bytes.len())
    }

    /// The length of a prefix of `bytes`, nearly all of it, that does not end inside a character.
    pub(crate) fn whole_characters_len(self, bytes: &[u8]) -> usize {
        let len = bytes.len();
        let found = match self {
            Self::Utf8 => bytes.iter().rposition(|byte| !(0x80..0xc0).contains(byte)),
            Self::Utf16(endian) => (0..len / 2).map(|unit| unit * 2).rfind(|&at| {
                endian.unit(&bytes[at..], 2).is_some_and(|unit| !(0xdc00..0xe000).contains(&unit))
            }),
            Self::Utf32(_) => Some(len - len % 4),
            // No legacy encoding uses a byte below `0` inside a character.
            Self::Legacy(_) => bytes.iter().rposition(|&byte| byte < b'0'),
        };
        found.filter(|&at| at > 0).unwrap_or(len - len % 2)
    }

    /// The bytes of `text`, or the first character that this encoding cannot hold.
    pub(crate) fn encode(self, text: &str) -> Result<Cow<'_, [u8]>, char> {
        match self {
            Self::Utf8 => Ok(text.as_bytes().into()),
            Self::Utf16(endian) => {
                let bytes = |unit: u16| endian.pick(unit.to_le_bytes(), unit.to_be_bytes());
                Ok(text.encode_utf16().flat_map(bytes).collect())
            }
            Self::Utf32(endian) => {
                let bytes = |unit: u32| endian.pick(unit.to_le_bytes(), unit.to_be_bytes());
                Ok(text.chars().map(u32::from).flat_map(bytes).collect())
            }
            Self::Legacy(legacy) => {
                // The encoder swaps some characters for look-alikes and others for `&#N;`.
                let survives = |text: &str| self.decode(&legacy.encode(text).0) == text;
                if survives(text) {
                    return Ok(legacy.encode(text).0);
                }
                Err(text.chars().find(|one| !survives(&one.to_string())).unwrap_or(STRAY))
            }
        }
    }
}

fn first_of_utf16(bytes: &[u8], endian: Endian) -> (char, usize) {
    let units = bytes.chunks_exact(2).filter_map(|unit| endian.unit(unit, 2));
    match char::decode_utf16(units.map(|unit| unit as u16)).next() {
        Some(Ok(character)) => (character, character.len_utf16() * 2),
        _ => (STRAY, 2),
    }
}

/// Decodes the shortest start of `bytes` that is valid. If none is, the first byte is a stray.
fn decode_shortest(
    encoding: &'static encoding_rs::Encoding,
    bytes: &[u8],
    text: &mut String,
) -> usize {
    for len in 1..=bytes.len().min(MAX_CHARACTER_BYTES) {
        let start = &bytes[..len];
        if let Some(valid) = encoding.decode_without_bom_handling_and_without_replacement(start) {
            text.push_str(&valid);
            return len;
        }
    }
    text.push(STRAY);
    1
}
