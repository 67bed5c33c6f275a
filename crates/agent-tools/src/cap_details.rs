//! The one cap on the facts and details of any tool's call, which go into events and the log.

use std::collections::HashSet;
use std::mem;

use agent_protocol::{CallFacts, Details, Excerpt, SubAgentCall};
use serde::Serialize;

use crate::cap_text;

/// For the diffs of one result together.
const MAX_DIFF_BYTES: usize = 16 * 1024;
/// The result's content holds the output too, so more would only double the size of the log.
const MAX_COMMAND_OUTPUT_BYTES: usize = 4 * 1024;
/// For a command line, a note, a denial or a tool's name.
const MAX_TEXT_BYTES: usize = 4 * 1024;
/// For the paths of one call, as JSON.
const MAX_PATHS_BYTES: usize = 16 * 1024;
/// For the files of one result, and again for a sub-agent's calls, as JSON.
const MAX_LIST_BYTES: usize = 128 * 1024;

pub(crate) fn cap_facts(mut facts: CallFacts) -> CallFacts {
    let mut seen = HashSet::new();
    facts.paths.retain(|path| seen.insert(path.clone()));
    let paths = facts.paths.iter().map(|path| path.to_string_lossy());
    facts.paths.truncate(how_many_fit(paths, MAX_PATHS_BYTES));
    let title = mem::take(&mut facts.title);
    facts.with_title(title)
}

pub(crate) fn cap_details(mut details: Details) -> Details {
    let mut room = MAX_DIFF_BYTES;
    for diff in details.files.iter_mut().filter_map(|file| file.diff.as_mut()) {
        keep_start(diff, room);
        room -= diff.text.len();
    }
    let listed = how_many_fit(details.files.iter(), MAX_LIST_BYTES);
    details.files_left_out += details.files.split_off(listed).len();

    if let Some(command) = &mut details.command {
        cap(&mut command.line);
        command.note.iter_mut().for_each(cap);
        command.output.iter_mut().for_each(|output| keep_end(output, MAX_COMMAND_OUTPUT_BYTES));
    }
    details.denial.iter_mut().for_each(cap);

    let mut calls = Vec::new();
    for call in mem::take(&mut details.calls) {
        flatten(call, &mut calls, &mut details.calls_left_out);
    }
    let left_out = calls.len() - how_many_fit(calls.iter().rev(), MAX_LIST_BYTES);
    details.calls = calls.split_off(left_out);
    details.calls_left_out += left_out;
    details
}

/// Adds `call` to `list` after the calls inside it, so that details never nest deeply.
fn flatten(mut call: SubAgentCall, list: &mut Vec<SubAgentCall>, left_out: &mut usize) {
    *left_out += mem::take(&mut call.details.calls_left_out);
    for inner in mem::take(&mut call.details.calls) {
        flatten(inner, list, left_out);
    }
    cap(&mut call.name);
    let details = cap_details(call.details.without_output());
    list.push(SubAgentCall::new(call.name, cap_facts(call.facts), call.status, details));
}

/// How many of the first `items` take at most `room` bytes as a JSON list.
fn how_many_fit(items: impl Iterator<Item = impl Serialize>, room: usize) -> usize {
    let mut used = "[".len();
    let fits = |item: &_| {
        used += serde_json::to_vec(item).map_or(room, |json| json.len() + ",".len());
        used <= room
    };
    items.take_while(fits).count()
}

fn cap(text: &mut String) {
    *text = cap_text(text, MAX_TEXT_BYTES).into_owned();
}

fn keep_start(excerpt: &mut Excerpt, limit: usize) {
    if excerpt.text.len() > limit {
        excerpt.text = excerpt.text[..excerpt.text.floor_char_boundary(limit)].to_owned();
        excerpt.cut = true;
    }
}

/// What is kept starts with a whole line, unless the last line alone is too long.
fn keep_end(excerpt: &mut Excerpt, limit: usize) {
    let text = &excerpt.text;
    if text.len() > limit {
        let end = &text[text.ceil_char_boundary(text.len() - limit)..];
        let whole_lines = end.split_once('\n').map(|(_, rest)| rest).filter(|it| !it.is_empty());
        excerpt.text = whole_lines.unwrap_or(end).to_owned();
        excerpt.cut = true;
    }
}
