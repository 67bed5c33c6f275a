//! Edit matching. An input is `old_string`, `|`, `new_string`, `|` and the content of a file.
#![no_main]

use std::fs;

use agent_builtins::{Workspace, decode_text};
use agent_fuzz::{call_file_tool, scratch_folder};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parts: Vec<_> = input.splitn(3, |byte| *byte == b'|').collect();
    let [old, new, before] = parts[..] else { return };
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let workspace = Workspace::new(scratch_folder());
    let path = workspace.root().join("file");

    for all in [false, true] {
        fs::write(&path, before).unwrap();
        let call =
            json!({"path": "file", "old_string": old, "new_string": new, "replace_all": all});
        let result = call_file_tool(&workspace, "edit", call);
        let after = fs::read(&path).unwrap();
        if result.is_error() {
            assert_eq!(after, before, "a refused edit changes nothing");
        } else if let Some(before) = as_utf8(before) {
            check_change(before, str::from_utf8(&after).unwrap(), &old, &new, all);
        }
    }
});

/// The file, if the tool takes it for UTF-8 with no mark. Only then can this tell what is right
/// without a decoder of its own.
fn as_utf8(bytes: &[u8]) -> Option<&str> {
    let text = str::from_utf8(bytes).ok()?;
    (decode_text(bytes) == text.replace("\r\n", "\n")).then_some(text)
}

fn check_change(before: &str, after: &str, old: &str, new: &str, all: bool) {
    let has_returns = [before, old, new].iter().any(|text| text.contains('\r'));
    if before.contains(old) && !has_returns {
        assert!(all || before.matches(old).count() == 1, "an ambiguous edit is refused");
        return assert_eq!(after, before.replace(old, new));
    }
    // A looser match forgives only line endings, trailing blanks and the style of quotes.
    let [before, after, old, new] = [before, after, old, new].map(essence);
    if !all {
        let is_the_place = |at: &usize| {
            let Some(rest) = before[*at..].strip_prefix(&old) else { return false };
            after == [&before[..*at], &new, rest].concat()
        };
        let mut places = (0..=before.len()).filter(|at| before.is_char_boundary(*at));
        assert!(places.any(|at| is_the_place(&at)), "more than the named text changed");
    }
}

fn essence(text: &str) -> String {
    let text = text.replace(['‘', '’', '‚', '‛'], "'").replace(['“', '”', '„', '‟'], "\"");
    text.replace([' ', '\t', '\r', '\n'], "")
}
