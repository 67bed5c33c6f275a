//! The session log. An input is the content of a session's file.
#![no_main]

use std::fs;

use agent_fuzz::{block_on, scratch_folder};
use agent_protocol::{Entry, History, Message};
use agent_session::store::{Body, FileStore, Log, Record, Store, StoreError, export};

/// Each missing record is filled in, so one large `seq` would make a run too slow to be of use.
const MAX_RECORDS: usize = 2000;

libfuzzer_sys::fuzz_target!(|file: &[u8]| block_on(check(file)));

async fn check(file: &[u8]) {
    let (store, id) = (FileStore::new(scratch_folder()), "fuzz".parse().unwrap());
    let path = store.path_of(&id);
    fs::write(&path, file).unwrap();

    let (mut lease, log) = match store.open(&id).await {
        Ok(opened) => opened,
        Err(StoreError::Unreadable(_)) => {
            return assert_eq!(fs::read(&path).unwrap(), file, "a refused file is left untouched");
        }
        Err(error) => panic!("{error}"),
    };
    if log.records.len() > MAX_RECORDS {
        return;
    }
    check_is_usable(&log);

    let next = log.records.len() as u64;
    let added = Record::new(next, next.checked_sub(1), Body::Entry(Message::user("More.").into()));
    lease.append(std::slice::from_ref(&added)).await.unwrap();
    let reread = store.read(&id).await.unwrap();
    assert_eq!(reread.records, [log.records, vec![added]].concat(), "what is added is kept");
}

fn check_is_usable(log: &Log) {
    assert!(Record::continue_from(0, &log.records));
    for record in &log.records {
        let line = record.to_line();
        assert!(!line.contains(['\n', '\0']));
        assert_eq!(Record::from_line(&line).unwrap(), *record);
    }
    assert!(log.turns().iter().all(|turn| turn.parent < turn.number));
    assert!(!export::markdown(log).contains(|c: char| c.is_control() && !"\n\t".contains(c)));

    let mut history = log.history();
    history.apply(&Entry::from(Message::user("Go on.")));
    history.request().validate().unwrap();
    let copy: History = serde_json::from_value(serde_json::to_value(&history).unwrap()).unwrap();
    assert_eq!(copy.messages().len(), history.messages().len());
}
