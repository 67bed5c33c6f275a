//! A real `kill -9` after every entry of a turn, and in the middle of every call.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_session::store::{FileStore, ListQuery};

use super::*;

/// Set for the victim, which is this same test in a process of its own: `MOMENT:FOLDER`.
const VICTIM: &str = "KILL_TEST_VICTIM";
const PROMPT: &str = "Do the steps.";

#[tokio::test]
async fn a_kill_at_any_moment_loses_nothing_and_repeats_nothing() {
    if let Ok(order) = std::env::var(VICTIM) {
        let (moment, folder) = order.split_once(':').unwrap();
        let witness = Witness::new(folder.as_ref(), moment.parse().unwrap());
        let session = recipe(&script(), witness).build().unwrap();
        return assert_eq!(say(&session, PROMPT).await.text(), "Done.");
    }
    let mut moment = 0;
    loop {
        let folder = tempfile::tempdir().unwrap();
        if !run_victim(moment, folder.path()) {
            break;
        }
        check_resumed(folder.path()).await;
        moment += 1;
    }
    assert!(moment > 15, "the turn had only {moment} moments");
}

/// Returns whether it was killed before its turn ended.
fn run_victim(moment: usize, folder: &Path) -> bool {
    let this_test = std::thread::current().name().unwrap().to_owned();
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim.args(["--exact", &this_test]).env(VICTIM, format!("{moment}:{}", folder.display()));
    let output = victim.output().unwrap();
    assert!(output.status.success() || output.status.signal() == Some(9), "{output:?}");
    !output.status.success()
}

async fn check_resumed(folder: &Path) {
    let lines = |name| -> Vec<String> {
        let text = fs::read_to_string(folder.join(name)).unwrap_or_default();
        text.lines().map(String::from).collect()
    };
    let (seen, effects) = (lines("seen"), lines("effects"));
    let Some(saved) = FileStore::new(folder).list(&ListQuery::new(1)).await.unwrap().pop() else {
        let only_entry = serde_json::from_str(&seen.concat());
        return assert!(matches!(only_entry, Ok(Entry::Rebase(_))), "no session after {seen:#?}");
    };
    let model = agreeable();
    let session = recipe(&model, Witness::new(folder, usize::MAX));
    let session = session.open(&saved.header.id).await.unwrap();
    assert_eq!(say(&session, "Go on.").await.text(), "ok");

    let request = last_request(&model);
    request.validate().unwrap();
    let entries = seen.iter().map(|line| serde_json::from_str::<Entry>(line).unwrap());
    assert!(extends(&request, &entries.collect::<History>().request()), "after {seen:#?}");
    assert_eq!(lines("effects"), effects, "nothing runs again");
    for result in request.messages().iter().flat_map(Message::results) {
        let has_run = effects.contains(&result.call_id.to_string());
        match result.status {
            ResultStatus::Ok => assert!(has_run),
            ResultStatus::NotStarted => assert!(!has_run),
            status => assert_eq!(status, ResultStatus::Unknown),
        }
    }
}

/// Three rounds of one to three calls, and an answer.
fn script() -> Scripted {
    let mut rng = fastrand::Rng::with_seed(5);
    let round = |round: u8| {
        let add_call = |step: Step, call: u8| step.and_call("act", json!({"step": [round, call]}));
        (0..rng.u8(1..=3)).fold(Step::say("Working."), add_call)
    };
    Scripted::new((0..3).map(round).chain([Step::say("Done.")]))
}

fn recipe(model: &Scripted, witness: Witness) -> SessionBuilder {
    let (store, for_tool) = (Arc::new(FileStore::new(&witness.folder)), witness.clone());
    let act = tool("act", "", move |_: Nothing, cx: ToolContext| {
        for_tool.note("effects", cx.call_id().as_str());
        async { Ok("acted") }
    });
    Session::builder(model.clone()).store(store).options(RunOptions::new().tool(act).hook(witness))
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

/// Writes down what happens, and kills this process at one such moment.
#[derive(Clone)]
struct Witness {
    folder: PathBuf,
    moments_left: Arc<AtomicUsize>,
}

impl Witness {
    fn new(folder: &Path, moment: usize) -> Self {
        Self { folder: folder.into(), moments_left: Arc::new(moment.into()) }
    }

    fn note(&self, file: &str, line: &str) {
        let file = File::options().create(true).append(true).open(self.folder.join(file));
        writeln!(file.unwrap(), "{line}").unwrap();
        if self.moments_left.fetch_sub(1, Ordering::SeqCst) == 0 {
            let killed = Command::new("sh").args(["-c", "kill -9 $PPID"]).status();
            panic!("this process outlived {killed:?}");
        }
    }
}

#[async_trait]
impl Hook for Witness {
    async fn on_entry(&self, _: &Turn, entry: &Entry) -> Result<(), HookError> {
        self.note("seen", &serde_json::to_string(entry).unwrap());
        Ok(())
    }
}
