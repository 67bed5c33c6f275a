use agent_session::recall;
use agent_session::store::{Body, FileStore};

use super::*;

const RULE: &str = "Never touch the zebra folder.";

fn session_on(model: &Scripted) -> SessionBuilder {
    Session::builder(model.clone())
        .options(RunOptions::new().tool(page_tool()).tool(recall()).max_rounds(99))
}

fn compactions(session: &Session) -> usize {
    let log = session.log();
    log.records
        .iter()
        .filter(
            |it| matches!(&it.body, Body::Entry(Entry::Rebase(rebase)) if !rebase.edits.is_empty()),
        )
        .count()
}

/// A model with a window of 4,000 tokens that gives long answers, and `summary` when asked for one.
fn talkative(summary: Step) -> Scripted {
    let answer = move |request: &Request| match asks_for_summary(request) {
        true => summary.clone(),
        false => Step::say(format!(
            "answer-{}-{}",
            request.messages().last().unwrap().text(),
            "y".repeat(3000)
        )),
    };
    with_window(Scripted::from_fn(answer), "talkative", 4000)
}

fn overflow() -> Step {
    Step::fail(ProviderError::new(ErrorKind::ContextOverflow, "prompt is too long"))
}

#[tokio::test]
async fn old_tool_output_goes_first_with_no_model_call_and_recall_finds_it() {
    let steps = (0..8).map(|n| read_page(format!("page-{n}"), 2000));
    let steps = steps
        .chain([Step::call("recall", json!({ "query": "TEXT OF page-0" })), Step::say("done")]);
    let model = with_window(Scripted::new(steps), "small", 5000);
    let session = session_on(&model).build().unwrap();
    assert_eq!(say(&session, RULE).await.text(), "done");

    let said = texts(last_request(&model).messages());
    assert_eq!((said[0].as_str(), compactions(&session)), (RULE, 1));
    assert!(said[2].starts_with("[Output dropped") && said[16].starts_with("text of page-7"));
    assert!(said[18].contains("tool output]\ntext of page-0"), "{}", said[18]);
}

#[tokio::test]
async fn after_a_hundred_compactions_the_first_rule_stands_and_the_file_grew_linearly() {
    let folder = tempfile::tempdir().unwrap();
    let (model, store) =
        (talkative(Step::say("the gist")), Arc::new(FileStore::new(folder.path())));
    let session = session_on(&model).store(store.clone()).build().unwrap();
    say(&session, RULE).await;
    let mut sizes = Vec::new();
    for target in [50, 100] {
        while compactions(&session) < target {
            assert_eq!(
                say(&session, "Please go on with the next part.").await.stop(),
                StopReason::Completed
            );
        }
        sizes.push(std::fs::metadata(store.path_of(&session.id())).unwrap().len() as f64);
    }
    assert!((1.8..2.2).contains(&(sizes[1] / sizes[0])), "{sizes:?}");
    assert_eq!(last_request(&model).messages()[0].text(), RULE);
    assert!(model.requests().iter().all(|request| everything_in(request).len() < 4000 * 3));
    assert_eq!(store.read(&session.id()).await.unwrap().history(), session.history());
}

#[tokio::test]
async fn the_providers_count_triggers_it_and_the_summarys_usage_counts() {
    let model = Scripted::new([
        read_page("a", 300),
        Step::say("z".repeat(900)).usage(Usage::new(3900, 10)),
        Step::say("the gist").usage(Usage::new(7, 0)),
        Step::say("the gist").usage(Usage::new(7, 0)),
        Step::say("ok").usage(Usage::new(100, 0)),
    ]);
    let session = session_on(&with_window(model.clone(), "small", 4000)).build().unwrap();
    say(&session, RULE).await;
    assert_eq!(say(&session, "next").await.usage().input, 114, "two pieces, then the answer");
    let said = texts(last_request(&model).messages());
    assert!(said[0] == RULE && said[1].ends_with("the gist") && said[2] == "next", "{said:?}");
}

