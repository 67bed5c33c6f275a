//! Child processes: what they get, what comes back, and that none is left behind.

use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use agent_builtins::process::{Child, run};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::scratch_shell::{BEATS, Pulse, in_time, stubborn_tree};

const LONG: Duration = Duration::from_secs(200);

fn script(text: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", text]).env("PATH", std::env::var("PATH").unwrap());
    command
}

fn start_tree(folder: &Path) -> Child {
    let mut command = script(&format!("{}; sleep 300", stubborn_tree()));
    command.current_dir(folder);
    Child::spawn(command).unwrap().0
}

#[tokio::test]
async fn run_gives_back_both_streams_and_the_status() {
    let finished = run(script("cat; echo oops >&2; exit 3"), b"input", LONG, 100).await.unwrap();
    assert_eq!(finished.status.unwrap().code(), Some(3));
    assert_eq!((&finished.stdout[..], &finished.stderr[..]), (&b"input"[..], &b"oops\n"[..]));
    assert!(!finished.truncated && !finished.succeeded());

    let killed = run(script("kill -KILL $$"), b"", LONG, 100).await.unwrap();
    assert_eq!(killed.status.unwrap().signal(), Some(9));
}

#[tokio::test]
async fn large_input_and_output_neither_block_nor_grow() {
    let input = vec![b'x'; 2 << 20];
    let echoed = in_time(run(script("cat"), &input, LONG, 10)).await.unwrap();
    assert!(echoed.succeeded() && echoed.truncated);
    assert_eq!(echoed.stdout, b"xxxxxxxxxx");
    assert!(in_time(run(script("true"), &input, LONG, 10)).await.unwrap().succeeded());
}

#[tokio::test]
async fn run_stops_a_program_that_is_out_of_time() {
    let finished = in_time(run(script("yes"), b"", Duration::from_millis(50), 4)).await.unwrap();
    assert_eq!(finished.status, None);
}

#[tokio::test]
async fn run_returns_at_exit_and_kills_what_holds_the_pipes() {
    let folder = tempfile::tempdir().unwrap();
    let mut pulse = Pulse::in_folder(folder.path());
    let mut command = script("exec 9>pulse; sleep 300 & echo done");
    command.current_dir(folder.path());
    assert_eq!(in_time(run(command, b"", LONG, 100)).await.unwrap().stdout, b"done\n");
    pulse.ends().await;
}

#[tokio::test]
async fn a_child_has_only_the_variables_it_was_given() {
    let mut command = Command::new("/usr/bin/env");
    command.env("ONLY", "this");
    assert_eq!(run(command, b"", LONG, 1000).await.unwrap().stdout, b"ONLY=this\n");
}

#[tokio::test]
async fn a_missing_program_is_an_error() {
    let error = Child::spawn(Command::new("/no/such/program")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_child_leads_its_own_session_and_can_be_talked_to() {
    let (child, mut pipes) = Child::spawn(script("read word; echo got $word")).unwrap();
    let pid = Pid::from_raw(child.id().cast_signed());
    assert_eq!(rustix::process::getsid(pid).ok(), pid);
    assert_eq!(child.try_wait().unwrap(), None);
    pipes.stdin.write_all(b"it\n").await.unwrap();
    let mut answer = String::new();
    in_time(pipes.stdout.read_to_string(&mut answer)).await.unwrap();
    assert_eq!(answer, "got it\n");
    assert!(child.wait().await.unwrap().success() && child.wait().await.unwrap().success());
}

#[tokio::test]
async fn stop_returns_without_using_up_its_patience() {
    let (child, mut pipes) = Child::spawn(script("sleep 300 & echo; kill -STOP $$")).unwrap();
    pipes.stdout.read_u8().await.unwrap();
    in_time(child.stop(LONG)).await;
    assert_eq!(child.try_wait().unwrap().unwrap().signal(), Some(15));
}

#[tokio::test]
async fn stop_and_drop_each_end_one_tree_and_no_other() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [mut first_pulse, mut second_pulse] = [0, 1].map(|n| Pulse::in_folder(folders[n].path()));
    let [first, second] = [0, 1].map(|n| start_tree(folders[n].path()));
    first_pulse.beats(BEATS).await;
    second_pulse.beats(BEATS).await;

    first.stop(Duration::from_millis(10)).await;
    first_pulse.ends().await;
    assert_eq!(second.try_wait().unwrap(), None);

    drop(second);
    second_pulse.ends().await;
}

/// The test runs itself again, as `nohup ... &` would start it.
#[tokio::test]
async fn a_child_does_not_inherit_ignored_signals() {
    const ROLE: &str = "IGNORES_SIGNALS";
    if std::env::var_os(ROLE).is_none() {
        let mut again = script("trap '' HUP INT QUIT TERM; exec \"$0\" inherit_ignored_signals");
        let output = again.arg(std::env::current_exe().unwrap()).env(ROLE, "1").output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    for (name, number) in [("HUP", 1), ("INT", 2), ("TERM", 15)] {
        let finished = run(script(&format!("kill -{name} $$")), b"", LONG, 100).await.unwrap();
        assert_eq!(finished.status.unwrap().signal(), Some(number));
    }
}

/// The test runs itself again, in the role of the parent that is killed.
#[tokio::test]
async fn kill_9_of_the_parent_and_its_group_leaves_nothing() {
    const ROLE: &str = "PARENT_IN_FOLDER";
    if let Some(folder) = std::env::var_os(ROLE) {
        start_tree(folder.as_ref()).wait().await.unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut pulse = Pulse::in_folder(folder.path());
    let mut parent = Command::new(std::env::current_exe().unwrap())
        .arg("kill_9_of_the_parent")
        .env(ROLE, folder.path())
        .stdout(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    pulse.beats(BEATS).await;
    kill_process_group(Pid::from_child(&parent), Signal::KILL).unwrap();
    assert_eq!(parent.wait().unwrap().signal(), Some(9));
    pulse.ends().await;
}
