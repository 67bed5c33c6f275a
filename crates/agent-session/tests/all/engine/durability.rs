//! What is saved when, and what happens when saving fails.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use agent_session::SessionError;
use agent_session::store::{Header, Lease, ListQuery, Log, Record, SessionId, StoreError, Summary};

use super::*;

/// A store whose disk can fill up.
#[derive(Clone, Default)]
struct Disk {
    store: MemoryStore,
    full: Arc<AtomicBool>,
}

struct DiskLease(Box<dyn Lease>, Arc<AtomicBool>);

#[async_trait]
impl Store for Disk {
    async fn create(&self, header: &Header) -> Result<Box<dyn Lease>, StoreError> {
        Ok(Box::new(DiskLease(self.store.create(header).await?, self.full.clone())))
    }
    async fn open(&self, id: &SessionId) -> Result<(Box<dyn Lease>, Log), StoreError> {
        self.store.open(id).await
    }
    async fn read(&self, id: &SessionId) -> Result<Log, StoreError> {
        self.store.read(id).await
    }
    async fn list(&self, query: &ListQuery) -> Result<Vec<Summary>, StoreError> {
        self.store.list(query).await
    }
    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        self.store.delete(id).await
    }
}

#[async_trait]
impl Lease for DiskLease {
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        if self.1.load(Ordering::SeqCst) {
            return Err(StoreError::Failed("the disk is full".into()));
        }
        self.0.append(records).await
    }
    async fn sync(&mut self) -> Result<(), StoreError> {
        self.0.sync().await
    }
    async fn set_title(&mut self, title: &str) -> Result<(), StoreError> {
        self.0.set_title(title).await
    }
    async fn release(self: Box<Self>) -> Result<(), StoreError> {
        self.0.release().await
    }
}

#[tokio::test]
async fn a_failed_save_stops_the_turn_and_the_next_catches_up() {
    let (disk, model) = (Disk::default(), agreeable());
    let session = Session::builder(model.clone()).store(Arc::new(disk.clone())).build().unwrap();
    say(&session, "one").await;
    disk.full.store(true, Ordering::SeqCst);
    assert_eq!(say(&session, "two").await.explanation(), "the disk is full");
    assert_eq!(model.requests().len(), 1);

    disk.full.store(false, Ordering::SeqCst);
    say(&session, "three").await;
    let saved = disk.read(&session.id()).await.unwrap().history();
    assert_eq!(texts(saved.messages()), ["one", "ok", "two", "three", "ok"]);
}

#[tokio::test]
async fn a_second_writer_must_fork_and_a_stranger_sees_nothing() {
    let sessions = stored(&agreeable());
    let first = sessions.clone().owner("ours").build().unwrap();
    say(&first, "one").await;

    let second = sessions.clone().owner("ours").open(&first.id()).await;
    assert!(second.unwrap_err().to_string().contains("--fork"));
    let fork = sessions.clone().owner("ours").fork(&first.id()).await.unwrap();
    say(&fork, "two").await;
    assert_eq!((first.messages().len(), fork.messages().len()), (2, 4));

    let stranger = sessions.owner("theirs");
    for refused in [stranger.clone().open(&first.id()).await, stranger.fork(&first.id()).await] {
        assert!(matches!(refused, Err(SessionError::Store(StoreError::NotFound(_)))));
    }
}

/// At every entry, notes what a `kill -9` would leave: the store's records, and the calls begun.
struct Witness {
    store: MemoryStore,
    id: SessionId,
    begun: Arc<AtomicUsize>,
    moments: Arc<Mutex<Vec<(Log, usize)>>>,
}

#[async_trait]
impl Hook for Witness {
    async fn on_entry(&self, _: &Turn, entry: &Entry) -> Result<(), HookError> {
        // The session is stored only once its prompt is taken.
        if matches!(entry, Entry::Rebase(_)) {
            return Ok(());
        }
        let log = self.store.read(&self.id).await?;
        self.moments.lock().unwrap().push((log, self.begun.load(Ordering::SeqCst)));
        Ok(())
    }
}

#[tokio::test]
async fn after_a_death_at_any_entry_no_call_runs_again_and_none_is_misreported() {
    let begun = Arc::new(AtomicUsize::new(0));
    let count = tool("page", "", |_: Page, cx| async move {
        Ok(cx.get::<Arc<AtomicUsize>>().unwrap().fetch_add(1, Ordering::SeqCst).to_string())
    });
    let options = RunOptions::new().tool(count).context(begun.clone());
    let two_calls = read_page("a", 0).and_call("page", json!({ "name": "b", "bytes": 0 }));
    let model = Scripted::new([two_calls, read_page("c", 0), Step::say("done")]);
    let (store, moments) = (MemoryStore::new(), Arc::<Mutex<Vec<_>>>::default());
    let session = Session::builder(model)
        .options(options.clone())
        .store(Arc::new(store.clone()))
        .build()
        .unwrap();
    let witness =
        Witness { store, id: session.id(), begun: begun.clone(), moments: moments.clone() };
    session.run_turn_with("my prompt", RunOptions::new().hook(witness)).unwrap().await;

    let moments = std::mem::take(&mut *moments.lock().unwrap());
    assert_eq!(moments.len(), 10);
    for (log, begun_by_then) in moments {
        let (store, model) = (MemoryStore::new(), agreeable());
        store.create(&log.header).await.unwrap().append(&log.records).await.unwrap();
        let sessions =
            Session::builder(model.clone()).options(options.clone()).store(Arc::new(store));
        let reopened = sessions.open(&log.header.id).await.unwrap();
        assert_eq!(reopened.run_turn(Start::Resume(Vec::new())).unwrap().await.text(), "ok");

        let request = last_request(&model);
        let results = request.messages().iter().flat_map(Message::results);
        let may_have_run =
            results.filter(|result| result.status != ResultStatus::NotStarted).count();
        assert!(may_have_run >= begun_by_then && request.messages()[0].text() == "my prompt");
        assert_eq!(begun.load(Ordering::SeqCst), 3);
    }
}

#[tokio::test]
async fn the_first_prompt_is_the_title_even_after_another_message() {
    let recipe = stored(&agreeable());
    let session = recipe.clone().build().unwrap();
    session.add_message(Message::notice("command", "ls")).await.unwrap();
    say(&session, "first").await;
    say(&session, "second").await;
    assert_eq!(recipe.read(&session.id()).await.unwrap().header.title, "first");
}
