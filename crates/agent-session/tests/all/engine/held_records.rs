//! A session that lets go of its saved records must behave as one that holds them all.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use agent_session::checkpoint::Checkpoints;
use agent_session::store::{Body, FileStore, Header, Log, Record, SessionId};
use agent_session::{ImageLimit, Receipts, recall};
use tempfile::TempDir;

use super::*;

/// The first word of a prompt names a tool to call, and the second a file, a page or a query.
fn model() -> Scripted {
    let calls = AtomicUsize::new(0);
    let model = Scripted::from_fn(move |request| {
        let last = request.messages().last().unwrap();
        let (text, usage) = (last.text(), Usage::new(0, 7));
        let (name, arguments) = match text.split_once(' ') {
            _ if asks_for_summary(request) || *last.source() != Source::User => {
                return Step::say("noted ".repeat(40)).usage(usage);
            }
            Some(("put", name)) => ("put", json!({ "name": name, "bytes": text.len() })),
            Some(("recall", query)) => ("recall", json!({ "query": query })),
            Some(("page", name)) => ("page", json!({ "name": name, "bytes": 900 })),
            _ => return Step::fail(ProviderError::new(ErrorKind::Auth, "no key")),
        };
        let call = ToolCall::new(format!("call-{}", calls.fetch_add(1, Relaxed)), name, arguments);
        let blocks = vec![Block::Reasoning(Reasoning::new("hmm")), Block::ToolCall(call)];
        Step::reply(Reply::new(blocks, Finish::Complete)).usage(usage)
    });
    with_window(model, "small", 2500)
}

/// A workspace, a store and a model for one session.
struct Place {
    folder: TempDir,
    store: Arc<FileStore>,
    model: Scripted,
    receipts: Receipts,
}

impl Place {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("work")).unwrap();
        let store = Arc::new(FileStore::new(folder.path().join("sessions")));
        let receipts = Receipts::new(folder.path().join("work"), None);
        Self { folder, store, model: model(), receipts }
    }

    fn work(&self) -> PathBuf {
        self.folder.path().join("work")
    }

    fn recipe(&self, limit: Option<u64>) -> SessionBuilder {
        let work = self.work();
        let put = tool("put", "", move |page: Page, _| {
            let path = work.join(&page.name[..1]);
            async move { Ok(fs::write(path, page.name).map(|()| "written")?) }
        });
        let options = RunOptions::new().tool(page_tool()).tool(put).tool(recall());
        let recipe = Session::builder(self.model.clone())
            .options(options.hook(self.receipts.clone()))
            .checkpoints(Checkpoints::new(self.work(), self.folder.path().join("checkpoints")))
            .store(self.store.clone());
        limit.into_iter().fold(recipe, SessionBuilder::max_held_bytes)
    }

    /// Carries out one step, and returns all that a user or the model could tell of it.
    async fn act(&self, session: &mut Session, step: &str, limit: Option<u64>) -> Vec<String> {
        let sent = self.model.requests().len();
        let mut seen = vec![match step {
            "reopen" => {
                session.close().await.unwrap();
                *session = self.recipe(limit).open(&session.id()).await.unwrap();
                format!("{:?}", session.take_dropped())
            }
            "fork" => {
                *session = self.recipe(limit).fork(&session.id()).await.unwrap();
                format!("{:?}", session.take_dropped())
            }
            "finish" => session.finish_turn().unwrap().await.explanation().into(),
            _ if step.starts_with('/') => command(session, step).await,
            _ => say(session, step).await.explanation().into(),
        }];
        for request in self.model.requests().split_off(sent) {
            let tools: Vec<_> = request.tools().iter().map(|tool| &tool.name).collect();
            seen.push(format!("{} {tools:?}", request.system()));
            seen.extend(request.messages().iter().map(content_of));
        }
        seen.extend(session.messages().iter().map(content_of));
        seen.push(format!("{:?}", ["a", "b", "c"].map(|it| fs::read(self.work().join(it)).ok())));
        seen.push(format!("turn {}, {:?}", session.current_turn(), session.usage()));
        seen.push(self.receipts.latest().to_string());
        seen
    }

    /// A closed session that has several resume points.
    async fn long_session(&self) -> SessionId {
        let session = self.recipe(Some(1000)).build().unwrap();
        session.note("mine.first", json!("kept"));
        for turn in 0..30 {
            say(&session, &format!("page {turn}")).await;
        }
        session.close().await.unwrap();
        assert!(resume_points(&self.store.read(&session.id()).await.unwrap()).len() > 1);
        session.id()
    }
}

