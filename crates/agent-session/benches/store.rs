//! The file store against floors that do the least the job allows.
//!
//! - Resuming 100 MB of session against parsing its JSON. The target is at most twice the time.
//! - Appending against writing the same lines to a file.
//! - Listing 5,000 sessions, and how much of each that reads.
//!
//! `cargo bench -p agent-session --bench store`

#![allow(clippy::print_stdout)]

use std::error::Error;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_loop::providers::Demo;
use agent_loop::{Block, Entry, Message, ModelId, ResultStatus, ToolCall, ToolResult, Usage};
use agent_session::Session;
use agent_session::store::{Body, FileStore, Header, ListQuery, Log, Record, Store, export};
use serde_json::{Value, json};

const SESSION_BYTES: usize = 100_000_000;
const SESSIONS: usize = 5_000;
const RUNS: usize = 5;
const SOURCE_LINE: &str = "    let total = lines.iter().map(|line| line.len(\"é\")).sum();\n";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    for output_bytes in [200, 4_000, 40_000] {
        resume(output_bytes).await?;
    }
    append().await?;
    list().await
}

async fn resume(output_bytes: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (store, header) = (FileStore::new(folder.path()), Header::new("bench"));
    let log = Log::new(header.clone(), rounds(output_bytes, SESSION_BYTES));
    store.create(&header).await?.append(&log.records).await?;
    let as_json = folder.path().join("export");
    fs::write(&as_json, export::jsonl(&log))?;
    drop(log);

    let sessions = Session::builder(Demo::new()).store(Arc::new(store));
    let ours = best(async || Ok(sessions.clone().open(&header.id).await?)).await?;
    let floor = best(async || parse(&as_json)).await?;
    let ratio = ours.div_duration_f64(floor);
    println!(
        "resume, {output_bytes:>5}-byte outputs: {ours:.0?}, parsing {floor:.0?}: {ratio:.2}x"
    );
    Ok(())
}

fn parse(path: &Path) -> Result<Vec<Value>> {
    let lines = BufReader::with_capacity(64 * 1024, File::open(path)?).lines();
    lines.map(|line| Ok(serde_json::from_str(&line?)?)).collect()
}

async fn append() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (store, records) = (FileStore::new(folder.path()), rounds(200, 2_000_000));
    let lines: Vec<String> = records.iter().map(|record| record.to_line() + "\n").collect();
    let ours = best(async || {
        let mut lease = store.create(&Header::new("bench")).await?;
        for record in records.chunks(1) {
            lease.append(record).await?;
        }
        Ok(())
    });
    let floor = best(async || {
        let mut file = tempfile::tempfile_in(folder.path())?;
        Ok(lines.iter().try_for_each(|line| file.write_all(line.as_bytes()))?)
    });
    let (ours, floor) = (ours.await? / lines.len() as u32, floor.await? / lines.len() as u32);
    println!(
        "append: {ours:.1?} each, a bare write {floor:.1?}: {:.2}x",
        ours.div_duration_f64(floor)
    );
    Ok(())
}

async fn list() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (store, records) = (FileStore::new(folder.path()), rounds(200, 20_000));
    for _ in 0..SESSIONS {
        store.create(&Header::new("bench")).await?.append(&records).await?;
    }
    for limit in [SESSIONS, 1] {
        let before = bytes_read();
        let time = best(async || Ok(store.list(&ListQuery::new(limit)).await?)).await?;
        print!("list {limit} of {SESSIONS} sessions of 20 KB: {time:.1?}");
        match before.zip(bytes_read()) {
            Some((before, after)) => println!(", reading {} bytes", (after - before) / RUNS),
            None => println!(),
        }
    }
    Ok(())
}

/// Rounds of one call each, until their lines add up to `total_bytes`.
fn rounds(output_bytes: usize, total_bytes: usize) -> Vec<Record> {
    let (mut records, mut bytes) = (Vec::new(), 0);
    while bytes < total_bytes {
        let round = records.len();
        let call = ToolCall::new(format!("call_{round}"), "read", json!({ "path": "src/lib.rs" }));
        let output = format!("{round}\n{}", SOURCE_LINE.repeat(output_bytes / SOURCE_LINE.len()));
        let blocks = vec![Block::text("I will read the next file."), Block::ToolCall(call.clone())];
        for entry in [
            Message::assistant(ModelId::new("mock", "demo"), blocks, Usage::new(9000, 40)).into(),
            Entry::call_started(call.id.clone()),
            Entry::CallFinished(ToolResult::from_text(call.id, ResultStatus::Ok, output)),
        ] {
            let seq = records.len() as u64;
            let record = Record::new(seq, seq.checked_sub(1), Body::Entry(entry));
            bytes += record.to_line().len() + 1;
            records.push(record);
        }
    }
    records
}

/// The shortest of several runs. Freeing what a run made is not counted.
async fn best<T>(work: impl AsyncFn() -> Result<T>) -> Result<Duration> {
    let mut best = Duration::MAX;
    for _ in 0..RUNS {
        let start = Instant::now();
        let _made = black_box(work().await?);
        best = best.min(start.elapsed());
    }
    Ok(best)
}

/// All that this process has read so far, where the system says.
fn bytes_read() -> Option<usize> {
    let counters = fs::read_to_string("/proc/self/io").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("rchar: "))?.parse().ok()
}
