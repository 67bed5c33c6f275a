//! Tracing.

use std::io::Write;

use tracing::Instrument;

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
    let sink = lines.clone();
    // Global, because a thread's own subscriber races with other tests over which spans are on.
    tracing::subscriber::set_global_default(
        tracing_subscriber::fmt().with_writer(move || Lines(sink.clone())).finish(),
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

    let open = logged(&lines, "open-caller", RunOptions::new().trace_content(true)).await;
    assert!(open[0].contains("private") && open[1].contains("private"));
}