/// A message without its id and time.
fn content_of(message: &Message) -> String {
    format!("{:?} {}", message.source(), serde_json::to_string(message.blocks()).unwrap())
}

async fn entries_on_branch(session: &Session) -> usize {
    let mut entries = 0;
    let count = |record: Record| {
        entries += usize::from(matches!(record.body, Body::Entry(_)));
        async {}
    };
    session.read_branch(count).await.unwrap();
    entries
}

fn resume_points(log: &Log) -> Vec<usize> {
    let is_one = |it: &&Record| matches!(&it.body, Body::Note(kind, _) if kind == "resume_point");
    log.records.iter().filter(is_one).map(|record| record.seq as usize).collect()
}

#[tokio::test]
async fn it_sends_and_shows_the_same_across_compaction_rewinds_and_resumes() {
    let (mut points, mut compactions) = (0, 0);
    for seed in 0..3 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (whole, flat, limit) =
            (Place::new(), Place::new(), [0, 3000, 20_000][seed as usize % 3]);
        let mut holds_all = whole.recipe(None).build().unwrap();
        let mut lets_go = flat.recipe(Some(limit)).build().unwrap();
        for number in 0..40 {
            let turns = holds_all.turns().len();
            let step = match if number < 8 { 0 } else { rng.usize(..30) } {
                0..9 => format!("page {number}"),
                9..13 => format!("put {}{number}", rng.char('a'..='c')),
                13 => format!("recall page {}", rng.usize(..number)),
                14 | 15 => format!("/rewind {}", rng.usize(..=turns + 1)),
                16..19 => "/undo".into(),
                19..22 => "reopen".into(),
                other => {
                    ["/redo", "/compact", "/diff", "/diff last", "/tree", "fork", "fail", "finish"]
                        [other - 22]
                        .into()
                }
            };
            // Now and then the log is in the hands of a program that knows no resume points.
            let limit = Some(limit).filter(|_| rng.usize(..6) > 0);
            for step in [&*step].into_iter().chain((number % 5 == 0).then_some("/context")) {
                let expected = whole.act(&mut holds_all, step, None).await;
                let seen = flat.act(&mut lets_go, step, limit).await;
                for at in 0..seen.len().max(expected.len()) {
                    assert_eq!(
                        seen.get(at),
                        expected.get(at),
                        "seed {seed}, step {number}: {step}"
                    );
                }
            }
        }
        let log = flat.store.read(&lets_go.id()).await.unwrap();
        assert_eq!(log.history(), lets_go.history(), "seed {seed}");
        assert_eq!(entries_on_branch(&lets_go).await, entries_on_branch(&holds_all).await);
        points += resume_points(&log).len();
        compactions += flat.model.requests().iter().filter(|it| asks_for_summary(it)).count();
    }
    assert!(points >= 6 && compactions >= 6, "{points} resume points, {compactions} summaries");
}

#[tokio::test]
async fn it_holds_few_records_and_opens_and_undoes_without_the_old_ones() {
    let place = Place::new();
    let id = place.long_session().await;
    let (log, path) = (place.store.read(&id).await.unwrap(), place.store.path_of(&id));
    let text = fs::read_to_string(&path).unwrap();
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let last_point = resume_points(&log).pop().unwrap();
    fs::write(&path, [lines[0], "unreadable\n", &lines[1 + last_point..].concat()].concat())
        .unwrap();

    let session = place.recipe(Some(1000)).open(&id).await.unwrap();
    assert_eq!((session.history(), session.take_dropped()), (log.history(), None));
    assert_eq!((session.current_turn(), session.usage().output), (30, 30 * 2 * 7));
    let stored = agent_session::store::last_note(&*place.store, &id, "mine.first").await.unwrap();
    assert_eq!(
        [session.notes().last("mine.first"), stored],
        [Some(json!("kept")), Some(json!("kept"))]
    );
    assert!(session.log().records.len() < 10 && log.records.len() > 200);
    assert!(command(&session, "/undo").await.starts_with("Undid turn 30, \"page 29\""));
    assert!(!texts(&session.messages()).contains(&"page 29".into()));
    assert!(texts(&session.messages()).contains(&"page 28".into()));
}

