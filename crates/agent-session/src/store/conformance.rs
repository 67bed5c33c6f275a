//! The tests that every [`Store`] must pass.
//!
//! ```
//! use agent_session::store::{MemoryStore, conformance};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! conformance::run(&MemoryStore::new()).await;
//! # }
//! ```

use std::time::Duration;

use agent_loop::{Entry, Image, Input, Message, ResultStatus, ToolResult};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use serde_json::json;

use super::{
    Body, Extent, Header, Lease, ListQuery, Record, SessionId, Store, StoreError, Summary,
};
use crate::tree::RESUME_POINT;

/// How long a store may take to free a dropped lease, or for its clock to move on.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

type Checked<T = ()> = Result<T, StoreError>;

/// Asserts that an operation is refused with this variant of [`StoreError`].
macro_rules! assert_refused {
    ($result:expr, $variant:ident, $what:literal) => {
        match $result {
            Err(StoreError::$variant(_)) => {}
            other => panic!("{} must be {}, not {:?}", $what, stringify!($variant), other.err()),
        }
    };
}

/// Checks that `store` keeps the contract of [`Store`] and [`Lease`]. The store need not be empty:
/// this works on sessions of owners that it makes up, and deletes them if all goes well.
///
/// # Panics
///
/// With the rule that the store broke, or the error that it gave.
pub async fn run(store: &dyn Store) {
    let suite = Suite { store, owner: format!("conformance-{}", SessionId::random()) };
    if let Err(error) = suite.run().await {
        panic!("the store failed: {error}");
    }
}

struct Suite<'a> {
    store: &'a dyn Store,
    owner: String,
}

