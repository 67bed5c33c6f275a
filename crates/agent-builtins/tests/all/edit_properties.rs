//! Over random files, encodings and edits, only the named span changes.

use agent_builtins::decode_text;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::folder::{CHINESE, Folder, encode};

/// An encoding, a first line that makes it plain which it is, and characters that it can hold.
const FORMATS: [(&str, &str, &str); 10] = [
    ("utf-8", "", "é字😀“"),
    ("utf-8", "\u{feff}", "é字😀“"),
    ("utf-16le", "\u{feff}", "é字😀\u{0a0d}"),
    ("utf-16be", "\u{feff}", "é字😀\u{0d0a}"),
    ("utf-16le", "// no mark\n", "é字😀“"),
    ("utf-32be", "\u{feff}", "é字😀“"),
    ("gbk", CHINESE, "中文的衆"),
    ("shift_jis", "// このファイルは日本語で書かれています。\n", "表ソあ本"),
    ("windows-1251", "// Этот файл написан на русском языке, и это хорошо.\n", "аеон"),
    ("utf-8", "// 有些字节是坏的，其余的字节都是好的\n", "é字😀“"),
];

/// Lines as picks from an alphabet, each with its ending.
type Lines = Vec<(Vec<Index>, &'static str)>;

fn lines() -> impl Strategy<Value = Lines> {
    vec((vec(any::<Index>(), 0..6), select(&["\n", "\r\n", " \n", ""][..])), 0..6)
}

fn render(lines: &Lines, letters: &str) -> String {
    let alphabet: Vec<char> = "ab $\t'".chars().chain(letters.chars()).collect();
    let line =
        |picks: &Vec<Index>| picks.iter().map(|pick| *pick.get(&alphabet)).collect::<String>();
    lines.iter().map(|(picks, ending)| line(picks) + ending).collect()
}

fn config() -> Config {
    Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn only_the_named_span_changes(
        format in 0..FORMATS.len(),
        [before, old, new, after] in [lines(), lines(), lines(), lines()],
    ) {
        let (label, start, letters) = FORMATS[format];
        let [before, old, new, after] = [before, old, new, after].map(|lines| render(&lines, letters));
        let stray: &[u8] = if format == FORMATS.len() - 1 { b"\xff\xe5\xad " } else { b"" };
        let head = [&encode(start, label), stray, &encode(&before, label)].concat();
        let tail = [&encode(&after, label), stray].concat();
        let old = format!("<{old}>");
        let folder = Folder::new();
        let original = [&head[..], &encode(&old, label), &tail].concat();
        folder.put("f", &original);

        let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
        folder.ok("edit", json!({"path": "f", "old_string": old, "new_string": new}));

        let edited = folder.bytes("f");
        let span = edited.strip_prefix(&*head).and_then(|rest| rest.strip_suffix(&*tail));
        prop_assert!(span.is_some(), "bytes outside the span changed");
        prop_assert_eq!(decode_text(&edited), decode_text(&original).replace(&old, &new));
    }

    #[test]
    fn writing_one_changed_line_changes_only_that_line(
        format in 0..FORMATS.len() - 1,
        [before, after] in [lines(), lines()],
    ) {
        let (label, start, letters) = FORMATS[format];
        let file = |word| {
            let text = format!("{start}{}{word}{}", render(&before, letters), render(&after, letters));
            encode(&text, label)
        };
        let folder = Folder::new();
        folder.put("f", file("OLD"));
        folder.read("f");
        folder.ok("write", json!({"path": "f", "content": decode_text(&file("NEW"))}));
        prop_assert_eq!(folder.bytes("f"), file("NEW"));
    }

    #[test]
    fn an_edit_of_any_bytes_is_exact_or_refused(
        [head, tail] in [vec(any::<u8>(), 0..40), vec(any::<u8>(), 0..40)],
    ) {
        let file = |word: &str| [&head, word.as_bytes(), &tail].concat();
        let folder = Folder::new();
        folder.put("f", file(" OLD "));
        let result = folder.call("edit", json!({"path": "f", "old_string": "OLD", "new_string": "N"}));
        prop_assert!(!result.text().contains("crashed"), "{}", result.text());
        prop_assert_eq!(folder.bytes("f"), file(if result.is_error() { " OLD " } else { " N " }));
    }
}