#[tokio::test]
async fn a_failed_summary_falls_back_to_a_list_of_steps() {
    let model = talkative(Step::fail(ProviderError::new(ErrorKind::InvalidRequest, "no")));
    let session = session_on(&model).build().unwrap();
    for prompt in ["one", "two", "three", "four"] {
        assert_eq!(say(&session, prompt).await.stop(), StopReason::Completed);
    }
    assert!(
        compactions(&session) > 0
            && everything_in(&last_request(&model)).contains("Agent: answer-one")
    );
}

#[tokio::test]
async fn an_abort_during_compaction_changes_nothing() {
    let session = session_on(&talkative(Step::say("the gi").then_stall())).build().unwrap();
    say(&session, RULE).await;
    let before = session.history();
    let mut run = session.compact("").unwrap();
    while !matches!(run.next().await.unwrap(), Event::Waiting { .. }) {}
    session.abort();
    assert_eq!((run.await.stop(), session.history()), (StopReason::Aborted, before));
}

#[tokio::test]
async fn compacting_by_hand_passes_the_focus_and_asks_nothing_else() {
    let model = talkative(Step::say("the gist"));
    let session = session_on(&model).build().unwrap();
    say(&session, RULE).await;
    assert_eq!(command(&session, "/compact the stripes").await, "compacted");
    assert!(everything_in(&last_request(&model)).contains("the stripes"));
    assert_eq!(
        (model.requests().len(), session.messages().len(), session.turns().len()),
        (2, 2, 1)
    );
}

#[tokio::test]
async fn an_unexpected_overflow_compacts_and_tries_again() {
    let model =
        Scripted::new([read_page("a", 9000), read_page("b", 900), overflow(), Step::say("done")]);
    assert_eq!(say(&session_on(&model).build().unwrap(), RULE).await.text(), "done");
    let sent = everything_in(&last_request(&model));
    assert!(sent.contains(RULE) && !sent.contains("text of a") && sent.contains("text of b"));
}

#[tokio::test]
async fn one_result_larger_than_the_window_is_dropped_with_advice() {
    let model =
        with_window(Scripted::new([read_page("a", 40_000), Step::say("done")]), "small", 4000);
    say(&session_on(&model).build().unwrap(), RULE).await;
    assert!(everything_in(&last_request(&model)).contains("ask for less"));
}

#[tokio::test]
async fn a_prompt_that_can_never_fit_is_named_and_does_not_wedge_the_session() {
    let model = Scripted::from_fn(|request| {
        if everything_in(request).len() > 12_000 { overflow() } else { Step::say("ok") }
    });
    let session = session_on(&with_window(model, "small", 4000)).build().unwrap();
    let outcome = say(&session, &"huge ".repeat(9000)).await;
    assert!(
        outcome.explanation().contains("filled by: your messages 15006"),
        "{}",
        outcome.explanation()
    );
    assert_eq!(say(&session, "never mind").await.text(), "ok");
}

/// A model that refuses a request of over 12,000 bytes, and otherwise takes `steps`, then says ok.
fn enforcing(steps: impl IntoIterator<Item = Step>) -> Scripted {
    let steps = std::sync::Mutex::new(Vec::from_iter(steps).into_iter());
    Scripted::from_fn(move |request| {
        let calls = request.messages().iter().flat_map(Message::calls);
        let arguments: usize = calls.map(|call| call.arguments.to_string().len()).sum();
        match everything_in(request).len() + arguments {
            12_001.. => overflow(),
            _ if asks_for_summary(request) => Step::say("the gist"),
            _ => steps.lock().unwrap().next().unwrap_or(Step::say("ok")),
        }
    })
}

