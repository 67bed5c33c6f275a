//! Tracing spans, named and filled by the OpenTelemetry conventions for generative AI.
//!
//! The conventions are not stable, so their keys are written out here and nowhere else.

use agent_protocol::{Model, ProviderError, Reply, ToolCall, Usage};
use agent_tools::CallEnd;
use serde::Serialize;
use serde_json::Value;
use tracing::field::{Empty, display};
use tracing::{Span, info_span};

use crate::{Outcome, Turn};

pub(super) fn turn(model: &Model, session_id: Option<&str>) -> Span {
    info_span!(
        "turn",
        otel.name = "invoke_agent",
        otel.status_code = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.provider.name = model.id.provider,
        gen_ai.request.model = model.id.name,
        gen_ai.conversation.id = session_id,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        error.type = Empty,
    )
}

pub(super) fn record_outcome(span: &Span, outcome: &Outcome) {
    record_usage(span, outcome.usage());
    if let Some(error) = outcome.error() {
        record_error(span, &json(error)["kind"]);
    }
    tracing::info!(parent: span, stop = ?outcome.stop(), rounds = outcome.rounds(), "turn ended");
}

pub(super) fn model_call(turn: &Turn) -> Span {
    let model = &turn.provider.model().id;
    info_span!(
        "model_call",
        otel.name = format!("chat {}", model.name),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = model.provider,
        gen_ai.request.model = model.name,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.input.messages = turn.trace_content.then(|| display(json(turn.history.messages()))),
        gen_ai.output.messages = Empty,
        error.type = Empty,
    )
}

pub(super) fn record_reply(
    span: &Span,
    turn: &Turn,
    usage: Usage,
    ended: Option<&Result<Reply, ProviderError>>,
) {
    record_usage(span, usage);
    span.record("gen_ai.usage.cache_read.input_tokens", signed(usage.cache_read));
    match ended {
        Some(Ok(reply)) if turn.trace_content => {
            span.record("gen_ai.output.messages", display(json(&reply.blocks)));
        }
        Some(Err(error)) => record_error(span, &json(error.kind)),
        _ => {}
    }
    tracing::info!(parent: span, round = turn.round, "model call ended");
}

pub(super) fn tool_call(turn: &Turn, call: &ToolCall) -> Span {
    info_span!(
        "tool_call",
        otel.name = format!("execute_tool {}", call.name),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = call.name,
        gen_ai.tool.call.id = call.id.as_str(),
        gen_ai.tool.call.arguments = turn.trace_content.then(|| display(&call.arguments)),
        gen_ai.tool.call.result = Empty,
        error.type = Empty,
    )
}

pub(super) fn record_call_end(span: &Span, end: &CallEnd, trace_content: bool) {
    let CallEnd::Finished(result) = end else { return };
    if trace_content {
        span.record("gen_ai.tool.call.result", result.text());
    }
    if result.is_error() {
        record_error(span, &json(result.status));
    }
    tracing::info!(parent: span, status = ?result.status, "tool call ended");
}

fn record_usage(span: &Span, usage: Usage) {
    span.record("gen_ai.usage.input_tokens", signed(usage.input));
    span.record("gen_ai.usage.output_tokens", signed(usage.output));
}

/// OpenTelemetry has no unsigned numbers, and `tracing-opentelemetry` exports them as strings.
fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

fn record_error(span: &Span, kind: &Value) {
    span.record("otel.status_code", "ERROR");
    span.record("error.type", kind.as_str());
}

fn json(value: impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}
