//! What is written today must open for good, and what is written later must not be harmed.

use agent_loop::{
    Block, CallFacts, ChangeKind, Details, Entry, FileChange, Message, ModelId, ResultStatus,
    ToolCall, ToolResult, Usage,
};
use agent_session::store::{Body, FileStore, Header, Log, Record, Store, StoreError, export};
use serde_json::json;

use super::{SAMPLE, Scratch, say};

#[tokio::test]
async fn the_version_1_sample_opens_with_its_meaning() {
    let scratch = Scratch::holding(SAMPLE);
    let log = scratch.read().await;
    assert_eq!(log.dropped, None);
    let history = log.history();
    let texts: Vec<String> = history.messages().iter().map(Message::text).collect();
    assert_eq!(texts, ["Tidy the notes", "So far: little.", "Reading.", "", "Go on", "", ""]);
    let results: Vec<String> = history.messages()[3].results().map(ToolResult::text).collect();
    assert_eq!(results[..2], ["[old output cleared]", "Bad call."]);
    assert_eq!(history.pending()[0].call.arguments["path"], "/etc/hosts");
    assert_eq!((history.system(), history.tools().len()), ("Be brief.", 1));
    let parents: Vec<u32> = log.turns().iter().map(|turn| turn.parent).collect();
    assert_eq!(parents, [0, 1, 1]);

    let session = scratch.sessions().open(&scratch.id).await.unwrap();
    session.run_turn("And now?").unwrap().await.into_result().unwrap();
    assert!(scratch.bytes().starts_with(SAMPLE.as_bytes()));
}

#[tokio::test]
async fn the_version_1_sample_with_files_beside_it_opens() {
    let store = FileStore::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/all/store"));
    let log = store.read(&"version-1-blob".parse().unwrap()).await.unwrap();
    assert_eq!(log.history().messages()[0].text(), "An output that is kept beside the file.");
    assert_eq!(log.header.title, "A later name");
}

#[tokio::test]
async fn facts_and_details_survive_a_resume_and_fill_no_window() {
    let plain = ToolResult::from_text("call".into(), ResultStatus::Ok, "Done.");
    let call = ToolCall::new("call", "edit", json!({ "path": "a" }));
    let mut full = plain.clone();
    let change = FileChange::new("/a", ChangeKind::Created, "+a line\n".repeat(2000));
    full.facts = Some(CallFacts::from_arguments(&call).into());
    full.details = Some(Details::from(change).into());

    let mut tokens = Vec::new();
    for result in [plain, full] {
        let scratch = Scratch::new();
        let blocks = vec![Block::ToolCall(call.clone())];
        let reply = Message::assistant(ModelId::new("a", "b"), blocks, Usage::default());
        let records = [
            Record::new(0, None, Body::Entry(reply.into())),
            Record::new(1, Some(0), Body::Entry(Entry::CallFinished(result.clone()))),
        ];
        let lines = records.map(|record| record.to_line() + "\n").concat();
        std::fs::write(scratch.path(), format!("{}\n{lines}", SAMPLE.lines().next().unwrap()))
            .unwrap();

        let session = scratch.sessions().open(&scratch.id).await.unwrap();
        assert_eq!(json!(session.history().messages()[1].results().next()), json!(result));
        tokens.push(session.window_use().tokens());
    }
    assert_eq!(tokens[0], tokens[1]);
}

#[test]
fn this_release_writes_the_sample_byte_for_byte() {
    let (header, records) = SAMPLE.split_once('\n').unwrap();
    assert_eq!(Header::from_line(header).unwrap().to_line(), header);
    for line in records.lines() {
        // A new record, so that nothing of the line itself is carried along.
        let read = Record::from_line(line).unwrap();
        let mut rebuilt = Record::new(read.seq, read.parent, read.body);
        rebuilt.time = read.time;
        assert_eq!(rebuilt.to_line(), line);
    }
}

