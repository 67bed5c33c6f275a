use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::Path;

use agent_builtins::{Buffers, Editor, read};
use agent_protocol::{Content, ToolCall};
use agent_tools::{CallEnd, MAX_OUTPUT_BYTES, ToolContext, Toolset};
use serde_json::json;

use crate::folder::{CHINESE, Folder, encode};

#[test]
fn echo_returns_its_text() {
    assert_eq!(Folder::new().ok("echo", json!({"text": "你好"})), "你好");
}

#[test]
fn a_segment_has_line_numbers_and_points_to_the_next() {
    let folder = Folder::new();
    folder.put("a.txt", "one\r\ntwo\nthree\nfour");
    let read = |offset, limit| {
        folder.call("read", json!({"path": "a.txt", "offset": offset, "limit": limit})).text()
    };
    assert_eq!(read(2, 2), "2\ttwo\n3\tthree\n[Lines 2-3 of 4. Continue with offset=4.]");
    assert_eq!(read(4, 1), "4\tfour\n");
    assert_eq!(read(0, 0), "1\tone\n2\ttwo\n3\tthree\n4\tfour\n");
    assert_eq!(read(5, 1), "Cannot read a.txt: offset 5 is past the end; the last line is 4.");
}

/// Follows the pointers to the end, and returns the text without its line numbers.
fn read_all_pages(folder: &Folder, name: &str) -> String {
    let (mut text, mut offset) = (String::new(), Some(1));
    while let Some(first) = offset.take() {
        let page = folder.ok("read", json!({"path": name, "offset": first, "limit": 1_000_000}));
        for line in page.lines() {
            match line.split_once('\t') {
                Some((_, line)) => text += &format!("{line}\n"),
                None => {
                    offset = line
                        .rsplit('=')
                        .next()
                        .unwrap()
                        .trim_end_matches(".]")
                        .parse::<usize>()
                        .ok()
                }
            }
        }
    }
    text
}

#[test]
fn following_the_pointers_gives_every_line_once() {
    let folder = Folder::new();
    let text: String = (0..3000).map(|n| format!("{n} {CHINESE}")).collect();
    folder.put("a.txt", &text);
    assert!(read_all_pages(&folder, "a.txt") == text);
}

#[test]
fn a_large_file_is_decoded_across_blocks() {
    let folder = Folder::new();
    // The encoding shows only after the part that it is first judged by.
    let text = "plain ascii line\n".repeat(70_000) + &CHINESE.repeat(12_000);
    for label in ["utf-8", "gbk", "utf-16be"] {
        folder.put("big.txt", encode(&text.replace('\n', "\r\n"), label));
        let last = folder.ok("read", json!({"path": "big.txt", "offset": 82_000}));
        assert_eq!(last, format!("82000\t{CHINESE}"), "{label}");
        let spoiled = folder.ok("grep", json!({"pattern": "\u{fffd}|\r|^$"}));
        assert_eq!(spoiled, "No matches.\n", "{label}");
    }
}

#[test]
fn a_very_long_line_is_cut_and_the_next_is_shown() {
    let folder = Folder::new();
    folder.put("min.js", "字".repeat(100_000) + "\nnext\n");
    let page = folder.read("min.js");
    assert!(page.len() < MAX_OUTPUT_BYTES && !page.contains('\u{fffd}'));
    assert!(page.contains("字\n[Line cut") && page.ends_with("2\tnext\n"));
}

#[test]
fn whatever_a_path_is_the_answer_says_so() {
    let folder = Folder::new();
    folder.put("empty", "");
    folder.put("dir/sub/a", "");
    folder.put("dir/b", "");
    folder.put("dir/secret", "");
    folder.put("data", b"\x7fELF\x02\x01\x01\0\0\0\0\0");
    folder.put_pipe("pipe");
    File::create(folder.path("huge")).unwrap().set_len(1 << 36).unwrap();
    for (path, expected) in [
        ("empty", "[The file is empty.]"),
        ("dir", "dir is a folder (directory) with 2 entries.\nb\nsub/\n"),
        ("data", "data is a binary file of 12 bytes. Inspect it with the shell."),
        ("huge", "huge is a binary file of 68719476736 bytes. Inspect it with the shell."),
        ("pipe", "Cannot read pipe: it is a named pipe, not a regular file."),
        ("/dev/zero", "Cannot read /dev/zero: it is a device, not a regular file."),
        ("absent", "absent does not exist. Look for it with glob."),
    ] {
        assert_eq!(folder.call("read", json!({"path": path})).text(), expected);
    }
}

/// A small file may be read without a thread. With an editor, it never is.
#[test]
fn a_small_file_reads_the_same_with_and_without_a_thread() {
    struct NothingOpen;

    #[async_trait::async_trait]
    impl Editor for NothingOpen {
        async fn read(&self, _: &Path) -> Option<String> {
            None
        }

        async fn write(&self, _: &Path, _: &str) {}
    }

    let folder = Folder::new();
    let mut on_a_thread = Toolset::new();
    let with_editor = folder.workspace.clone().with_buffers(Buffers::new(NothingOpen));
    on_a_thread.add(read(&with_editor)).unwrap();
    let notebook = json!({"cells": [{"cell_type": "code", "source": "1 + 1"}]}).to_string();
    let files: [(&str, Vec<u8>); _] = [
        ("plain", "one\ntwo\nthree".into()),
        ("marked", "\u{feff}one\r\ntwo\r\n".into()),
        ("old-mac", "one\rtwo\r".into()),
        ("empty", Vec::new()),
        ("gbk", encode(&CHINESE.repeat(3), "gbk")),
        ("utf-16", encode("one\ntwo\n", "utf-16le")),
        ("binary", "\0\0\0\x01\x02\n".into()),
        ("ascii.pdf", "%PDF-1.4\n1 0 obj\n".into()),
        ("cells.ipynb", notebook.into()),
        ("at-the-limit", "1234567\n".repeat(4096).into()),
        ("past-the-limit", "1234567\n".repeat(4097).into()),
    ];
    for (name, bytes) in &files {
        folder.put(name, bytes);
    }
    symlink("plain", folder.path("link")).unwrap();
    for name in files.iter().map(|(name, _)| *name).chain(["link", "plain/", "plain/below"]) {
        for offset in [1, 2, 4096, 4097] {
            let arguments = json!({"path": name, "offset": offset, "limit": 1});
            let call = on_a_thread.prepare(&ToolCall::new("call", "read", arguments.clone()));
            let ended = folder.runtime.block_on(call.unwrap().run(ToolContext::new("call")));
            let CallEnd::Finished(expected) = ended else { panic!("{ended:?}") };
            assert_eq!(folder.call("read", arguments), expected, "{name} from line {offset}");
        }
    }
}

#[test]
fn an_image_is_told_by_its_bytes() {
    let folder = Folder::new();
    let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0";
    folder.put("shot", png);
    let result = folder.call("read", json!({"path": "shot"}));
    assert!(matches!(&result.content[1], Content::Image(image) if image.media_type == "image/png"));

    folder.put("large.png", [&png[..], &vec![0; 4_000_000]].concat());
    assert!(folder.read("large.png").contains("too large"));
    folder.put("notes.png", "GIF89a is a format");
    assert_eq!(folder.read("notes.png"), "1\tGIF89a is a format\n");
}
