//! Text that the user has typed and not saved.

use std::fs;

use agent_coder::providers::Step;
use agent_coder::{Mode, Settings};
use serde_json::json;

use crate::editor::{Editor, Place, bash, edit, in_mode, is_question};

fn read(path: &str) -> Step {
    Step::call("read", json!({ "path": path }))
}

#[tokio::test]
async fn an_edit_keeps_what_was_typed_and_an_undo_goes_back_to_it() {
    let place = Place::new();
    let paths = ["a.txt", "b.txt"].map(|name| place.put(name, "old\n"));
    let steps = [edit("a.txt", "typed", "edited"), edit("b.txt", "old", "new"), Step::say("ok")];
    let mut editor = Editor::start(&place, in_mode(Mode::Edits), steps).await;
    editor.buffers.extend(paths.clone().map(|path| (path, "old\ntyped\n".into())));
    let check = |editor: &Editor, expected: [&str; 2]| {
        assert_eq!([place.text("a.txt"), place.text("b.txt")], expected);
        assert_eq!(paths.each_ref().map(|path| &editor.buffers[path]), expected);
    };
    let session = editor.run_one_turn().await;
    check(&editor, ["old\nedited\n", "new\ntyped\n"]);
    editor.choices.push_back("allow_once");
    editor.prompt(&session, "/undo").await;
    check(&editor, ["old\ntyped\n"; 2]);
}

#[tokio::test]
async fn reading_and_a_denied_edit_see_the_text_and_save_nothing() {
    let place = Place::new();
    let steps = [read("a.txt"), edit("a.txt", "old", "new"), Step::say("ok")];
    let mut editor = Editor::start(&place, Settings::default(), steps).await;
    editor.buffers.insert(place.put("a.txt", "old\n"), "old\nunsaved\n".into());
    editor.choices.push_back("reject_once");
    editor.run_one_turn().await;
    assert!(editor.sent().contains("unsaved"));
    let preview = &editor.params_of("session/request_permission")[0]["toolCall"]["content"][0];
    assert_eq!(preview["newText"], "new\nunsaved\n");
    assert_eq!(place.text("a.txt"), "old\n");
}

#[tokio::test]
async fn a_write_does_not_replace_what_is_typed_while_its_question_is_open() {
    let place = Place::new();
    let path = place.put("a.txt", "old\n");
    let write = Step::call("write", json!({ "path": "a.txt", "content": "new\n" }));
    let mut editor =
        Editor::start(&place, Settings::default(), [read("a.txt"), write, Step::say("ok")]).await;
    editor.buffers.insert(path.clone(), "old\n".into());
    let session = editor.open().await;
    let id = editor.begin(&session, "go").await;
    let question = editor.until(is_question).await;
    editor.buffers.insert(path.clone(), "old\ntyped\n".into());
    let yes = json!({ "outcome": { "outcome": "selected", "optionId": "allow_once" } });
    editor.write(json!({ "id": question["id"], "result": yes })).await;
    editor.response(id).await;
    assert_eq!([&place.text("a.txt"), &editor.buffers[&path]], ["old\ntyped\n"; 2]);
    assert!(editor.sent().contains("has changed since you read it"));
}

#[tokio::test]
async fn an_undo_leaves_later_typing_in_the_editor() {
    let place = Place::new();
    let path = place.put("a.txt", "old\n");
    let mut editor =
        Editor::start(&place, in_mode(Mode::Edits), [edit("a.txt", "old", "new"), Step::say("ok")])
            .await;
    editor.buffers.insert(path.clone(), "old\n".into());
    let session = editor.run_one_turn().await;
    editor.buffers.insert(path.clone(), "new\ntyped\n".into());
    editor.choices.push_back("allow_once");
    editor.prompt(&session, "/undo").await;
    assert_eq!([&place.text("a.txt"), &editor.buffers[&path]], ["old\n", "new\ntyped\n"]);
    assert!(editor.text("agent_message").contains("keeps your unsaved text"));
}

