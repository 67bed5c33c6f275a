//! Text decoding. An input is the content of a file.
#![no_main]

use std::fs;

use agent_builtins::{Workspace, decode_text, read_text};
use agent_fuzz::{call_file_tool, scratch_folder};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = decode_text(bytes);
    assert!(text.chars().count() <= bytes.len(), "decoding invents nothing");
    if let Ok(utf8) = str::from_utf8(bytes)
        && !utf8.contains(['\0', '\r', '\u{feff}'])
    {
        assert_eq!(text, utf8, "plain UTF-8 is never taken for anything else");
        check_other_forms(utf8);
    }
    check_as_a_file(bytes, &text);
});

/// With a mark, every Unicode encoding and line ending gives the same text.
fn check_other_forms(text: &str) {
    for ending in ["\n", "\r\n", "\r"] {
        let marked = format!("\u{feff}{}", text.replace('\n', ending));
        let forms: [Vec<u8>; 5] = [
            marked.bytes().collect(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.chars().map(u32::from).flat_map(u32::to_le_bytes).collect(),
            marked.chars().map(u32::from).flat_map(u32::to_be_bytes).collect(),
        ];
        forms.iter().for_each(|form| assert_eq!(decode_text(form), text));
    }
}

/// Every way to read a file agrees with the decoder.
fn check_as_a_file(bytes: &[u8], text: &str) {
    let workspace = Workspace::new(scratch_folder());
    let path = workspace.root().join("file");
    fs::write(&path, bytes).unwrap();
    assert_eq!(read_text(&path, bytes.len()).unwrap().text, text);
    assert_eq!(read_text(&path, bytes.len() / 2).unwrap().is_cut, !bytes.is_empty());

    let result = call_file_tool(&workspace, "read", json!({"path": "file", "limit": 100}));
    let shown = result.text();
    assert!(!result.is_error(), "{shown}");
    if shown.starts_with("1\t") {
        let lines = text.split_terminator('\n').zip(1..=100);
        let numbered: String = lines.map(|(line, number)| format!("{number}\t{line}\n")).collect();
        assert!(shown.starts_with(&numbered), "{shown:?}");
    }
}
