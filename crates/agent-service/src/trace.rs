//! Carries the caller's trace to whichever machine runs the turn.

use tracing::Span;

/// Turns a span into text that is stored with the input, and back. With OpenTelemetry, the text is
/// a `traceparent`; `examples/opentelemetry` has that implementation.
pub trait TraceContext: Send + Sync + 'static {
    /// Names `span` and its trace.
    fn save(&self, span: &Span) -> Option<String>;

    /// Puts `span`, which has not been entered yet, under the one that was saved.
    fn restore(&self, span: &Span, saved: &str);
}
