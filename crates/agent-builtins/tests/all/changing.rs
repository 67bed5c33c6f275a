use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use agent_protocol::ResultStatus;
use agent_tools::{Effect, ToolContext};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::folder::{CHINESE, Folder, encode};

fn edit(old: &str, new: &str) -> Value {
    json!({"path": "f", "old_string": old, "new_string": new})
}

fn write(content: &str) -> Value {
    json!({"path": "f", "content": content})
}

#[track_caller]
fn check_edit(before: impl AsRef<[u8]>, old: &str, new: &str, after: impl AsRef<[u8]>) {
    let folder = Folder::new();
    folder.put("f", before);
    folder.ok("edit", edit(old, new));
    assert_eq!(
        folder.bytes("f").escape_ascii().to_string(),
        after.as_ref().escape_ascii().to_string()
    );
}

/// The explanation of an edit that is refused, and leaves the file as it was.
#[track_caller]
fn refusal(before: impl AsRef<[u8]>, old: &str, new: &str) -> String {
    let folder = Folder::new();
    folder.put("f", &before);
    let explanation = folder.error("edit", edit(old, new));
    assert_eq!(folder.bytes("f"), before.as_ref());
    explanation
}

#[test]
fn each_line_keeps_its_own_ending() {
    check_edit("a\r\nb\r\nc", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc");
    check_edit("a\r\nb\nc\r\n", "a\nb\nc", "1\n2\n3", "1\r\n2\n3\r\n");
    check_edit("a\r\nb\nc\r\n", "b\n", "b\nx\n", "a\r\nb\nx\nc\r\n");
    check_edit("a\r\nb\nc\r\n", "a\nb\nc\n", "b\nc\n", "b\nc\r\n");
    check_edit("a\r\nb", "b", "b\nc", "a\r\nb\r\nc");
    check_edit("a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r");
    check_edit("a\nb\n", "a\r\nb", "a\r\nx\r\nb", "a\nx\nb\n");
    check_edit("a\r\nb\r\n", "a", "x\r\ny", "x\r\ny\r\nb\r\n");
}

#[test]
fn replacement_text_is_literal() {
    check_edit("a.b", "a.b", r"$1 $& \0 \n", r"$1 $& \0 \n");
}

#[test]
fn forgiving_only_finds_the_span() {
    check_edit(
        "‘x’  \nsay(“hi”)  \nend \n",
        "say(\"hi\")\nend",
        "go(\"a\")",
        "‘x’  \ngo(\"a\") \n",
    );
    check_edit("x  \nfoo\n", "x\nfoo  ", "y", "y\n");
    check_edit("it's\nit’s\n", "it's", "a", "a\nit’s\n");
    assert!(refusal("foobar\n", "foo ", "x").contains("not found"));
}

#[test]
fn stray_bytes_survive_even_when_the_edit_repeats_them() {
    check_edit(b"\xc3\xa9 \xff x\n", "é \u{fffd} x", "é \u{fffd} y", b"\xc3\xa9 \xff y\n");
    check_edit(b"a \x81\xfe\xff\nb\n", "b", "c", b"a \x81\xfe\xff\nc\n");
}

#[test]
fn text_that_the_encoding_cannot_hold_is_refused() {
    let expected = "Cannot change f: it is in GBK, which cannot hold '😀' (U+1F600).";
    assert_eq!(refusal(encode(CHINESE, "gbk"), "函数", "😀"), expected);
}

#[test]
fn a_miss_shows_the_closest_lines() {
    let source = "fn a() {}\n\nfn total(x: u32) {\n    x + 1\n}\n";
    assert!(refusal(source, "fn total(x: u64) {", "").contains("3\tfn total(x: u32) {"));
    assert!(refusal(source, "fn total(x: u32) {\n\tx + 1", "").contains("4\t    x + 1"));
}

#[test]
fn several_matches_are_listed_unless_all_are_wanted() {
    assert!(refusal("x = 1\ny\nx = 1\n", "x = 1", "z").ends_with("1\tx = 1\n3\tx = 1\n"));
    assert!(refusal("aaa", "aa", "b").contains("matches 2 places"));

    let folder = Folder::new();
    folder.put("f", "x x\r\nx\n");
    let all = json!({"path": "f", "old_string": "x", "new_string": "xx", "replace_all": true});
    assert!(folder.ok("edit", all).starts_with("Edited f in 3 places."));
    assert_eq!(folder.bytes("f"), b"xx xx\r\nxx\n");
}

#[test]
fn senseless_edits_are_refused() {
    assert!(refusal("a", "", "b").contains("empty"));
    assert!(refusal("a", "a", "a").contains("the same"));
    assert!(refusal(b"a\0\x01\0\0", "a", "b").contains("binary"));
    let folder = Folder::new();
    assert!(folder.error("edit", edit("a", "b")).contains("does not exist"));
    folder.put_pipe("f");
    assert!(folder.error("write", write("a")).contains("named pipe"));
}

#[test]
fn the_preview_is_the_diff_of_the_result_and_changes_nothing() {
    let folder = Folder::new();
    folder.put("f", "a\nb\n");
    let diff = "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n";
    let call = folder.prepare("edit", edit("b", "c"));
    let effects = [Effect::Write(folder.path("f")), Effect::Read(folder.path("f"))];
    assert_eq!(*call.effects(), effects.into_iter().collect());
    assert_eq!(folder.runtime.block_on(call.preview()).unwrap(), diff);
    assert_eq!(folder.ok("edit", edit("b", "c")), format!("Edited f.\n{diff}"));
}

#[test]
fn modes_and_links_survive() {
    let folder = Folder::new();
    let real = folder.put("real", "one\n");
    fs::set_permissions(&real, Permissions::from_mode(0o751)).unwrap();
    symlink("real", folder.path("f")).unwrap();
    folder.ok("edit", edit("one", "two"));
    fs::hard_link(&real, folder.path("twin")).unwrap();
    folder.ok("edit", edit("two", "longer"));
    folder.ok("edit", edit("longer", "3"));
    assert!(folder.path("f").is_symlink());
    assert_eq!(folder.bytes("twin"), b"3\n");
    assert_eq!(real.metadata().unwrap().mode() & 0o7777, 0o751);
    assert_eq!(fs::read_dir(folder.workspace.root()).unwrap().count(), 3);
}

#[test]
fn write_creates_folders_and_follows_a_dangling_link() {
    let folder = Folder::new();
    symlink("new/deep/file", folder.path("f")).unwrap();
    assert_eq!(folder.ok("write", write("a\r\nb\n")), "Created f.");
    assert_eq!(folder.bytes("new/deep/file"), b"a\r\nb\n");
    assert!(folder.path("f").is_symlink());
}

#[test]
fn write_keeps_the_format_of_the_file_that_it_replaces() {
    let folder = Folder::new();
    folder.put("f", encode("\u{feff}a\r\nb\nc\r\n", "utf-16le"));
    folder.read("f");
    folder.ok("write", write("new\na\nb\n字\n"));
    assert_eq!(folder.bytes("f"), encode("\u{feff}new\r\na\r\nb\n字\r\n", "utf-16le"));
}

#[test]
fn write_never_replaces_what_the_model_has_not_seen() {
    let folder = Folder::new();
    folder.put("f", "one\ntwo\n");
    assert!(folder.error("write", write("x")).contains("have not read it"));
    folder.read("./f");
    folder.put("f", "one\nTWO\n");
    assert!(folder.error("write", write("x")).ends_with("-two\n+TWO\n"));
    assert!(folder.ok("edit", edit("one", "1")).contains("other changes"));
    assert!(folder.error("write", write("x")).contains("has changed"));
    assert_eq!(folder.bytes("f"), b"1\nTWO\n");

    folder.read("f");
    folder.put("f", "1\nTWO\n");
    folder.ok("edit", edit("1", "2"));
    folder.ok("write", write("x"));
    folder.ok("write", write("y"));
    folder.workspace.forget_reads();
    assert!(folder.error("write", write("z")).contains("have not read it"));
}

#[test]
fn an_edit_of_a_changed_file_says_what_changed_and_replaces_nothing_unseen() {
    let folder = Folder::new();
    folder.put("f", "one\ntwo\n");
    folder.read("f");
    folder.put("f", "one\nthe user's one\n");
    assert!(folder.error("edit", edit("two", "2")).ends_with("-two\n+the user's one\n"));
    let all = json!({"path": "f", "old_string": "one", "new_string": "1", "replace_all": true});
    assert!(folder.error("edit", all.clone()).ends_with("-two\n+the user's one\n"));
    assert_eq!(folder.bytes("f"), b"one\nthe user's one\n");
    folder.read("f");
    folder.ok("edit", all);
}

#[test]
fn a_last_line_without_a_break_matches_one_with_it_and_stays_without() {
    let folder = Folder::new();
    folder.put("f", "first\r\nlast");
    folder.ok("edit", edit("last\n", "last\nmore\n"));
    assert_eq!(folder.bytes("f"), b"first\r\nlast\r\nmore");
}

#[test]
fn a_tilde_does_not_become_a_folder() {
    let folder = Folder::new();
    for path in ["~/a", "$HOME/a"] {
        assert!(folder.error("read", json!({"path": path})).contains("is not expanded"));
        let error = folder.error("write", json!({"path": path, "content": ""}));
        assert!(error.contains("is not expanded"));
    }
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 0);
}

