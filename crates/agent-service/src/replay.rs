//! The events that a log stands for: messages, the starts and ends of calls, and results.
//!
//! Such an event's id is the length of the log up to and with its record.

use std::collections::HashMap;

use agent_loop::{CallFacts, CallId, Entry, Event, Timestamp, ToolCall};
use agent_session::store::{Body, Record};
use serde_json::{Value, json};

use crate::Update;
use crate::notes::Note;

/// The id of the event that `record` stands for, if it stands for one.
pub(crate) fn event_id(record: &Record) -> Option<u64> {
    let is_event = match &record.body {
        Body::Entry(entry) => {
            matches!(entry, Entry::Message(_) | Entry::CallStarted { .. } | Entry::CallFinished(_))
        }
        _ => matches!(Note::of(record), Some(Note::Ended { .. })),
    };
    is_event.then_some(record.seq + 1)
}

/// The id of the last event in `records`, or 0.
pub(crate) fn last_event_id(records: &[Record]) -> u64 {
    records.iter().rev().find_map(event_id).unwrap_or(0)
}

/// `records` up to the result of the `current` turn. That is shown only once the state has moved on
/// too, so that whoever reads a result can start the next turn at once.
pub(crate) fn visible(records: &[Record], current: Option<u64>) -> &[Record] {
    let Some(current) = current else { return records };
    let is_its_result =
        |record| matches!(Note::of(record), Some(Note::Ended { turn, .. }) if turn == current);
    &records[..records.iter().rposition(is_its_result).unwrap_or(records.len())]
}

/// The events of `records` whose ids are above `after`.
pub(crate) fn events(records: &[Record], after: u64) -> Vec<Update> {
    let mut calls = HashMap::<&CallId, &ToolCall>::new();
    let mut starts = HashMap::<&CallId, Timestamp>::new();
    let mut updates = Vec::new();
    for record in records {
        match &record.body {
            Body::Entry(Entry::Message(message)) if message.calls().next().is_some() => {
                calls = message.calls().map(|call| (&call.id, call)).collect();
                starts.clear();
            }
            Body::Entry(Entry::CallDeferred(pending)) => {
                calls.insert(&pending.call.id, &pending.call);
            }
            Body::Entry(Entry::CallStarted { call_id, .. }) => {
                starts.insert(call_id, record.time);
            }
            _ => {}
        }
        if record.seq >= after {
            let event = to_event(record, &calls, &starts);
            updates.extend(event.map(|event| Update { id: Some(record.seq + 1), event }));
        }
    }
    updates
}

fn to_event(
    record: &Record,
    calls: &HashMap<&CallId, &ToolCall>,
    starts: &HashMap<&CallId, Timestamp>,
) -> Option<Event> {
    Some(match (&record.body, Note::of(record)) {
        (Body::Entry(Entry::Message(message)), _) => {
            event(json!({ "type": "message", "message": message }))
        }
        (Body::Entry(Entry::CallStarted { call_id, .. }), _) => {
            let call = calls.get(call_id)?;
            let facts = CallFacts::from_arguments(call);
            event(json!({ "type": "tool_started", "call": call, "facts": facts }))
        }
        (Body::Entry(Entry::CallFinished(result)), _) => {
            let started = starts.get(&result.call_id).unwrap_or(&record.time);
            event(json!({
                "type": "tool_finished",
                "call": calls.get(&result.call_id)?,
                "facts": result.facts.clone().unwrap_or_default(),
                "result": result,
                "elapsed_ms": record.time.as_millis().saturating_sub(started.as_millis()),
            }))
        }
        (_, Some(Note::Ended { outcome, .. })) => Event::Result(outcome),
        _ => return None,
    })
}

/// Outside the loop's crate, an event can be made only from its JSON.
pub(crate) fn event(json: Value) -> Event {
    serde_json::from_value(json).unwrap_or(Event::Unknown)
}
