//! The stores and the session format.

mod damage;
mod files;
mod format;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use agent_loop::Message;
use agent_loop::providers::{Scripted, Step};
use agent_session::store::{
    Body, FileStore, Header, Lease, Log, MemoryStore, Record, SessionId, Store, conformance,
};
use agent_session::{Session, SessionBuilder};
use tempfile::TempDir;

/// A file of format version 1 with every kind of entry. It must never be changed.
const SAMPLE: &str = include_str!("version-1.jsonl");

/// A file store in a scratch folder, with one session id to work on.
struct Scratch {
    folder: TempDir,
    store: FileStore,
    id: SessionId,
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { store: FileStore::new(folder.path()), folder, id: "version-1".parse().unwrap() }
    }

    fn holding(bytes: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        fs::write(scratch.path(), bytes).unwrap();
        scratch
    }

    fn path(&self) -> PathBuf {
        self.store.path_of(&self.id)
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.path()).unwrap()
    }

    fn files_beside(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path().with_extension("files"));
        entries.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }

    async fn create(&self) -> Box<dyn Lease> {
        let mut header = Header::new("owner");
        header.id = self.id.clone();
        self.store.create(&header).await.unwrap()
    }

    async fn read(&self) -> Log {
        self.store.read(&self.id).await.unwrap()
    }

    /// Sessions on a model that rejects any invalid request.
    fn sessions(&self) -> SessionBuilder {
        Session::builder(Scripted::from_fn(|_| Step::say("Fine.")))
            .store(Arc::new(self.store.clone()))
    }
}

fn say(seq: u64, text: &str) -> Record {
    Record::new(seq, seq.checked_sub(1), Body::Entry(Message::user(text).into()))
}

#[tokio::test]
async fn the_memory_store_conforms() {
    conformance::run(&MemoryStore::new()).await;
}

#[tokio::test]
async fn the_file_store_conforms_and_cleans_up() {
    let scratch = Scratch::new();
    conformance::run(&scratch.store).await;
    assert_eq!(fs::read_dir(scratch.folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_session_saved_empty_is_titled_by_its_first_prompt() {
    let scratch = Scratch::new();
    let session = scratch.sessions().build().unwrap();
    session.save().await.unwrap();
    session.run_turn("Plan the trip").unwrap().await.into_result().unwrap();
    let summary = scratch.store.describe(&session.id()).await.unwrap();
    assert_eq!(summary.header.title, "Plan the trip");
}
