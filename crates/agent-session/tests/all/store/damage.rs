//! A damaged file opens with all that is left of it, and none of its bytes is thrown away.

use std::fs;

use agent_loop::{Entry, Message};
use agent_session::store::{Body, Log, Store, export};

use super::{SAMPLE, Scratch, say};

const SAMPLE_RECORDS: usize = 20;

/// Opens the file and adds a record. Checks that the record is there at the next reading, that the
/// history is valid, and that every byte is still in the file or beside it.
async fn open_and_add(bytes: &[u8]) -> Log {
    let scratch = Scratch::holding(bytes);
    let before = scratch.read().await;
    assert_eq!(scratch.bytes(), bytes, "reading changes nothing");
    let (mut lease, log) = scratch.store.open(&scratch.id).await.unwrap();
    assert_eq!(log.records, before.records);
    let added = say(log.records.len() as u64, "one more");
    lease.append(std::slice::from_ref(&added)).await.unwrap();

    let after = scratch.read().await;
    assert_eq!(after.records, [log.records.clone(), vec![added]].concat());
    after.history().request().validate().unwrap();
    let aside = scratch.files_beside().pop().map_or(Vec::new(), |path| fs::read(path).unwrap());
    let kept = bytes.strip_suffix(&aside[..]).unwrap();
    assert!(scratch.bytes().starts_with(kept));
    log
}

fn with_lines(change: impl FnOnce(&mut Vec<String>)) -> Vec<u8> {
    let mut lines: Vec<String> = SAMPLE.lines().map(str::to_owned).collect();
    change(&mut lines);
    (lines.join("\n") + "\n").into()
}

fn lost(log: &Log) -> Vec<u64> {
    let is_lost = |body: &Body| matches!(body, Body::Note(kind, _) if kind == "lost");
    log.records.iter().filter(|record| is_lost(&record.body)).map(|record| record.seq).collect()
}

/// How many records a cut after so many bytes leaves whole, and whether it falls between lines.
fn whole_records(cut: usize) -> (usize, bool) {
    let line_ends = || SAMPLE.match_indices('\n').map(|(at, _)| at);
    let lines = line_ends().filter(|&end| end <= cut).count();
    (lines.saturating_sub(1), line_ends().any(|end| cut == end || cut == end + 1))
}

#[tokio::test]
async fn a_file_cut_at_any_byte_reads_as_its_whole_entries() {
    let scratch = Scratch::holding(SAMPLE);
    let all = scratch.read().await.records;
    let file = fs::File::options().write(true).open(scratch.path()).unwrap();
    for cut in (0..=SAMPLE.len()).rev() {
        file.set_len(cut as u64).unwrap();
        let (log, (whole, is_clean)) = (scratch.read().await, whole_records(cut));
        assert_eq!(log.records, all[..whole], "cut at {cut}");
        assert_eq!(log.dropped.is_none(), is_clean, "cut at {cut}: {:?}", log.dropped);
    }
}

/// Mending syncs to the disk, so this takes only the cuts that differ: those around a line break.
#[tokio::test]
async fn a_cut_file_can_be_added_to() {
    let around_breaks = SAMPLE.match_indices('\n').flat_map(|(at, _)| at - 1..=at + 2);
    let inside_a_character = SAMPLE.find('牛').unwrap() + 1;
    for cut in around_breaks.chain([0, 1, 40, inside_a_character]) {
        let cut = cut.min(SAMPLE.len());
        let log = open_and_add(&SAMPLE.as_bytes()[..cut]).await;
        assert_eq!(log.records.len(), whole_records(cut).0, "cut at {cut}");
    }
}

#[tokio::test]
async fn a_torn_tail_is_set_aside_and_named() {
    for tail in ["{\"seq\":20,\"par", "\0\0\0\0", "{\"seq\":2\0\0\0", "junk\n\nmore junk\n"] {
        for sample in [SAMPLE, &SAMPLE.replace('\n', "\r\n")] {
            let log = open_and_add((sample.to_owned() + tail).as_bytes()).await;
            let said = log.dropped.unwrap();
            assert!(said.contains(&format!("{} bytes (kept in ", tail.len())), "{said}");
            assert_eq!((log.records.len(), said.contains("skipped")), (SAMPLE_RECORDS, false));
        }
    }
    let nuls_for_a_line_break = SAMPLE.trim_end().to_owned() + "\0\0\0";
    assert_eq!(open_and_add(nuls_for_a_line_break.as_bytes()).await.records.len(), SAMPLE_RECORDS);
    assert!(open_and_add(&[0; 40_000]).await.records.is_empty());
}