#[tokio::test]
async fn unknown_kinds_and_fields_survive_export_and_fork() {
    let later = SAMPLE
        .replace(r#""title":"Tidy the notes""#, r#""title":"Tidy the notes","tags":["a"]"#)
        .replace(r#""seq":3,"#, r#""seq":3,"host":"b","#)
        .replace(r#""text":"Go on""#, &format!(r#""text":"{}","lang":"en""#, "x".repeat(20_000)))
        + "{\"seq\":20,\"parent\":19,\"time\":1,\"kind\":\"bookmark\",\"data\":[1.5]}\n";
    let scratch = Scratch::holding(&later);
    let log = scratch.read().await;
    assert_eq!((export::jsonl(&log), log.dropped), (later.clone(), None));

    let fork = scratch.sessions().fork(&scratch.id).await.unwrap();
    let copy = export::jsonl(&scratch.store.read(&fork.id()).await.unwrap());
    let (header, records) = copy.split_once('\n').unwrap();
    assert!(header.ends_with(r#""tags":["a"]}"#), "{header}");
    assert_eq!(records, later.split_once('\n').unwrap().1);
}

#[test]
fn a_changed_record_is_written_as_changed() {
    let line = r#"{"seq":0,"parent":null,"time":1,"kind":"k","data":1,"more":2}"#;
    let mut record = Record::from_line(line).unwrap();
    record.body = Body::Note("k".into(), "redacted".into());
    assert_eq!(
        record.to_line(),
        r#"{"seq":0,"parent":null,"time":1,"kind":"k","data":"redacted"}"#
    );
}

#[tokio::test]
async fn newer_and_foreign_files_are_refused_and_left_alone() {
    let newer_record = "{\"seq\":20,\"version\":2,\"anything\":true}\n{\"torn";
    let cases = [
        (SAMPLE.replace("\"version\":1", "\"version\":2") + "{\"torn", "upgrade"),
        (SAMPLE.to_owned() + newer_record, "upgrade"),
        (SAMPLE.replace("\"owner\"", "\"ow"), "damaged"),
        ("{\"name\":\"some other data\"}\n".into(), "not a session"),
        ("{\"name\":\"some other data\"}".into(), "not a session"),
        ("\nnotes\n".into(), "not a session"),
        ("\0".repeat(20_000) + SAMPLE, "not a session"),
        ("x".repeat(100_000), "not a session"),
    ];
    for (text, expected) in cases {
        let scratch = Scratch::holding(&text);
        let Err(StoreError::Unreadable(why)) = scratch.store.open(&scratch.id).await else {
            panic!("this was not refused: {text:.60}");
        };
        assert!(why.contains(expected) && why.contains("version-1.jsonl"), "{why}");
        assert!(scratch.bytes() == text.as_bytes() && scratch.files_beside().is_empty());
    }
}

#[tokio::test]
async fn markdown_shows_the_current_branch_from_before_compaction() {
    let markdown = export::markdown(&Scratch::holding(SAMPLE).read().await);
    let start = "# Tidy the notes\n\nSession `version-1`, begun 2026-01-01 00:00 UTC.\n";
    assert!(markdown.starts_with(start), "{markdown}");
    for shown in ["## User\n\nGo on", "\"path\": \"notes.txt\"", "Buy milk", "**Denied** (c3)"] {
        assert!(markdown.contains(shown), "{shown} is not in {markdown}");
    }
    assert!(!markdown.contains("abandoned") && !markdown.contains("Read first."));
}

#[test]
fn text_cannot_break_out_of_markdown_or_drive_a_terminal() {
    let result = ToolResult::from_text("c".into(), ResultStatus::Ok, "```\n# loose");
    let result = Record::new(1, Some(0), Body::Entry(Entry::CallFinished(result)));
    let log = Log::new(Header::new(""), vec![say(0, "\u{1b}[2Ja\u{9b}b\rc"), result]);
    let markdown = export::markdown(&log);
    assert!(markdown.contains("\u{fffd}[2Ja\u{fffd}b\u{fffd}c"), "{markdown}");
    assert!(markdown.ends_with("````\n```\n# loose\n````\n"), "{markdown}");
}
