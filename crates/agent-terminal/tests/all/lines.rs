//! The line REPL over a stream, with files for its output.

use std::fs;

use agent_terminal::{Exit, Output, Terminal};
use serde_json::Value;

use crate::program;

struct Ran {
    exit: Exit,
    out: String,
    err: String,
}

async fn with_terminal(
    output: Output,
    run: impl AsyncFnOnce(Terminal, &std::path::Path) -> Exit,
) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let [out, err] = ["out", "err"].map(|name| folder.path().join(name));
    let terminal = Terminal::new(output)
        .writing_to(fs::File::create(&out).unwrap(), fs::File::create(&err).unwrap());
    let exit = run(terminal, folder.path()).await;
    Ran { exit, out: fs::read_to_string(out).unwrap(), err: fs::read_to_string(err).unwrap() }
}

async fn repl(output: Output, lines: &[&str]) -> Ran {
    let lines = futures_util::stream::iter(lines.iter().map(|line| line.to_string()));
    with_terminal(output, async |it, folder| it.repl_on(program::app(&it, folder), lines).await)
        .await
}

#[tokio::test]
async fn stdout_holds_only_the_models_text() {
    let ran =
        repl(Output::Text, &["one", "", "/help", "/nonsense", "think", "/exit", "unsent"]).await;
    assert_eq!((ran.exit, ran.out.as_str()), (Exit::Completed, "heard one.\nthought\n"));
    assert!(ran.err.contains("/clear") && ran.err.contains("no command /nonsense"), "{}", ran.err);
    assert_eq!(ran.err.matches("tokens in").count(), 2);
}

#[tokio::test]
async fn piped_text_is_raw_and_stderr_is_inert() {
    let ran = repl(Output::Text, &["escape", "fail"]).await;
    assert_eq!(ran.out, "a\x1b[2J\x1b]0;title\x07b\n");
    assert!(ran.err.contains("error: bad␛[31m key"), "{}", ran.err);
}

#[tokio::test]
async fn the_status_is_the_last_turns() {
    for (lines, exit) in [
        (&["fail"][..], Exit::Failed),
        (&["fail", "again"], Exit::Completed),
        (&["long", "/help"], Exit::Limit),
        (&["change"], Exit::Unapproved),
        (&["change", "y"], Exit::Completed),
    ] {
        assert_eq!(repl(Output::Text, lines).await.exit, exit, "{lines:?}");
    }
}

#[tokio::test]
async fn piped_lines_run_no_command() {
    assert_eq!(repl(Output::Text, &["!echo hi"]).await.out, "heard !echo hi.\n");
}

#[tokio::test(start_paused = true)]
async fn a_retry_starts_a_new_line_and_stays_out_of_final_output() {
    let ran = repl(Output::Text, &["cut"]).await;
    assert!(ran.out.starts_with("half\nhalf\n"), "{}", ran.out);
    assert!(ran.err.contains("retry 1 in") && ran.err.contains("cut off"), "{}", ran.err);
    assert_eq!(repl(Output::Final, &["cut"]).await.out, "");
    assert_eq!(repl(Output::Final, &["think"]).await.out, "thought\n");
}

#[tokio::test]
async fn jsonl_ends_in_a_result_of_one_shape_however_it_fails() {
    let last = |ran: Ran| serde_json::from_str::<Value>(ran.out.lines().last().unwrap()).unwrap();
    let keys = |result: &Value| result.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let in_turn = last(repl(Output::Jsonl, &["fail"]).await);
    let at_start =
        last(with_terminal(Output::Jsonl, async |it, _| it.fail(Exit::Usage, "no")).await);
    assert_eq!([&in_turn["type"], &in_turn["error"]["kind"]], ["result", "auth"]);
    assert_eq!([&at_start["stop"], &at_start["error"]["kind"]], ["error", "usage"]);
    assert_eq!(keys(&in_turn), keys(&at_start));
}
