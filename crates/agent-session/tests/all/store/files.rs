//! The file store among other files and other programs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use agent_loop::{Image, Input, Message};
use agent_session::store::{self, Body, FileStore, Header, ListQuery, Record, Store, StoreError};

use super::{SAMPLE, Scratch, say};

#[tokio::test]
async fn large_parts_are_stored_once_and_everything_is_private() {
    let mut scratch = Scratch::new();
    scratch.store = FileStore::new(scratch.folder.path().join("new/sessions"));
    let image = Image::from_bytes(&[b"GIF89a".as_slice(), &[7; 50_000]].concat()).unwrap();
    let message = Message::user(Input::from("text ".repeat(10_000)).with_image(image));
    let record = |seq| Record::new(seq, None, Body::Entry(message.clone().into()));
    let records = [record(0), record(1)];
    let mut lease = scratch.create().await;
    lease.append(&records).await.unwrap();
    lease.sync().await.unwrap();

    assert_eq!((scratch.read().await.records, scratch.files_beside().len()), (records.into(), 2));
    assert!(scratch.bytes().len() < 1000);
    lease.set_title("named").await.unwrap();
    let folders = [scratch.folder.path().join("new"), scratch.path().with_extension("files")];
    for path in scratch.files_beside().iter().chain(&folders).chain([&scratch.path()]) {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[tokio::test]
async fn a_draft_joins_the_log_once_and_only_if_no_entry_came_after_it() {
    let entry = |text: &str| agent_loop::Entry::from(Message::user(text));
    let note = Body::Note("kind".into(), serde_json::Value::Null);
    for (next, expected) in [(note, "draft"), (Body::Entry(entry("final")), "final")] {
        let scratch = Scratch::new();
        let mut lease = scratch.create().await;
        lease.keep_draft(&entry("draft")).await.unwrap();
        let path = scratch.files_beside().remove(0);
        let draft = fs::read(&path).unwrap();
        lease.append(&[Record::new(0, None, next)]).await.unwrap();
        drop(lease);
        for _ in 0..2 {
            // As if the holder had died before it could remove the draft.
            fs::write(&path, &draft).unwrap();
            let (_lease, log) = scratch.store.open(&scratch.id).await.unwrap();
            let texts: Vec<_> = log.history().messages().iter().map(Message::text).collect();
            assert_eq!((texts, path.exists()), (vec![expected.to_owned()], false));
        }
    }
}

#[tokio::test]
async fn other_things_in_the_folder_are_not_listed_opened_or_deleted() {
    let scratch = Scratch::holding(SAMPLE);
    let path = |name: &str| scratch.folder.path().join(format!("{name}.jsonl"));
    assert!(Command::new("mkfifo").arg(path("pipe")).status().unwrap().success());
    fs::create_dir(path("folder")).unwrap();
    fs::write(path("data"), "{\"a\":1}\n").unwrap();
    fs::write(path("binary"), [0xff; 100_000]).unwrap();
    symlink(path("loop"), path("loop")).unwrap();

    let listed = scratch.store.list(&ListQuery::new(10)).await.unwrap();
    assert_eq!(listed.iter().map(|it| &it.header.id).collect::<Vec<_>>(), [&scratch.id]);
    for name in ["pipe", "folder", "data", "binary", "loop"] {
        let id = name.parse().unwrap();
        assert!(scratch.store.open(&id).await.is_err() && scratch.store.delete(&id).await.is_err());
        let why = store::find(&scratch.store, name).await.unwrap_err().to_string();
        assert!(why.contains(path(name).to_str().unwrap()), "{why}");
        assert!(fs::symlink_metadata(path(name)).is_ok());
    }
}

#[tokio::test]
async fn a_session_is_found_by_its_file_name_or_the_start_of_it() {
    let scratch = Scratch::holding(SAMPLE);
    let newer = SAMPLE.replace("\"version\":1", "\"version\":2");
    fs::write(scratch.folder.path().join("version-1-copy.jsonl"), newer).unwrap();
    let find = async |prefix| store::find(&scratch.store, prefix).await.map(|it| it.header.id);
    assert_eq!(find("version-1").await.unwrap(), scratch.id);
    assert_eq!(find("version-1-").await.unwrap().as_str(), "version-1-copy");
    assert!(matches!(find("vers").await, Err(StoreError::Ambiguous(_))));
    for nothing in ["", "../version-1", "x"] {
        assert!(matches!(find(nothing).await, Err(StoreError::NotFound(_))));
    }
}

#[tokio::test]
async fn a_file_changed_behind_the_lease_is_an_error_not_a_silent_loss() {
    let changes: [fn(&Path); 4] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| fs::rename(path, path.with_extension("bak")).unwrap(),
        |path| {
            fs::copy(path, path.with_extension("tmp")).unwrap();
            fs::rename(path.with_extension("tmp"), path).unwrap();
        },
    ];
    for change in changes {
        let scratch = Scratch::new();
        let mut lease = scratch.create().await;
        change(&scratch.path());
        let saved = lease.append(&[say(0, "precious")]).await;
        let why = saved.and(lease.sync().await).unwrap_err().to_string();
        assert!(why.contains("version-1.jsonl") && why.contains("another program"), "{why}");
    }
}

#[tokio::test]
async fn a_folder_that_cannot_be_made_is_named() {
    let scratch = Scratch::holding("");
    let store = FileStore::new(scratch.path().join("below-a-file"));
    let why = store.create(&Header::new("")).await.err().unwrap().to_string();
    assert!(why.contains("below-a-file") && why.contains("os error"), "{why}");
}

/// A limit on file size cuts a write short as a full disk does. It binds a whole process, so the
/// test runs again in one of its own.
#[tokio::test]
async fn a_write_that_is_cut_short_does_not_spoil_the_next() {
    const IS_LIMITED: &str = "AGENT_TEST_FILE_SIZE_IS_LIMITED";
    if std::env::var_os(IS_LIMITED).is_none() {
        let ran = Command::new("sh")
            .args(["-c", "trap '' XFSZ; ulimit -f 4; exec \"$0\" a_write_that_is_cut_short"])
            .arg(std::env::current_exe().unwrap())
            .env(IS_LIMITED, "1")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&ran.stdout);
        assert!(said.contains("ok. 1 passed"), "{said}");
        return;
    }
    let scratch = Scratch::new();
    let mut lease = scratch.create().await;
    let before = scratch.bytes();
    for too_long in [8_000, 80_000] {
        let records = [say(0, "fits"), say(1, &"x".repeat(too_long))];
        let why = lease.append(&records).await.unwrap_err().to_string();
        assert!(why.contains("version-1.jsonl") && why.contains("too large"), "{why}");
        assert!(scratch.bytes() == before && scratch.files_beside().is_empty());
    }
    lease.append(&[say(0, "fits")]).await.unwrap();
    let log = scratch.read().await;
    assert_eq!((log.records.len(), log.dropped), (1, None));
}