#[tokio::test]
async fn what_an_editor_adds_is_no_damage() {
    let edited = format!("\u{feff}{}\r\n  ", SAMPLE.replace('\n', "\r\n\r\n"));
    let log = open_and_add(edited.as_bytes()).await;
    assert_eq!((export::jsonl(&log).as_str(), log.dropped), (SAMPLE, None));
}

#[tokio::test]
async fn damage_in_the_middle_costs_only_its_own_lines() {
    let renumber = |to: &'static str| {
        with_lines(move |lines| lines[4] = lines[4].replace("\"seq\":3", &format!("\"seq\":{to}")))
    };
    let cases: [(Vec<u8>, &[u64], &str); 8] = [
        (with_lines(|lines| lines[4].truncate(50)), &[3], "line 5 "),
        (with_lines(|lines| lines[4] = "\0".repeat(99)), &[3], "line 5 "),
        (with_lines(|lines| drop(lines.drain(4..7))), &[3, 4, 5], "3 of its 20 entries"),
        (with_lines(|lines| lines.insert(5, lines[4].clone())), &[], "line 6 "),
        (with_lines(|lines| lines[4] = lines[4].replace("blocks", "b1ocks")), &[], "line 5 "),
        (renumber("1"), &[3], "line 5 "),
        (renumber("93"), &[3], "line 5 "),
        (renumber("18446744073709551615"), &[3], "line 5 "),
    ];
    for (bytes, expected_lost, expected_words) in cases {
        let log = open_and_add(&bytes).await;
        assert_eq!((log.records.len(), &lost(&log)[..]), (SAMPLE_RECORDS, expected_lost));
        assert!(log.history().messages().iter().any(|message| message.text() == "Go on"));
        let said = log.dropped.unwrap();
        assert!(said.contains(expected_words), "{said}");
    }
}

#[tokio::test]
async fn random_damage_leaves_a_session_that_works() {
    let mut random = fastrand::Rng::with_seed(5);
    let after_header = SAMPLE.find('\n').unwrap() + 1;
    for _ in 0..200 {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(after_header..bytes.len());
            let end = (at + random.choice([1, 1, 1, 30, 400]).unwrap()).min(bytes.len());
            let filler = *random.choice(b"\0\n\xff\"{}09x").unwrap();
            bytes.splice(at..end, vec![filler; random.usize(0..3)]);
        }
        open_and_add(&bytes).await;
    }
}

#[tokio::test]
async fn a_hole_in_the_history_starts_one_new_epoch() {
    let scratch = Scratch::holding(with_lines(|lines| lines[4].truncate(50)));
    for _ in 0..2 {
        let session = scratch.sessions().open(&scratch.id).await.unwrap();
        session.run_turn("Still there?").unwrap().await.into_result().unwrap();
        session.close().await.unwrap();
    }
    let is_for_damage = |body: &Body| matches!(body, Body::Entry(Entry::Rebase(rebase)) if rebase.reason.contains("damaged"));
    let records = scratch.read().await.records;
    assert_eq!(records.iter().filter(|record| is_for_damage(&record.body)).count(), 1);
}

#[tokio::test]
async fn a_lost_blob_becomes_a_note_until_it_is_back() {
    let (scratch, text) = (Scratch::new(), "long ".repeat(10_000));
    let mut lease = scratch.create().await;
    lease.append(&[say(0, &text)]).await.unwrap();
    let (blob, file) = (scratch.files_beside().remove(0), scratch.bytes());
    let first_text = |log: Log| (log.history().messages().first().map(Message::text), log.dropped);

    let harms: [fn(&std::path::Path); 2] =
        [|blob| fs::remove_file(blob).unwrap(), |blob| fs::write(blob, "other").unwrap()];
    for harm in harms {
        harm(&blob);
        let (read, dropped) = first_text(scratch.read().await);
        assert!(
            read.unwrap().starts_with("[Lost") && dropped.unwrap().contains("1 of the outputs")
        );
    }
    assert_eq!(scratch.bytes(), file);
    lease.append(&[say(1, &text)]).await.unwrap();
    assert_eq!(first_text(scratch.read().await), (Some(text), None));
}
