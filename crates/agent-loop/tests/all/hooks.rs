//! What hooks can do, and what they cannot break.

use std::future::pending;

use crate::support::*;

#[tokio::test]
async fn rewrites_come_first_and_a_denial_wins() {
    let model = Scripted::new([
        Step::call("act", job("a", 0)).and_call("act", job("b", 0)),
        Step::say("done"),
    ]);
    let agent = builder(&model, &Trace::default())
        .hook(Judge(|call| {
            if call.arguments["label"] == "a!" {
                Verdict::Defer(Value::Null)
            } else {
                Verdict::Allow
            }
        }))
        .hook(Judge(|call| {
            if call.arguments["label"] == "a!" {
                Verdict::Deny("no".into())
            } else {
                Verdict::Allow
            }
        }))
        .hook(Exclaim)
        .build()
        .unwrap();
    agent.run("go").unwrap().await;
    assert_eq!(transcript(&agent.messages()), ["go", "Denied:Denied: no", "Ok:b!", "done"]);
}

#[tokio::test]
async fn hooks_can_add_messages_change_results_and_go_on() {
    struct Meddler;
    #[async_trait]
    impl Hook for Meddler {
        async fn on_input(&self, _: &Turn, _: &Input) -> Result<Vec<Entry>, HookError> {
            Ok(vec![Message::notice("test", "before").into()])
        }
        async fn after_tool(
            &self,
            _: &Turn,
            _: &ToolCall,
            result: &mut ToolResult,
        ) -> Result<(), HookError> {
            *result = ToolResult::from_text("another id".into(), ResultStatus::Ok, "redacted");
            Ok(())
        }
        async fn on_stop(&self, _: &Turn, answer: &str) -> Result<Vec<Entry>, HookError> {
            Ok((answer == "lazy")
                .then(|| Message::notice("test", "try harder").into())
                .into_iter()
                .collect())
        }
    }
    let model =
        Scripted::new([Step::call("act", job("secret", 0)), Step::say("lazy"), Step::say("done")]);
    let agent = builder(&model, &Trace::default()).hook(Meddler).build().unwrap();
    agent.run("go").unwrap().await;
    assert_eq!(
        transcript(&agent.messages()),
        ["before", "go", "Ok:redacted", "lazy", "try harder", "done"]
    );
}

#[tokio::test]
async fn a_call_whose_start_cannot_be_saved_never_runs() {
    struct FullDisk;
    #[async_trait]
    impl Hook for FullDisk {
        async fn on_entry(&self, _: &Turn, entry: &Entry) -> Result<(), HookError> {
            if matches!(entry, Entry::CallStarted { .. }) {
                Err("disk full".into())
            } else {
                Ok(())
            }
        }
    }
    let (model, trace) = (Scripted::new([Step::call("act", job("a", 0))]), Trace::default());
    let agent = builder(&model, &trace).hook(FullDisk).build().unwrap();
    assert_eq!(agent.run("go").unwrap().await.explanation(), "disk full");
    assert_eq!((trace.all().len(), statuses(&agent)), (0, vec![ResultStatus::NotStarted]));
}

#[tokio::test]
async fn no_event_announces_an_entry_that_could_not_be_saved() {
    struct FullDisk(fn(&Entry) -> bool);
    #[async_trait]
    impl Hook for FullDisk {
        async fn on_entry(&self, _: &Turn, entry: &Entry) -> Result<(), HookError> {
            if self.0(entry) { Err("disk full".into()) } else { Ok(()) }
        }
    }
    let at_the_prompt = FullDisk(|entry| matches!(entry, Entry::Message(_)));
    let at_the_result = FullDisk(|entry| matches!(entry, Entry::CallFinished(_)));
    for (disk, saved_messages) in [(at_the_prompt, 0), (at_the_result, 2)] {
        let (model, trace) = (Scripted::new([Step::call("act", job("a", 0))]), Trace::default());
        let agent = builder(&model, &trace).hook(disk).build().unwrap();
        let (mut run, mut announced) = (agent.run("go").unwrap(), 0);
        while let Some(event) = run.next().await {
            use agent_loop::Event::{Message, ToolFinished};
            announced += usize::from(matches!(event, Message { .. } | ToolFinished { .. }));
        }
        assert_eq!((announced, run.await.explanation()), (saved_messages, "disk full"));
    }
}

#[tokio::test]
async fn a_refused_prompt_comes_back() {
    struct Censor;
    #[async_trait]
    impl Hook for Censor {
        async fn on_input(&self, _: &Turn, _: &Input) -> Result<Vec<Entry>, HookError> {
            Err("not that".into())
        }
    }
    let agent = Agent::builder(Scripted::new([])).hook(Censor).build().unwrap();
    assert_eq!(agent.run("go").unwrap().await.undelivered(), ["go".into()]);
    assert_eq!(agent.message_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_hung_approval_yields_to_an_abort_and_a_hung_save_to_the_deadline() {
    struct Hung;
    #[async_trait]
    impl Hook for Hung {
        async fn before_tool(&self, turn: &Turn, _: &PreparedCall) -> Result<Verdict, HookError> {
            turn.waiting_for("approval").await;
            pending().await
        }
        async fn on_end(&self, _: &Turn, _: StopReason) -> Result<(), HookError> {
            pending().await
        }
    }
    let model = Scripted::new([Step::call("act", job("a", 0))]);
    let agent = builder(&model, &Trace::default()).hook(Hung).hook(Hung).build().unwrap();
    let mut run = agent.run("go").unwrap();
    until(&mut run, "waiting").await;
    let aborted = tokio::time::Instant::now();
    agent.abort();
    assert!(run.await.explanation().contains("still cleaning up"));
    assert_eq!(
        (aborted.elapsed().as_secs(), statuses(&agent)),
        (5, vec![ResultStatus::NotStarted])
    );
}

#[tokio::test]
async fn a_hook_that_panics_over_a_result_does_not_lose_it() {
    struct Clumsy;
    #[async_trait]
    impl Hook for Clumsy {
        async fn after_tool(
            &self,
            _: &Turn,
            _: &ToolCall,
            _: &mut ToolResult,
        ) -> Result<(), HookError> {
            panic!("oops")
        }
    }
    let model = Scripted::new([Step::call("act", job("a", 0))]);
    let agent = builder(&model, &Trace::default()).hook(Clumsy).build().unwrap();
    assert!(matches!(agent.run("go").unwrap().await.error(), Some(RunError::Crash(_))));
    assert_eq!(transcript(&agent.messages()), ["go", "Ok:a"]);
}
