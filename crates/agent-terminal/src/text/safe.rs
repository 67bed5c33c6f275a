//! Replaces control characters and invisible ones with visible symbols.

use std::borrow::Cow;
use std::fmt::Write;

/// `text` with each control character made visible, except line feeds and tabs. Each is replaced on
/// its own, so it does not matter if an escape sequence is split between two deltas.
pub(crate) fn show_controls(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |one: char| (one.is_control() && !matches!(one, '\n' | '\t')) || is_bidi_control(one);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for one in text.chars().filter(|&one| one != '\r') {
        if is_unsafe(one) { push_visible(one, &mut shown) } else { shown.push(one) }
    }
    shown.into()
}

/// One line in which every character can be seen, for text that the user is to approve.
pub(crate) fn show_invisible(line: &str) -> String {
    let mut shown = String::with_capacity(line.len());
    for one in line.chars() {
        match one {
            ' ' => shown.push(' '),
            '\t' => shown.push_str("→   "),
            _ if is_invisible(one) => push_visible(one, &mut shown),
            _ => shown.push(one),
        }
    }
    shown
}

/// JSON with the same meaning, and no character that a terminal acts on.
pub(crate) fn json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for one in json.chars() {
        if one.is_control() || is_bidi_control(one) {
            let _ = write!(shown, "\\u{:04x}", u32::from(one));
        } else {
            shown.push(one);
        }
    }
    shown
}

/// The overrides and isolates of direction, which make text read as other text.
fn is_bidi_control(one: char) -> bool {
    matches!(one, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Controls, unusual spaces, and Unicode's default-ignorable characters.
fn is_invisible(one: char) -> bool {
    one.is_control()
        || one.is_whitespace()
        || matches!(one,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Unicode has a picture of each ASCII control, such as ␛. The others are given by number.
fn push_visible(one: char, shown: &mut String) {
    match u32::from(one) {
        code @ 0..0x20 => shown.extend(char::from_u32(0x2400 + code)),
        0x7f => shown.push('␡'),
        code => {
            let _ = write!(shown, "<U+{code:04X}>");
        }
    }
}