#[test]
fn a_file_read_under_one_name_can_be_written_under_another() {
    let folder = Folder::new();
    folder.put("f", "old");
    symlink("f", folder.path("alias")).unwrap();
    folder.read("alias");
    folder.ok("write", write("new"));
    folder.ok("write", json!({"path": "alias", "content": "newer"}));
    assert_eq!(folder.bytes("f"), b"newer");
}

#[test]
fn an_aborted_write_says_that_nothing_changed() {
    let folder = Folder::new();
    let cancel = CancellationToken::new();
    cancel.cancel();
    let result =
        folder.call_in(ToolContext::new("call").with_cancellation(cancel), "write", write("x"));
    assert_eq!(result.status, ResultStatus::Interrupted);
    assert!(result.text().ends_with("f was not changed.") && !folder.path("f").exists());
}

#[test]
fn every_edit_reported_as_done_is_in_the_file_when_agents_race() {
    let shared = Folder::new();
    let path = shared.put("f", "END0\nEND1\nEND2\nEND3\n");
    let successes_of = |agent: u32| {
        let (folder, end) = (Folder::new(), format!("END{agent}"));
        let add = json!({"path": path, "old_string": end, "new_string": format!("line\n{end}")});
        (0..50).filter(|_| !folder.call("edit", add.clone()).is_error()).count()
    };
    let reported: usize = std::thread::scope(|scope| {
        let agents = [0, 1, 2, 3].map(|agent| scope.spawn(move || successes_of(agent)));
        agents.into_iter().map(|agent| agent.join().unwrap()).sum()
    });
    assert_eq!(fs::read_to_string(&path).unwrap().matches("line").count(), reported);
}
