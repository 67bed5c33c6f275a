//! Seeded sequences of everything that a user can do to a session, against the strict provider.

use agent_session::store::{Body, FileStore};

use super::*;

/// It reads a page for each prompt, thinking first, and stalls if the prompt says so.
fn model() -> Scripted {
    Scripted::from_fn(|request| {
        let last = request.messages().last().unwrap();
        if asks_for_summary(request) || last.role() == Role::Tool {
            return Step::say("noted ".repeat(60));
        }
        if last.text() == "stall" {
            return Step::say("half").then_stall();
        }
        let call = ToolCall::new("same-id", "page", json!({ "name": "p", "bytes": 900 }));
        Step::reply(Reply::new(
            vec![Block::Reasoning(Reasoning::new("hmm")), Block::ToolCall(call)],
            Finish::Complete,
        ))
    })
}

fn rebases(session: &Session) -> usize {
    session
        .log()
        .records
        .iter()
        .filter(|it| matches!(it.body, Body::Entry(Entry::Rebase(_))))
        .count()
}

async fn check(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let folder = tempfile::tempdir().unwrap();
    let (model, store) = (model(), Arc::new(FileStore::new(folder.path())));
    let named = |name: &str| with_window(model.clone(), name, 2500);
    let recipe = |name: &str| {
        Session::builder(named(name))
            .options(RunOptions::new().tool(page_tool()))
            .store(store.clone())
    };
    let mut name = "a";
    let mut session = recipe(name).build().unwrap();
    session.save().await.unwrap();
    // The request that the next must extend, unless a rebase is logged in between.
    let mut previous: Option<Request> = None;

    for step in 0..30 {
        let (sent, rebased) = (model.requests().len(), rebases(&session));
        match rng.usize(..10) {
            0..4 => assert_eq!(
                say(&session, &format!("prompt {step}")).await.stop(),
                StopReason::Completed
            ),
            4 => {
                let mut run = session.run_turn(["stall", "go"][rng.usize(..2)]).unwrap();
                for _ in 0..rng.usize(..4) {
                    run.next().await;
                }
                drop(run);
                session.idle().await;
            }
            5 => {
                session.rewind(rng.u32(..=session.turns().len() as u32)).await.unwrap();
                previous = Some(session.history().request());
            }
            6 => session = recipe(name).fork(&session.id()).await.unwrap(),
            7 => drop(command(&session, "/compact").await),
            8 => {
                name = ["a", "b"][rng.usize(..2)];
                session.set_provider(named(name));
            }
            _ => {
                session.close().await.unwrap();
                session = recipe(name).open(&session.id()).await.unwrap();
            }
        }

        let case = format!("seed {seed}, step {step}");
        let mut breaks_allowed = rebases(&session) - rebased;
        for request in model.requests().split_off(sent) {
            assert_eq!(request.validate(), Ok(()), "{case}");
            if asks_for_summary(&request) {
                continue;
            }
            if previous.as_ref().is_some_and(|previous| !extends(&request, previous)) {
                breaks_allowed = breaks_allowed
                    .checked_sub(1)
                    .unwrap_or_else(|| panic!("{case}: an unlogged break"));
            }
            previous = Some(request);
        }
        if breaks_allowed > 0 {
            previous = Some(session.history().request());
        }
        assert_eq!(store.read(&session.id()).await.unwrap().history(), session.history(), "{case}");
    }
}

#[tokio::test]
async fn every_request_is_valid_and_extends_the_last_unless_a_rebase_was_logged() {
    for seed in 0..20 {
        check(seed).await;
    }
}