#[tokio::test]
async fn damage_in_or_after_a_resume_point_is_treated_as_without_one() {
    let place = Place::new();
    let id = place.long_session().await;
    let (log, path) = (place.store.read(&id).await.unwrap(), place.store.path_of(&id));
    let text = fs::read_to_string(&path).unwrap();
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let head = 1 + resume_points(&log).pop().unwrap();
    for at in [head, head + 1, head + 2, head + 5, lines.len() - 1] {
        let (before, line, after) = (lines[..at].concat(), lines[at], lines[at + 1..].concat());
        let half = &line[..line.len() / 2];
        for damaged in [
            before.clone(),
            format!("{before}{half}"),
            format!("{before}{after}"),
            format!("{before}{half}\n{after}"),
            format!("{before}{line}{}{after}", lines[at - 1]),
        ] {
            let mut opened = Vec::new();
            for limit in [None, Some(1000)] {
                fs::write(&path, &damaged).unwrap();
                let session = place.recipe(limit).open(&id).await.unwrap();
                let messages: Vec<_> = session.messages().iter().map(content_of).collect();
                let is_told = session.take_dropped().is_some();
                assert_eq!(say(&session, "page more").await.stop(), StopReason::Completed);
                assert_eq!(place.store.read(&id).await.unwrap().history(), session.history());
                opened.push((messages, is_told, session.current_turn()));
                session.close().await.unwrap();
            }
            assert_eq!(opened[1], opened[0], "line {at}");
        }
    }
}

#[tokio::test]
async fn a_store_that_has_no_pages_gets_no_resume_point_for_each_opening() {
    let recipe = stored(&agreeable()).max_held_bytes(1000);
    let mut session = recipe.clone().build().unwrap();
    session.note("mine.padding", json!("x".repeat(50_000)));
    session.note("mine.padding", json!("short"));
    for turn in 0..8 {
        say(&session, &format!("prompt {turn}")).await;
        session.close().await.unwrap();
        session = recipe.clone().open(&session.id()).await.unwrap();
    }
    let log = recipe.read(&session.id()).await.unwrap();
    assert_eq!(log.history(), session.history());
    assert_eq!(resume_points(&log).len(), 1);
}

#[tokio::test]
async fn damage_that_the_first_release_found_before_a_resume_point_is_heeded() {
    let place = Place::new();
    let id = place.long_session().await;
    let (log, path) = (place.store.read(&id).await.unwrap(), place.store.path_of(&id));
    let seq = log.records.len() as u64;
    let rebase = Body::Entry(Rebase::new("part of the saved session is damaged").into());
    let text = fs::read_to_string(&path).unwrap().replacen("text of 0 ", "\n", 1);
    fs::write(&path, text + &Record::new(seq, Some(seq - 1), rebase).to_line() + "\n").unwrap();

    let session = place.recipe(Some(1000)).open(&id).await.unwrap();
    assert!(session.take_dropped().is_some());
    session.save().await.unwrap();
    assert_eq!(session.history(), place.store.read(&id).await.unwrap().history());
}

#[tokio::test]
async fn an_output_that_a_rewind_finds_missing_is_told_and_begins_an_epoch() {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(FileStore::new(folder.path()));
    let model = Scripted::from_fn(|request| match request.messages().last().unwrap() {
        last if last.text() == "read" => read_page("large", 20_000),
        _ => Step::say("ok"),
    });
    let recipe = Session::builder(model).options(RunOptions::new().tool(page_tool()));
    let session = recipe.store(store.clone()).max_held_bytes(0).build().unwrap();
    for prompt in ["read", "two", "three"] {
        say(&session, prompt).await;
    }
    fs::remove_dir_all(store.path_of(&session.id()).with_extension("files")).unwrap();

    session.rewind(1).await.unwrap();
    assert!(session.take_dropped().unwrap().contains("1 of the outputs"));
    assert_eq!(session.history().epoch_start(), session.messages().len());
}

