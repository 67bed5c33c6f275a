//! Calls as the editor shows them, from their facts and details alone. There is no I/O here.

use std::collections::BTreeMap;

use agent_coder::{
    CallFacts, CallId, CallKind, CommandState, Content, FileChange, Hunk, Message, ResultStatus,
    ToolCall, ToolResult,
};
use serde_json::{Value, json};

use crate::content::{self, fenced, in_call, visible};
use crate::view::Update;

/// Each update replaces a call's whole output, so only the end of it is kept.
const MAX_LIVE_OUTPUT_BYTES: usize = 8 * 1024;

/// The calls that have no result yet.
#[derive(Default)]
pub(crate) struct Calls {
    open: BTreeMap<CallId, OpenCall>,
    /// The ids of questions that are shown as calls.
    questions: Vec<String>,
}

struct OpenCall {
    /// Providers reuse a call's id in later messages, which the protocol does not allow.
    id: String,
    call: ToolCall,
    stage: Stage,
    is_running_sub_agent: bool,
    output: String,
    has_unsent_output: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    NotShown,
    Asked,
    Running,
}

impl Calls {
    /// Notes the calls of a reply. Each is shown once its facts are known.
    pub(crate) fn expect(&mut self, reply: &Message) {
        for call in reply.calls() {
            let id = format!("{}-{}", reply.id(), call.id);
            self.open.insert(call.id.clone(), OpenCall::new(id, call));
        }
    }

    /// The id to show `call` under, if it is one of the latest reply that has not been shown.
    ///
    /// A sub-agent's call may have the same id, so while one runs the name must match too. Otherwise
    /// it need not: the model may have misspelt it.
    pub(crate) fn begin_approval(&mut self, call: &ToolCall) -> Option<String> {
        let may_be_other = self.open.values().any(|open| open.is_running_sub_agent);
        let open = self.open.get_mut(&call.id).filter(|open| {
            open.stage == Stage::NotShown && (!may_be_other || open.call.name == call.name)
        })?;
        open.stage = Stage::Asked;
        Some(open.id.clone())
    }

    pub(crate) fn begin_question(&mut self) -> String {
        let id = CallId::random().to_string();
        self.questions.push(id.clone());
        id
    }

    pub(crate) fn end_question(&mut self, id: &str, is_accepted: bool) -> Option<Update> {
        let id = self.questions.remove(self.questions.iter().position(|it| it == id)?);
        Some(with_status(&id, if is_accepted { "completed" } else { "failed" }))
    }

    pub(crate) fn start(&mut self, call: &ToolCall, facts: &CallFacts) -> Update {
        let unexpected = || OpenCall::new(CallId::random().to_string(), call);
        let open = self.open.entry(call.id.clone()).or_insert_with(unexpected);
        let update = open.update(describe(call, facts, "in_progress"));
        open.stage = Stage::Running;
        open.is_running_sub_agent = facts.kind == CallKind::SubAgent;
        update
    }

    pub(crate) fn add_output(&mut self, call: &CallId, text: &str) {
        let Some(open) = self.open.get_mut(call) else { return };
        open.output += text;
        let excess = open.output.len().saturating_sub(MAX_LIVE_OUTPUT_BYTES);
        open.output = open.output[open.output.ceil_char_boundary(excess)..].into();
        open.has_unsent_output = true;
    }

    pub(crate) fn has_unsent_output(&self) -> bool {
        self.open.values().any(|open| open.has_unsent_output)
    }

    pub(crate) fn take_output(&mut self) -> Vec<Update> {
        let unsent = self.open.values_mut().filter(|open| open.has_unsent_output);
        let take = |open: &mut OpenCall| {
            open.has_unsent_output = false;
            open.update(json!({ "content": [literal(&open.output)] }))
        };
        unsent.map(take).collect()
    }

