//! The `bash` tool in the foreground.

use std::fs;
use std::future::pending;
use std::os::unix::fs::PermissionsExt;

use agent_protocol::ResultStatus;
use agent_tools::{MAX_OUTPUT_BYTES, ToolContext};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::scratch_shell::{BEATS, Pulse, ScratchShell, in_time, result_of, stubborn_tree};

#[tokio::test]
async fn the_result_is_the_output_in_order_and_the_status() {
    let shell = ScratchShell::new();
    let result = shell.call("bash", json!({"command": "echo a; echo b >&2; echo c"})).await;
    assert_eq!((result.status, &*result.text()), (ResultStatus::Ok, "a\nb\nc\n[exit status 0]"));
    let result = shell.call("bash", json!({"command": "cat; exit 37"})).await;
    assert_eq!((result.status, &*result.text()), (ResultStatus::Error, "[exit status 37]"));
    assert_eq!(shell.run("printf x; kill -9 $$").await, "x\n[killed by signal 9]");
}

#[tokio::test]
async fn there_is_no_terminal_pager_or_inherited_variable() {
    let given = [("PAGER", "less"), ("FORCE_COLOR", "1"), ("MINE", "kept")];
    let shell = ScratchShell::with(tempfile::tempdir().unwrap(), &given, |shell| shell);
    let line = "echo $PAGER $NO_COLOR $MINE $FORCE_COLOR $CARGO_PKG_NAME; : 2>/dev/null </dev/tty";
    assert_eq!(shell.run(line).await, "cat 1 kept\n[exit status 1]");
}

#[tokio::test]
async fn control_codes_and_binary_bytes_are_made_safe() {
    let shell = ScratchShell::new();
    for (format, expected) in [
        (r"\033[1;31mred\033[0m\033(B", "red"),
        (r"\033]0;title\007a\033]8;;link\033\\b", "ab"),
        (r"\033]unfinished\nnext", "\nnext"),
        (r"a\r\nb\rc\td", "a\nc\td"),
        (r"a\0\0\377\302\233\177b 内容", "a�b 内容"),
    ] {
        let expected = format!("{expected}\n[exit status 0]");
        assert_eq!(shell.run(&format!("printf '{format}'")).await, expected);
    }
    let grown = shell.run("yes | head -c 30000 | tr y '\\0'").await;
    assert!(grown.len() < MAX_OUTPUT_BYTES && grown.ends_with("[exit status 0]"));
}

#[tokio::test]
async fn long_output_keeps_both_ends_and_is_saved_whole_and_privately() {
    let shell = ScratchShell::new();
    shell.run("echo short").await;
    assert!(!shell.shell.output_folder().exists());

    let text = shell.run("echo first; yes 内容 | head -n 100000; echo last").await;
    let file = shell.shell.output_folder().join("1.log");
    let end = format!("内容\nlast\n[The whole output is in {} ]\n[exit status 0]", file.display());
    assert!(text.starts_with("first\n内容\n") && text.ends_with(&end) && !text.contains('�'));
    assert!(text.len() < 31_000 && text.contains("bytes left out"));
    assert!(
        fs::read_to_string(&file).unwrap() == format!("first\n{}last\n", "内容\n".repeat(100_000))
    );
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&*file), mode(shell.shell.output_folder())), (0o600, 0o700));
}

#[tokio::test]
async fn saved_output_is_capped_in_size_and_number() {
    let shell = ScratchShell::new();
    let folder = shell.shell.output_folder();
    assert!(shell.run("yes | head -c 20000000").await.contains("The first 16 MiB are in"));
    assert_eq!(fs::metadata(folder.join("1.log")).unwrap().len(), 16 << 20);
    for _ in 0..16 {
        shell.run("yes | head -c 40000").await;
    }
    assert!(fs::read_dir(folder).unwrap().count() == 16 && !folder.join("1.log").exists());
}