#[tokio::test]
async fn a_rewind_adds_nothing_to_a_log_whose_end_was_damaged_meanwhile() {
    let place = Place::new();
    let session = place.recipe(Some(1000)).open(&place.long_session().await).await.unwrap();
    let path = place.store.path_of(&session.id());
    session.note("mine.last", json!("held"));
    session.save().await.unwrap();
    let damaged = fs::read_to_string(&path).unwrap().replace(r#""held"}"#, r#""held"]"#);
    fs::write(&path, &damaged).unwrap();

    assert!(session.rewind(1).await.unwrap_err().to_string().contains("open it again"));
    assert_eq!((session.current_turn(), fs::read_to_string(&path).unwrap()), (30, damaged));
}

#[tokio::test]
async fn a_killed_run_of_the_first_release_is_held_after_a_far_rewind() {
    let place = Place::new();
    let session = place.recipe(None).open(&place.long_session().await).await.unwrap();
    session.rewind(2).await.unwrap();
    session.note("checkpoint", json!({ "at": "start" }));
    session.add_message(Message::user("cut")).await.unwrap();
    session.close().await.unwrap();

    let reopened = place.recipe(Some(1000)).open(&session.id()).await.unwrap();
    assert_eq!(reopened.log().records.last(), session.log().records.last());
    assert_eq!(reopened.history(), session.history());
}

#[test]
fn a_log_can_cross_a_caught_panic() {
    let log = Log::new(Header::new("me"), Vec::new());
    assert_eq!(std::panic::catch_unwind(|| log.current_turn()).unwrap(), 0);
    assert_eq!(std::panic::catch_unwind(move || log.current_turn()).unwrap(), 0);
}

fn image(size: usize) -> Image {
    Image::from_bytes(&[b"\xff\xd8\xff", &vec![0; size][..]].concat()).unwrap()
}

#[tokio::test]
async fn old_images_leave_the_requests_but_not_the_log() {
    let shot = tool("shot", "", move |page: Page, _| async move { Ok(image(page.bytes)) });
    let model = Scripted::from_fn(|request| match request.messages().last().unwrap() {
        last if last.text() == "shoot" => Step::call("shot", json!({ "name": "", "bytes": 747 })),
        _ => Step::say("seen"),
    });
    let options = RunOptions::new().tool(shot).hook(ImageLimit::new(4000));
    let session = stored(&model).options(options).build().unwrap();
    let images_in = |value: serde_json::Value| value.to_string().matches("image/jpeg").count();
    let mut counts = Vec::new();
    for size in [None, Some(747), None, Some(747), None, None, Some(6000), Some(747)] {
        let prompt = Input::from(if size.is_some() { "look" } else { "shoot" });
        let prompt = size.into_iter().fold(prompt, |prompt, size| prompt.with_image(image(size)));
        session.run_turn(prompt).unwrap().await.into_result().unwrap();
        counts.push(images_in(json!(last_request(&model).messages())));
    }
    assert_eq!(counts, [1, 2, 3, 4, 2, 3, 1, 1]);
    assert!(everything_in(&last_request(&model)).matches("look").count() == 4);
    let log = agent_session::store::export::jsonl(&session.log());
    assert_eq!(images_in(log.into()), 8);
}

#[tokio::test]
async fn images_are_dropped_within_a_turn_as_soon_as_they_are_answered() {
    let shot = tool("shot", "", move |page: Page, _| async move { Ok(image(page.bytes)) });
    let wait = tool("wait", "", |_: Page, _| async { Ok("done") });
    let call = |name, bytes| Step::call(name, json!({ "name": "", "bytes": bytes }));
    let steps = [call("wait", 1), call("wait", 2), call("shot", 6000), call("wait", 3)];
    let model = Scripted::new(steps.into_iter().chain([Step::say("seen")]));
    let options = RunOptions::new().tool(shot).tool(wait).hook(ImageLimit::new(4000));
    let session = stored(&model).options(options).build().unwrap();
    session.run_turn("go").unwrap().await.into_result().unwrap();
    let images_in = |it: &Request| json!(it.messages()).to_string().matches("image/jpeg").count();
    assert_eq!(Vec::from_iter(model.requests().iter().map(images_in)), [0, 0, 0, 1, 0]);
}