#[tokio::test]
async fn a_huge_prompt_after_unanswered_results_does_not_wedge_the_session() {
    let model = with_window(enforcing([read_page("a", 10)]), "small", 4000);
    let session = session_on(&model).build().unwrap();
    session.run_turn_with(RULE, RunOptions::new().max_rounds(1)).unwrap().await;
    assert_eq!(say(&session, &"huge ".repeat(9000)).await.stop(), StopReason::Error);
    assert_eq!(say(&session, "never mind").await.text(), "ok");
    let said = texts(last_request(&model).messages());
    assert_eq!((&*said[0], &*said[said.len() - 1]), (RULE, "never mind"));
}

#[tokio::test]
async fn a_call_larger_than_the_window_is_summarised() {
    let model = enforcing([Step::call("page", json!({ "junk": "x".repeat(20_000) }))]);
    assert_eq!(say(&session_on(&model).build().unwrap(), RULE).await.text(), "ok");
    assert_eq!(last_request(&model).messages()[0].text(), RULE);
}

#[tokio::test]
async fn a_prompt_that_fits_only_alone_gets_the_room() {
    let session = session_on(&enforcing([Step::say("y".repeat(900))])).build().unwrap();
    say(&session, RULE).await;
    assert_eq!(say(&session, &"x".repeat(11_500)).await.text(), "ok");
}

#[tokio::test]
async fn the_users_share_gives_way_when_the_system_prompt_leaves_little() {
    for model in [enforcing([]), with_window(enforcing([]), "small", 4000)] {
        let rules = RunOptions::new().system("r".repeat(10_500));
        let session = session_on(&model).options(rules).build().unwrap();
        say(&session, RULE).await;
        for _ in 0..20 {
            assert_eq!(say(&session, &"word ".repeat(50)).await.text(), "ok");
        }
        assert_eq!(last_request(&model).messages()[0].text(), RULE);
    }
}

#[tokio::test]
async fn both_ends_of_a_long_paste_stay() {
    let model = with_window(enforcing(vec![Step::say("y".repeat(2000)); 12]), "small", 4000);
    let session = session_on(&model).build().unwrap();
    say(&session, &format!("{RULE}\n{}\nAnswer in French.", "log ".repeat(1500))).await;
    for _ in 0..11 {
        say(&session, "go on").await;
    }
    let first = last_request(&model).messages()[0].text();
    assert!(compactions(&session) > 2 && first.len() < 1000, "{first}");
    assert!(first.starts_with(RULE) && first.ends_with("Answer in French."), "{first}");
}

#[tokio::test]
async fn a_prompt_far_past_a_stated_window_is_not_sent_and_costs_no_history() {
    let mut description = Model::new("test", "small");
    (description.context_window, description.window_is_stated) = (Some(4000), true);
    let model = agreeable().with_model(description);
    let session = session_on(&model).build().unwrap();
    say(&session, RULE).await;
    let outcome = say(&session, &"huge ".repeat(9000)).await;
    assert!(outcome.explanation().contains("filled by: your messages"), "{outcome:?}");
    assert_eq!((model.requests().len(), compactions(&session)), (1, 0));
    assert_eq!(say(&session, "never mind").await.text(), "ok");
}

#[tokio::test]
async fn tools_that_outgrow_a_stated_window_within_a_turn_are_not_sent() {
    struct Grow;
    #[async_trait]
    impl Hook for Grow {
        async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
            let mut rebase = Rebase::new("more tools");
            rebase.tools = Some([ToolSpec::new("big", "huge ".repeat(9000), json!({}))].into());
            Ok(Vec::from_iter((turn.round() == 2).then(|| rebase.into())))
        }
    }
    let mut description = Model::new("test", "small");
    (description.context_window, description.window_is_stated) = (Some(4000), true);
    let model = Scripted::new([read_page("a", 1), Step::say("ok")]).with_model(description);
    let session = session_on(&model).options(RunOptions::new().hook(Grow)).build().unwrap();
    let outcome = say(&session, RULE).await;
    assert!(outcome.explanation().contains("too large for the context window"), "{outcome:?}");
    assert_eq!(model.requests().len(), 1);
}
