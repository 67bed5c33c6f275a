//! Background jobs, and what a command leaves running.

use std::fs;
use std::time::Duration;

use agent_protocol::ResultStatus;
use agent_tools::{CallEnd, Effect, Tool, ToolContext};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::scratch_shell::{BEATS, Pulse, ScratchShell, in_time, result_of, stubborn_tree};

const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.01; done";

async fn start(shell: &ScratchShell, command: &str) -> String {
    shell.call("bash", json!({"command": command, "background": true})).await.text()
}

async fn act(shell: &ScratchShell, action: &str) -> String {
    shell.call("job", json!({"id": 1, "action": action})).await.text()
}

async fn until_no_job_runs(shell: &ScratchShell) {
    in_time(async {
        while shell.shell.running_jobs() > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_job_is_read_piece_by_piece_and_waited_for() {
    let shell = ScratchShell::new();
    fs::write(shell.path("s"), format!("echo one; {AWAIT_GO}; echo two; exit 4")).unwrap();
    assert!(start(&shell, ". ./s").await.starts_with("Started job 1"));
    let first = in_time(async {
        loop {
            let brief = json!({"id": 1, "action": "wait", "timeout_s": 0.01});
            match shell.call("job", brief).await.text() {
                text if text.starts_with("one") => break text,
                text => assert_eq!(text, "[Job 1 is running (. ./s)]"),
            }
        }
    });
    assert_eq!(first.await, "one\n[Job 1 is running (. ./s)]");
    fs::write(shell.path("go"), "").unwrap();
    assert_eq!(act(&shell, "wait").await, "two\n[Job 1 ended: exit status 4 (. ./s)]");
    assert_eq!(act(&shell, "wait").await, "[Job 1 ended: exit status 4 (. ./s)]");
    assert_eq!(shell.shell.take_ended_jobs(), [""; 0], "the model has seen it end");
}

#[tokio::test]
async fn an_unseen_end_is_announced_once_and_the_output_stays_readable() {
    let shell = ScratchShell::new();
    start(&shell, "echo built").await;
    until_no_job_runs(&shell).await;
    let notice = "Job 1 ended: exit status 0 (echo built)\n\
        The `job` tool reads its output, which ends:\nbuilt";
    assert_eq!(shell.shell.take_ended_jobs(), [notice]);
    assert_eq!(shell.shell.take_ended_jobs(), [""; 0]);
    assert!(act(&shell, "read").await.starts_with("built\n"));
}

#[tokio::test]
async fn stopping_a_job_or_dropping_the_shell_ends_its_tree() {
    for drops_shell in [false, true] {
        let shell = ScratchShell::new();
        let mut pulse = Pulse::in_folder(shell.folder.path());
        start(&shell, &format!("{}; sleep 300", stubborn_tree())).await;
        pulse.beats(BEATS).await;
        match drops_shell {
            true => drop(shell),
            false => assert!(act(&shell, "stop").await.contains("Job 1 ended: stopped")),
        }
        pulse.ends().await;
    }
}

#[tokio::test]
async fn what_a_command_leaves_running_becomes_a_job() {
    let shell = ScratchShell::new();
    let text = shell.run(&format!("({AWAIT_GO}; echo late) & echo back")).await;
    assert_eq!(text, "back\n[exit status 0; it left processes running, as job 1]");
    assert_eq!((shell.shell.running_jobs(), shell.shell.take_ended_jobs().len()), (1, 0));
    fs::write(shell.path("go"), "").unwrap();
    assert!(act(&shell, "wait").await.starts_with("late\n[Job 1 ended: its last process is gone"));
}

#[tokio::test]
async fn waiting_for_a_job_does_not_wait_for_its_daemon() {
    let shell = ScratchShell::new();
    start(&shell, "sleep 300 & exit 2").await;
    assert!(act(&shell, "wait").await.contains("left processes running after exit status 2"));
    in_time(shell.shell.stop_jobs()).await;
    assert_eq!(shell.shell.running_jobs(), 0);
}

#[tokio::test]
async fn a_job_has_a_time_out_if_it_is_given_one() {
    let shell = ScratchShell::new();
    shell
        .call("bash", json!({"command": "sleep 300", "background": true, "timeout_s": 0.05}))
        .await;
    assert_eq!(act(&shell, "wait").await, "[Job 1 ended: timed out after 0.05 s (sleep 300)]");
}

#[tokio::test]
async fn an_aborted_wait_leaves_the_job_running() {
    let shell = ScratchShell::new();
    start(&shell, "sleep 300").await;
    let call = shell.prepare("job", json!({"id": 1, "action": "wait"}));
    assert!(shell.tools.is_polled("job") && *call.effects() == Effect::Internal.into());
    let abort = CancellationToken::new();
    let cx = ToolContext::new("call").with_cancellation(abort.clone());
    let (result, ()) = tokio::join!(result_of(&call, cx), async { abort.cancel() });
    assert_eq!((result.status, shell.shell.running_jobs()), (ResultStatus::Interrupted, 1));
}

#[tokio::test]
async fn the_number_of_jobs_is_bounded_and_mistakes_list_them() {
    let shell = ScratchShell::new();
    assert!(act(&shell, "read").await.starts_with("There is no job 1.\nThere are no jobs."));
    for _ in 0..16 {
        start(&shell, "sleep 300").await;
    }
    assert!(start(&shell, "true").await.contains("16 jobs are running"));
    assert!(shell.run("sleep 300 &").await.contains("was stopped"));
    assert_eq!(shell.call("job", json!({})).await.text().lines().count(), 16);
    assert!(
        shell.call("job", json!({"action": "stop"})).await.text().contains("Job 16 is running")
    );
}

#[tokio::test]
async fn a_slow_command_without_a_time_out_goes_on_as_a_job() {
    let shell = ScratchShell::new();
    let mut pulse = Pulse::in_folder(shell.folder.path());
    let line = "mkfifo gate; echo early; echo >pulse; read <gate; echo late";
    let call = shell.prepare("bash", json!({ "command": line }));
    let two_minutes_pass = async {
        pulse.beats(1).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(121)).await;
        tokio::time::resume();
    };
    let running = call.run(ToolContext::new("call"));
    let (end, ()) = tokio::join!(running, two_minutes_pass);
    let CallEnd::Finished(result) = end else { panic!("{end:?}") };
    assert!(result.text().contains("[not finished after 120 s; it goes on as job 1"), "{result:?}");

    fs::write(shell.path("gate"), "\n").unwrap();
    let output = result.text() + &act(&shell, "wait").await;
    assert_eq!(output.matches("early\n").count(), 1, "{output}");
    assert!(output.contains("late\n[Job 1 ended: exit status 0"), "{output}");
}

#[test]
fn a_schema_does_not_name_the_rust_type_of_a_number() {
    let spec = agent_builtins::job(&ScratchShell::new().shell).spec();
    assert_eq!(spec.parameters["properties"]["id"], json!({"type": ["integer", "null"]}));
}
