use agent_builtins::{decode_text, read_text};

use crate::folder::{CHINESE, Folder, encode};

#[test]
fn unicode_is_read_with_or_without_a_mark_and_with_any_line_ending() {
    for text in ["plain\nlines\n", CHINESE, "Привет, мир\n", "a 😀 b\n", "一二三\n四\n"]
    {
        for ending in ["\n", "\r\n", "\r"] {
            let saved = text.replace('\n', ending);
            for label in ["utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be"] {
                assert_eq!(decode_text(&encode(&format!("\u{feff}{saved}"), label)), text);
            }
            for label in ["utf-8", "utf-16le", "utf-16be"] {
                assert_eq!(decode_text(&encode(&saved, label)), text, "{label}");
            }
        }
    }
}

#[test]
fn legacy_encodings_are_guessed() {
    for (text, label) in [
        (CHINESE, "gbk"),
        ("你好", "gbk"),
        ("联通", "gbk"),
        ("请用中文回答", "gbk"),
        ("規則：請使用繁體中文回答所有的問題。", "big5"),
        ("このファイルは日本語で書かれています。", "shift_jis"),
        ("このファイルは日本語で書かれています。", "euc-jp"),
        ("이 파일은 한국어로 작성되었습니다.", "euc-kr"),
        ("Этот файл написан на русском языке.", "windows-1251"),
        ("привет", "windows-1251"),
        ("Le café est très chaud, “déjà”.", "windows-1252"),
        ("café", "windows-1252"),
    ] {
        assert_eq!(decode_text(&encode(text, label)), text, "{label}");
    }
}

#[test]
fn a_stray_byte_does_not_spoil_the_utf8_around_it() {
    assert_eq!(decode_text(b"caf\xc3\xa9 \xff\xfe end"), "café \u{fffd}\u{fffd} end");
    assert_eq!(decode_text(b"hello\0world\n"), "hello\0world\n");
}

#[test]
fn a_limit_never_splits_a_character_or_changes_the_encoding() {
    let folder = Folder::new();
    let text = CHINESE.repeat(4);
    for label in ["utf-8", "gbk", "utf-16le"] {
        let path = folder.put("rules.md", encode(&text, label));
        for limit in 100..110 {
            let read = read_text(&path, limit).unwrap();
            assert!(
                read.is_cut && read.text.len() > 90 && text.starts_with(&read.text),
                "{read:?}"
            );
        }
        let whole = read_text(&path, encode(&text, label).len()).unwrap();
        assert_eq!((whole.text, whole.is_cut), (text.clone(), false));
    }
}

#[test]
fn a_pipe_is_refused_and_not_waited_for() {
    let folder = Folder::new();
    let error = read_text(folder.put_pipe("pipe"), 100).unwrap_err();
    assert_eq!(error.to_string(), "it is a named pipe, not a regular file");
}