impl Suite<'_> {
    async fn run(&self) -> Checked {
        self.lists_in_pages().await?;
        self.gives_back_what_it_took().await?;
        self.keeps_what_it_does_not_know().await?;
        self.refuses_records_out_of_order().await?;
        self.reads_in_pages().await?;
        self.has_one_writer().await?;
        self.deletes_for_good().await?;
        for summary in self.store.list(&self.query(usize::MAX)).await? {
            self.store.delete(&summary.header.id).await?;
        }
        Ok(())
    }

    async fn reads_in_pages(&self) -> Checked {
        const RESUME_POINTS: [u64; 2] = [5, 590];
        let (header, mut lease) = self.create().await?;
        let record = |seq| match seq {
            _ if RESUME_POINTS.contains(&seq) => note_record(seq, RESUME_POINT, json!({})),
            595 => {
                note_record(seq, "decoy", json!({ "seq": seq, "kind": RESUME_POINT, "data": 0 }))
            }
            _ => user_record(seq, &"word ".repeat(100)),
        };
        let records: Vec<Record> = (0..600).map(record).collect();
        assert!(
            self.pages(&header, Extent::Recent).await?.is_empty(),
            "an empty session has a page"
        );
        lease.append(&records).await?;
        lease.release().await?;
        assert!(self.pages(&header, Extent::Whole).await? == records, "pages make up the session");
        let recent = self.pages(&header, Extent::Recent).await?;
        assert!(
            recent == records[RESUME_POINTS[1] as usize..],
            "recent pages begin at the last resume point"
        );
        let (mut lease, dropped) = self.store.open_without_reading(&header.id).await?;
        assert_eq!(dropped, None, "a whole session needs no repair");
        assert_refused!(self.store.open(&header.id).await, Locked, "opening a leased session");
        lease.append(&[user_record(records.len() as u64, "after reopening")]).await?;
        lease.release().await
    }

    async fn pages(&self, header: &Header, extent: Extent) -> Result<Vec<Record>, StoreError> {
        let pages: Vec<_> = self.store.read_pages(&header.id, extent).try_collect().await?;
        assert!(!pages.is_empty(), "there is always a page");
        assert!(pages.iter().all(|page| page.header == *header), "each page has the header");
        Ok(pages.into_iter().flat_map(|page| page.records).collect())
    }

    async fn gives_back_what_it_took(&self) -> Checked {
        let (mut header, mut lease) = self.create().await?;
        let id = &header.id.clone();
        assert!(self.store.read(id).await?.records.is_empty(), "a new session is empty");
        let records = awkward_records();
        lease.append(&records[..1]).await?;
        lease.append(&[]).await?;
        lease.append(&records[1..]).await?;
        assert!(self.store.read(id).await?.records == records, "a reader sees each append at once");

        header.title = "new 'title' \"\\ 题".into();
        lease.set_title(&header.title).await?;
        lease.sync().await?;
        lease.release().await?;
        assert_eq!(self.store.describe(id).await?.header, header, "a summary has the new title");
        let (mut lease, log) = self.store.open(id).await?;
        assert_eq!((&log.header, &log.dropped), (&header, &None), "the header comes back whole");
        assert!(log.records == records, "records come back as they were appended");
        lease.append(&[user_record(records.len() as u64, "after reopening")]).await?;
        lease.release().await
    }

    async fn keeps_what_it_does_not_know(&self) -> Checked {
        let lines = [
            r#"{"seq":0,"parent":null,"time":1,"kind":"hologram","data":{"z":0.1,"a":[null]}}"#,
            r#"{"seq":1,"parent":0,"time":2,"kind":"call_started","data":{"call_id":"c","on":"moon"},"by":1}"#,
        ];
        let (header, mut lease) = self.create().await?;
        for line in lines {
            lease.append(&[Record::from_line(line)?]).await?;
        }
        let records = self.store.read(&header.id).await?.records;
        let read: Vec<String> = records.iter().map(Record::to_line).collect();
        assert_eq!(read, lines, "unknown kinds and fields survive, in their order");
        lease.release().await
    }

    async fn refuses_records_out_of_order(&self) -> Checked {
        let (header, mut lease) = self.create().await?;
        lease.append(&[user_record(0, "first")]).await?;
        assert_refused!(lease.append(&[user_record(0, "again")]).await, Conflict, "a used seq");
        assert_refused!(lease.append(&[user_record(2, "early")]).await, Conflict, "a skipped seq");
        assert_refused!(
            lease.append(&[user_record(1, "a"), user_record(3, "b")]).await,
            Conflict,
            "a gap"
        );
        let stored = self.store.read(&header.id).await?.records.len();
        assert_eq!(stored, 1, "a refused append stores nothing");
        lease.append(&[user_record(1, "second")]).await?;
        lease.release().await?;
        assert_refused!(self.store.create(&header).await, Conflict, "creating a session twice");
        Ok(())
    }

    async fn has_one_writer(&self) -> Checked {
        let (Header { id, .. }, lease) = self.create().await?;
        assert_refused!(self.store.open(&id).await, Locked, "opening a leased session");
        assert_refused!(self.store.delete(&id).await, Locked, "deleting a leased session");
        lease.release().await?;

        let mut winners = Vec::new();
        for attempt in join_all((0..8).map(|_| self.store.open(&id))).await {
            match attempt {
                Err(StoreError::Locked(_)) => {}
                other => winners.push(other?),
            }
        }
        assert_eq!(winners.len(), 1, "exactly one of many who open at once gets the lease");
        drop(winners);
        let reopen = async {
            loop {
                match self.store.open(&id).await {
                    Err(StoreError::Locked(_)) => tokio::time::sleep(POLL_INTERVAL).await,
                    opened => return opened?.0.release().await,
                }
            }
        };
        tokio::time::timeout(TIME_LIMIT, reopen).await.expect("dropping a lease gives it up")
    }

    async fn deletes_for_good(&self) -> Checked {
        let (header, mut lease) = self.create().await?;
        let id = &header.id;
        lease.append(&awkward_records()).await?;
        lease.set_title("to be deleted").await?;
        lease.release().await?;
        self.store.delete(id).await?;
        assert_refused!(self.store.read(id).await, NotFound, "reading a deleted session");
        assert_refused!(self.store.open(id).await, NotFound, "opening a deleted session");
        assert_refused!(self.store.describe(id).await, NotFound, "describing a deleted session");
        assert_refused!(self.store.delete(id).await, NotFound, "deleting twice");
        self.store.create(&header).await?.release().await?;
        let log = self.store.read(id).await?;
        assert!(log.header == header && log.records.is_empty(), "a delete leaves nothing behind");
        Ok(())
    }

    async fn lists_in_pages(&self) -> Checked {
        let stem = SessionId::random();
        let other_owners = Header::new(format!("{}-stranger", self.owner));
        self.store.create(&other_owners).await?.release().await?;
        let mut ids = Vec::new();
        for ending in ["_a", "_b", "xa", "Xb", "-c"] {
            let id: SessionId = format!("{stem}{ending}").parse().expect("the id is valid");
            self.store.create(&Header { id: id.clone(), ..self.header() }).await?.release().await?;
            ids.push(id);
        }
        self.make_latest(&ids[1]).await?;

        let key = |summary: &Summary| (summary.updated, summary.header.id.clone());
        let all = self.store.list(&self.query(100)).await?;
        assert_eq!(all.len(), ids.len(), "a list holds its owner's sessions and no others");
        assert!(all.is_sorted_by(|a, b| key(a) > key(b)), "a list descends by time, then by id");
        let mut query = self.query(2);
        for expected in all.chunks(2).chain([&[][..]]) {
            assert_eq!(self.store.list(&query).await?, expected, "pages follow one another");
            query.after = expected.last().map(key);
        }
        let query = ListQuery { id_prefix: format!("{stem}_"), ..ListQuery::new(100) };
        assert_eq!(self.store.list(&query).await?.len(), 2, "a prefix is plain text");
        self.store.delete(&other_owners.id).await
    }

    /// Appends until the session heads the list, since a store's clock may be coarse.
    async fn make_latest(&self, id: &SessionId) -> Checked {
        let (mut lease, _) = self.store.open(id).await?;
        let append_until_first = async {
            for seq in 0.. {
                lease.append(&[user_record(seq, "more")]).await?;
                if self.store.list(&self.query(1)).await?.iter().any(|it| it.header.id == *id) {
                    break;
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            Checked::Ok(())
        };
        let in_time = tokio::time::timeout(TIME_LIMIT, append_until_first).await;
        in_time.expect("an append moves a session to the head of the list")?;
        lease.release().await
    }

    async fn create(&self) -> Checked<(Header, Box<dyn Lease>)> {
        let header = self.header();
        let lease = self.store.create(&header).await?;
        Ok((header, lease))
    }

    fn header(&self) -> Header {
        Header { title: "first title".into(), ..Header::new(&self.owner) }
    }

    fn query(&self, limit: usize) -> ListQuery {
        ListQuery { owner: Some(self.owner.clone()), ..ListQuery::new(limit) }
    }
}

fn note_record(seq: u64, kind: &str, data: serde_json::Value) -> Record {
    Record::new(seq, seq.checked_sub(1), Body::Note(kind.into(), data))
}

fn user_record(seq: u64, text: &str) -> Record {
    Record::new(seq, seq.checked_sub(1), Body::Entry(Message::user(text).into()))
}

/// Text that needs escaping, large parts, exact numbers, and a branch.
fn awkward_records() -> Vec<Record> {
    let picture = [b"GIF89a".as_slice(), &[0xa5; 100_000]].concat();
    let picture = Image::from_bytes(&picture).expect("it starts as a GIF does");
    let output = ToolResult::from_text("call".into(), ResultStatus::Ok, "línea\n".repeat(100_000));
    let data = serde_json::json!({ "z": "\0", "tenth": 0.1, "large": u64::MAX, "blob": "00" });
    vec![
        user_record(0, "'quotes' \"of\" \\all\\ kinds;\r\n\u{2028}\u{1b}[0m 世界 🦀"),
        Record::new(
            1,
            Some(0),
            Body::Entry(Message::user(Input::from("see").with_image(picture)).into()),
        ),
        Record::new(2, Some(1), Body::Entry(Entry::CallFinished(output))),
        Record::new(3, Some(0), Body::Note("note".into(), data)),
    ]
}
