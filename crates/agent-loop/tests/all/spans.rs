//! Tracing.

use std::io::Write;

use tracing::field::{Field, Visit};
use tracing::span::{Id, Record};
use tracing::{Instrument, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::*;

struct Lines(Trace);

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.push(String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Notes the fields that are recorded as the kind of integer that OpenTelemetry has.
#[derive(Clone, Default)]
struct Integers(Trace);

impl Visit for Integers {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.push(format!("{field}={value}"));
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}

impl<S: Subscriber> Layer<S> for Integers {
    fn on_record(&self, _: &Id, values: &Record<'_>, _: Context<'_, S>) {
        values.record(&mut self.clone());
    }
}

/// The log lines of one turn that ran inside a span of this name.
async fn logged(lines: &Trace, caller: &str, options: RunOptions) -> Vec<String> {
    let model = Scripted::new([
        Step::call("look", job("private", 0)).usage(Usage::new(7, 3)),
        Step::say("done"),
    ]);
    let turn = async { agent(&model).run_with("private", options).unwrap().await };
    turn.instrument(tracing::info_span!("request", caller)).await;
    lines.all().into_iter().filter(|line| line.contains(caller)).collect()
}

#[tokio::test]
async fn spans_nest_under_the_callers_and_hold_content_only_on_request() {
    let lines = Trace::default();
    let (sink, integers) = (lines.clone(), Integers::default());
    // Global, because a thread's own subscriber races with other tests over which spans are on.
    tracing::subscriber::set_global_default(
        tracing_subscriber::fmt()
            .with_writer(move || Lines(sink.clone()))
            .finish()
            .with(integers.clone()),
    )
    .unwrap();

    let quiet = logged(&lines, "quiet-caller", RunOptions::new()).await;
    assert_eq!(quiet.len(), 4);
    assert!(
        quiet.iter().all(|line| line.contains("invoke_agent") && !line.contains("private")),
        "{quiet:#?}"
    );
    assert!(quiet[0].contains("chat scripted") && quiet[0].contains("gen_ai.usage.input_tokens=7"));
    assert!(quiet[1].contains("execute_tool look"));
    assert!(integers.0.all().contains(&"gen_ai.usage.input_tokens=7".into()));

    let open = logged(&lines, "open-caller", RunOptions::new().trace_content(true)).await;
    assert!(open[0].contains("private") && open[1].contains("private"));
}