    /// `call` is the one that ran, if that is known: a hook may have rewritten the model's.
    pub(crate) fn finish(
        &mut self,
        call: Option<&ToolCall>,
        result: &ToolResult,
    ) -> Option<Update> {
        let open = self.open.remove(&result.call_id)?;
        let call = call.unwrap_or(&open.call);
        let facts = result.facts.clone().unwrap_or_else(|| CallFacts::from_arguments(call).into());
        let mut fields =
            describe(call, &facts, if has_succeeded(result) { "completed" } else { "failed" });
        let files = result.details.as_ref().map_or(&[][..], |details| &details.files);
        let hunks: Vec<_> = files.iter().flat_map(Hunk::of_change).collect();
        let mut shown: Vec<_> = hunks.iter().map(content::diff).collect();
        if hunks.is_empty() || result.is_error() || facts.kind != CallKind::Edit {
            shown.extend(result.content.iter().filter_map(part_of_result));
        } else {
            let place =
                |hunk: &Hunk| json!({ "path": hunk.path.to_string_lossy(), "line": hunk.line });
            fields["locations"] = hunks.iter().map(place).collect();
            shown.extend(files.iter().filter_map(note_on_cut));
        }
        fields["content"] = shown.into();
        Some(open.update(fields))
    }

    /// Ends what a turn has left open, so that the editor does not show it as running for ever.
    pub(crate) fn abandon(&mut self) -> Vec<Update> {
        let Self { open, questions } = std::mem::take(self);
        let shown = open.into_values().filter(|open| open.stage != Stage::NotShown);
        shown.map(|open| open.id).chain(questions).map(|id| with_status(&id, "failed")).collect()
    }

    /// Shows a saved call that began, by its arguments: facts are saved only with its result.
    pub(crate) fn start_saved(&mut self, call: &CallId) -> Option<Update> {
        let call = self.open.get(call)?.call.clone();
        Some(self.start(&call, &CallFacts::from_arguments(&call)))
    }
}

impl OpenCall {
    fn new(id: String, call: &ToolCall) -> Self {
        Self {
            id,
            call: call.clone(),
            stage: Stage::NotShown,
            is_running_sub_agent: false,
            output: String::new(),
            has_unsent_output: false,
        }
    }

    fn update(&self, mut fields: Value) -> Update {
        fields["toolCallId"] = self.id.as_str().into();
        (if self.stage == Stage::NotShown { "tool_call" } else { "tool_call_update" }, fields)
    }
}

/// A call's fields, but for its id and content.
pub(crate) fn describe(call: &ToolCall, facts: &CallFacts, status: &str) -> Value {
    let kind = match facts.kind {
        CallKind::Read => "read",
        CallKind::Search => "search",
        CallKind::Edit => "edit",
        CallKind::Execute | CallKind::Job => "execute",
        CallKind::Fetch => "fetch",
        CallKind::SubAgent => "think",
        _ => "other",
    };
    let locations: Vec<_> =
        facts.paths.iter().map(|path| json!({ "path": path.to_string_lossy() })).collect();
    json!({
        "title": visible(format!("{} {}", call.name, facts.title).trim_end()),
        "name": call.name,
        "kind": kind,
        "status": status,
        "locations": locations,
        "rawInput": call.arguments,
    })
}

/// A command that exits with an error is a call that worked, but no success to a person.
fn has_succeeded(result: &ToolResult) -> bool {
    let command = result.details.as_ref().and_then(|details| details.command.as_ref());
    let has_bad_status =
        command.is_some_and(|it| it.state == CommandState::Exited && it.status != Some(0));
    result.status == ResultStatus::Ok && !has_bad_status
}

fn with_status(id: &str, status: &str) -> Update {
    ("tool_call_update", json!({ "toolCallId": id, "status": status }))
}

fn part_of_result(part: &Content) -> Option<Value> {
    match part {
        Content::Image(image) => Some(in_call(content::image(image))),
        _ => part.as_text().map(literal),
    }
}

fn note_on_cut(file: &FileChange) -> Option<Value> {
    let FileChange { path, added, removed, diff, .. } = file;
    let note = || {
        format!("{} (+{added} -{removed}) is shown in part; /diff last shows all.", path.display())
    };
    diff.as_ref().is_none_or(|diff| diff.cut).then(|| literal(&note()))
}

fn literal(text: &str) -> Value {
    in_call(content::text(&fenced("", text)))
}
