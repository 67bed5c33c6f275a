//! Images and large outputs, kept once beside the session file under their SHA-256.
//!
//! In the record, `{"blob": HASH}` stands in place of the text or the image data.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use agent_loop::{Entry, Role};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::disk::{self, MAX_RECORD_BYTES};
use crate::store::{Body, Record};

/// Anything shorter stays in its record, where it costs no file of its own.
const MIN_BLOB_BYTES: usize = 16 * 1024;
const LOST: &str = "[Lost: the file that held this part of the session is missing or damaged.]";

/// The line to write for `record`, after saving its large parts in `folder`. The paths that now
/// need a sync are added to `unsynced`.
pub(super) fn extract(
    record: &Record,
    folder: &Path,
    unsynced: &mut Vec<PathBuf>,
) -> io::Result<String> {
    let line = record.to_line();
    if line.len() < MIN_BLOB_BYTES || !may_hold_blobs(record) {
        return Ok(line);
    }
    let Ok(mut value) = serde_json::from_str::<Value>(&line) else { return Ok(line) };
    for payload in parts(&mut value).filter_map(payload) {
        if let Some(content) = payload.as_str().filter(|it| it.len() >= MIN_BLOB_BYTES) {
            *payload = json!({ "blob": save(content, folder, unsynced)? });
        }
    }
    Ok(value.to_string())
}

/// Puts the blobs back into a record. One that is lost becomes a text that says so, which any
/// provider accepts. Returns how many were lost.
pub(super) fn restore(record: &mut Value, folder: &Path) -> usize {
    let mut lost = 0;
    for part in parts(record) {
        let Some(payload) = payload(part) else { continue };
        let Some(hash) = payload["blob"].as_str() else { continue };
        if let Some(content) = load(hash, folder) {
            *payload = content.into();
        } else {
            *part = json!({ "type": "text", "text": LOST });
            lost += 1;
        }
    }
    lost
}

/// The model's messages stay in the session file: they never repeat, and readers want them there.
fn may_hold_blobs(record: &Record) -> bool {
    match &record.body {
        Body::Entry(Entry::Message(message)) => message.role() == Role::User,
        Body::Entry(Entry::CallFinished(_)) => true,
        _ => false,
    }
}

fn parts(record: &mut Value) -> impl Iterator<Item = &mut Value> {
    let list = match record["kind"].as_str() {
        Some("message") => record.pointer_mut("/data/blocks"),
        Some("call_finished") => record.pointer_mut("/data/content"),
        _ => None,
    };
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

fn payload(part: &mut Value) -> Option<&mut Value> {
    match part["type"].as_str()? {
        "text" => part.get_mut("text"),
        "image" => part.get_mut("data"),
        _ => None,
    }
}

fn save(content: &str, folder: &Path, unsynced: &mut Vec<PathBuf>) -> io::Result<String> {
    let hash = hash_of(content);
    let path = folder.join(&hash);
    if read(&path).is_ok_and(|saved| saved == content) {
        return Ok(hash);
    }
    unsynced.extend(disk::make_folder(folder)?);
    if let Err(error) = disk::replace(&path)?.write_all(content.as_bytes()) {
        let _ = fs::remove_file(&path);
        return Err(error);
    }
    unsynced.extend([path, folder.into()]);
    Ok(hash)
}

fn load(hash: &str, folder: &Path) -> Option<String> {
    // The name comes from a file that anyone may have written, and must not lead out of the folder.
    if !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    read(&folder.join(hash)).ok().filter(|content| hash_of(content) == hash)
}

fn read(path: &Path) -> io::Result<String> {
    let file = disk::open(path, File::options().read(true))?;
    let length = file.metadata()?.len().min(MAX_RECORD_BYTES);
    let mut content = String::with_capacity(length as usize);
    file.take(length).read_to_string(&mut content)?;
    Ok(content)
}

fn hash_of(content: &str) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    Sha256::digest(content).iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}
