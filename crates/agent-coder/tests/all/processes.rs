//! No process outlives its coder, and coders do not touch one another.

use std::fs::File;
use std::io::Read;

use agent_coder::{Coder, Event, Mode};
use serde_json::json;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::place::{Place, bash, call, prompt};

const HOLDS_THE_PIPE: &str = "exec 3> pipe; echo holding; sleep 600";

/// Makes a named pipe. The task yields its reading end once a writer has opened it.
async fn open_pipe(place: &Place, coder: &Coder) -> JoinHandle<File> {
    bash(coder, "mkfifo pipe").await;
    let path = place.project.join("pipe");
    spawn_blocking(|| File::open(path).unwrap())
}

/// A task that ends when the last writer of `pipe` is gone.
fn writers_gone(mut pipe: File) -> JoinHandle<()> {
    spawn_blocking(move || _ = pipe.read_to_end(&mut Vec::new()).unwrap())
}

async fn start_job(place: &Place) -> (Coder, JoinHandle<()>) {
    let (coder, pipe) = start_job_with_pipe(place).await;
    (coder, writers_gone(pipe))
}

async fn start_job_with_pipe(place: &Place) -> (Coder, File) {
    let coder = place.builder().mode(Mode::Bypass).start().await.unwrap();
    let opened = open_pipe(place, &coder).await;
    call(&coder, "bash", json!({ "command": HOLDS_THE_PIPE, "background": true })).await;
    (coder, opened.await.unwrap())
}

#[tokio::test]
async fn closing_ends_the_jobs_of_that_coder_alone() {
    let [one, other] = Place::both_ways();
    let ((first, first_gone), (second, second_gone)) =
        tokio::join!(start_job(&one), start_job(&other));
    assert!(bash(&second, "pwd").await.text().starts_with(other.project.to_str().unwrap()));

    first.close().await.unwrap();
    assert_eq!((first.running_jobs(), second.running_jobs()), (0, 1));
    first_gone.await.unwrap();
    second.close().await.unwrap();
    assert_eq!(second.running_jobs(), 0);
    second_gone.await.unwrap();
}

#[tokio::test]
async fn dropping_ends_the_jobs_even_while_the_session_is_held() {
    for place in Place::both_ways() {
        let (coder, gone) = start_job(&place).await;
        let _held = coder.session().clone();
        assert_eq!(coder.running_jobs(), 1);
        drop(coder);
        gone.await.unwrap();
    }
}

#[tokio::test]
async fn dropping_aborts_a_turn_whose_run_is_held() {
    let place = Place::new(false);
    // On a task, since a service needs this future to be `Send`.
    let coder = tokio::spawn(place.builder().mode(Mode::Bypass).start()).await.unwrap().unwrap();
    let opened = open_pipe(&place, &coder).await;
    let mut run = coder.run_turn(prompt("bash", json!({ "command": HOLDS_THE_PIPE }))).unwrap();
    while !matches!(run.next().await.unwrap(), Event::ToolProgress { .. }) {}
    drop(coder);
    assert_eq!(run.await.stop(), agent_coder::StopReason::Aborted);
    writers_gone(opened.await.unwrap()).await.unwrap();
}

#[test]
fn no_job_outlives_the_runtime() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (place, first) = (Place::new(false), runtime());
    let (coder, mut pipe) = first.block_on(start_job_with_pipe(&place));
    assert_eq!(coder.running_jobs(), 1);
    drop(coder);
    first.shutdown_background();
    pipe.read_to_end(&mut Vec::new()).unwrap();
}
