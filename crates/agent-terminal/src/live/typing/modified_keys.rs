//! A terminal that tells Shift+Enter from Enter also reports Esc, Ctrl and Alt in new forms. This
//! turns those back into the classic bytes, so that each key is given its meaning in one place.

const SHIFT: u32 = 1;
const ALT: u32 = 2;
const CTRL: u32 = 4;
/// Caps Lock and Num Lock.
const LOCKS: u32 = 64 | 128;

/// The classic bytes of the sequence `ESC [ parameters last`, if it has a new form. They are empty
/// for a key that has no classic one.
pub(super) fn classic_form(parameters: &[u8], last: u8) -> Option<Vec<u8>> {
    let fields: Vec<&str> = str::from_utf8(parameters).ok()?.split(';').collect();
    let (key, modifiers) = match (&fields[..], last) {
        (["27", modifiers, key], b'~') | ([key, modifiers, ..], b'u') => (*key, *modifiers),
        ([key], b'u') => (*key, "1"),
        ([key, modifiers], _) => return without_locks(key, held(modifiers)?, last.into()),
        _ => return None,
    };
    Some(classic_key(key, held(modifiers)? & !LOCKS).unwrap_or_default().into())
}

fn held(modifiers: &str) -> Option<u32> {
    modifiers.split(':').next()?.parse::<u32>().ok()?.checked_sub(1)
}

fn without_locks(key: &str, held: u32, last: char) -> Option<Vec<u8>> {
    (held & LOCKS != 0).then(|| match held & !LOCKS {
        0 => format!("\x1b[{key}{last}").into(),
        held => format!("\x1b[{key};{}{last}", held + 1).into(),
    })
}

/// `key` is its code, then perhaps its code with Shift, then its code on a Latin keyboard.
fn classic_key(key: &str, held: u32) -> Option<String> {
    let code = |at: usize| char::from_u32(key.split(':').nth(at)?.parse().ok()?);
    let typed = code(1).filter(|_| held & SHIFT != 0).or(code(0))?;
    let is_shortcut = held & (CTRL | ALT) != 0;
    let key = code(2).filter(|_| is_shortcut && !typed.is_ascii()).unwrap_or(typed);
    let key = if key == '\u{e046}' { '\r' } else { key };
    let plain: String = match key {
        _ if held > SHIFT | ALT | CTRL => return None,
        '\r' if held != 0 => return Some("\n".into()),
        '\t' if held == SHIFT => "\x1b[Z".into(),
        '\x7f' if held & CTRL != 0 => return Some("\x1b\x7f".into()),
        '_' | '-' | '/' if held & CTRL != 0 => "\x1f".into(),
        'A'..='[' | 'a'..='z' if held & CTRL != 0 => char::from(key as u8 & 0x1f).into(),
        _ if held & CTRL != 0 => return None,
        '\u{e000}'..='\u{f8ff}' => keypad(key)?,
        _ => key.into(),
    };
    Some(if held & ALT == 0 { plain } else { format!("\x1b{plain}") })
}

/// Kitty numbers the keypad's keys from U+E037, in the private use area.
fn keypad(key: char) -> Option<String> {
    let at = (key as usize).checked_sub(0xe037)?;
    let signs = "0123456789./*-+\r=,";
    let moves = ["D", "C", "A", "B", "5~", "6~", "H", "F", "2~", "3~"];
    match signs.get(at..=at) {
        Some(sign) => Some(sign.into()),
        None => Some(format!("\x1b[{}", moves.get(at - signs.len())?)),
    }
}