#[tokio::test]
async fn a_file_keeps_its_encoding_and_line_endings() {
    let place = Place::new();
    let utf16 =
        |text: &str| -> Vec<u8> { text.encode_utf16().flat_map(u16::to_le_bytes).collect() };
    let path = place.put("a.txt", utf16("\u{feff}old\r\nété\r\n"));
    let mut editor =
        Editor::start(&place, in_mode(Mode::Edits), [edit("a.txt", "old", "new"), Step::say("ok")])
            .await;
    editor.buffers.insert(path.clone(), "old\nété\ntyped".into());
    editor.run_one_turn().await;
    assert_eq!(fs::read(&path).unwrap(), utf16("\u{feff}new\r\nété\r\ntyped\r\n"));
}

#[tokio::test]
async fn an_editor_that_missed_a_commands_change_does_not_take_it_back() {
    let place = Place::new();
    let steps =
        [read("a.txt"), bash("echo more >> a.txt"), edit("a.txt", "old", "new"), Step::say("ok")];
    let mut editor = Editor::start(&place, in_mode(Mode::Bypass), steps).await;
    let path = place.put("a.txt", "old\n");
    editor.buffers.insert(path.clone(), "old\n".into());
    editor.run_one_turn().await;
    assert_eq!([&place.text("a.txt"), &editor.buffers[&path]], ["new\nmore\n"; 2]);
}

#[tokio::test]
async fn text_that_may_be_outdated_replaces_a_commands_change_only_if_the_user_agrees() {
    // Without a read, the editor is first asked about the file after the command.
    for (reads_first, choice, expected) in [
        (false, "reject_once", "old\nmore\n"),
        (true, "reject_once", "old\nmore\n"),
        (true, "allow_once", "new\ntyped\n"),
    ] {
        let place = Place::new();
        let first = if reads_first { read("a.txt") } else { bash("true") };
        let steps = [
            first,
            Step::say("ok"),
            bash("echo more >> a.txt"),
            edit("a.txt", "old", "new"),
            Step::say("ok"),
        ];
        let mut editor = Editor::start(&place, in_mode(Mode::Bypass), steps).await;
        let path = place.put("a.txt", "old\n");
        editor.buffers.insert(path.clone(), "old\n".into());
        let session = editor.run_one_turn().await;
        if reads_first {
            editor.buffers.insert(path.clone(), "old\ntyped\n".into());
        }
        let shown = editor.buffers[&path].clone();
        editor.choices.push_back(choice);
        editor.prompt(&session, "again").await;

        assert!(editor.params_of("session/request_permission")[0].to_string().contains("-more"));
        assert_eq!(place.text("a.txt"), expected);
        assert_eq!(editor.buffers[&path], if choice == "allow_once" { expected } else { &shown });
    }
}

#[tokio::test]
async fn what_text_of_unknown_age_replaces_is_shown() {
    let place = Place::new();
    let steps = [edit("a.txt", "old", "new"), Step::say("ok")];
    let mut editor = Editor::start(&place, in_mode(Mode::Edits), steps).await;
    editor.buffers.insert(place.put("a.txt", "old\non disk\n"), "old\ntyped\n".into());
    editor.run_one_turn().await;
    assert!(editor.text("agent_message").contains("-on disk\n+typed\n"));
}

#[tokio::test]
async fn unsaved_text_in_a_large_file_is_read_and_kept() {
    let (place, rest) = (Place::new(), format!("{}\n", "x".repeat(999)).repeat(1100));
    let steps = [read("a.txt"), edit("a.txt", "old", "new"), Step::say("ok")];
    let mut editor = Editor::start(&place, in_mode(Mode::Edits), steps).await;
    let path = place.put("a.txt", format!("old\n{rest}"));
    editor.buffers.insert(path.clone(), format!("old\ntyped\n{rest}"));
    editor.run_one_turn().await;
    let read = editor.updates("tool_call")[1].to_string();
    assert!(read.contains("typed") && read.contains("the file on disk, which differs"));
    let expected = format!("new\ntyped\n{rest}");
    assert!(place.text("a.txt") == expected && editor.buffers[&path] == expected);
}

#[tokio::test]
async fn a_file_too_large_to_compare_is_not_changed_unasked() {
    let place = Place::new();
    place.put("a.txt", format!("old\n{}", "x".repeat(8 << 20)));
    let steps = [edit("a.txt", "old", "new"), Step::say("ok")];
    let mut editor = Editor::start(&place, in_mode(Mode::Bypass), steps).await;
    editor.choices.push_back("reject_once");
    editor.run_one_turn().await;
    assert!(place.text("a.txt").starts_with("old"));
    assert!(editor.sent().contains("may have unsaved text"));
}