#[tokio::test]
async fn output_is_not_saved_through_a_link() {
    let shell = ScratchShell::new();
    fs::create_dir(shell.path("elsewhere")).unwrap();
    std::os::unix::fs::symlink(shell.path("elsewhere"), shell.shell.output_folder()).unwrap();
    let text = shell.run("yes | head -c 40000").await;
    assert!(text.contains("could not be saved") && text.ends_with("[exit status 0]"));
    assert_eq!(fs::read_dir(shell.path("elsewhere")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_time_out_sends_term_keeps_the_output_and_ignores_a_stuck_listener() {
    let shell = ScratchShell::new();
    let mut pulse = Pulse::in_folder(shell.folder.path());
    let line = "trap 'echo cleaned up; exit' TERM; exec 9>pulse; echo early; sleep 300 & wait";
    let call = shell.prepare("bash", json!({"command": line, "timeout_s": 1}));
    let result = result_of(&call, ToolContext::new("call").with_progress(|_| pending())).await;
    assert!(result.is_error());
    assert!(result.text().starts_with("early\ncleaned up\n[timed out after 1 s"), "{result:?}");
    pulse.ends().await;
}

#[tokio::test]
async fn endless_output_does_not_hold_up_the_time_out() {
    let result =
        ScratchShell::new().call("bash", json!({"command": "yes", "timeout_s": 0.2})).await;
    assert!(result.text().contains("[timed out after 0.2 s"));
}

#[tokio::test]
async fn an_abort_ends_the_tree_and_keeps_the_output() {
    let shell = ScratchShell::new();
    let mut pulse = Pulse::in_folder(shell.folder.path());
    let line = format!("echo so far; {}; sleep 300", stubborn_tree());
    let (call, abort) = (shell.prepare("bash", json!({"command": line})), CancellationToken::new());
    let cx = ToolContext::new("call").with_cancellation(abort.clone());
    let (result, ()) = tokio::join!(result_of(&call, cx), async {
        pulse.beats(BEATS).await;
        abort.cancel();
    });
    assert_eq!(result.status, ResultStatus::Interrupted);
    assert!(result.text().contains("so far:\nso far\n"), "{result:?}");
    pulse.ends().await;
    assert_eq!(shell.shell.running_jobs(), 0);
}

#[tokio::test]
async fn progress_comes_while_it_runs_and_never_splits_a_character() {
    let shell = ScratchShell::new();
    let line = r"printf 'a\345\206'; until [ -e seen ]; do sleep 0.01; done; printf '\205b'";
    let (sender, mut pieces) = mpsc::unbounded_channel();
    let cx = ToolContext::new("call").with_progress(move |text| {
        sender.send(text).unwrap();
        async {}
    });
    let call = shell.prepare("bash", json!({"command": line}));
    let (result, ()) = tokio::join!(result_of(&call, cx), async {
        assert_eq!(in_time(pieces.recv()).await.unwrap(), "a");
        fs::write(shell.path("seen"), "").unwrap();
    });
    assert_eq!(pieces.recv().await.unwrap(), "内b");
    assert_eq!(result.text(), "a内b\n[exit status 0]");
}

#[tokio::test]
async fn a_command_that_cannot_start_says_why() {
    let shell = ScratchShell::new();
    assert!(shell.run(" ").await.contains("empty"));
    assert!(shell.run("echo \0").await.contains("NUL"));
    assert!(shell.run(&"x".repeat(3 << 20)).await.contains("too long"));
    let negative = shell.call("bash", json!({"command": "true", "timeout_s": -1})).await;
    assert!(negative.text().contains("positive"));
    assert!(!shell.call("bash", json!({"command": "true", "timeout_s": 1e300})).await.is_error());
    fs::remove_dir_all(shell.folder.path()).unwrap();
    assert!(shell.run("true").await.contains("is not a folder"));
}

#[tokio::test]
async fn saving_output_removes_what_earlier_shells_left_long_ago() {
    let shell = ScratchShell::new();
    let names =
        ["agent-output-000000000000000a", "agent-output-000000000000000b", "agent-output-x"];
    let [old, recent, foreign] = names.map(|name| shell.path("tmp").join(name));
    for folder in [&old, &recent, &foreign] {
        fs::create_dir(folder).unwrap();
        fs::write(folder.join("1.log"), "").unwrap();
    }
    for folder in [&old, &foreign] {
        fs::File::open(folder).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    shell.run("seq 20000").await;
    assert!(!old.exists() && recent.exists() && foreign.exists());
}
