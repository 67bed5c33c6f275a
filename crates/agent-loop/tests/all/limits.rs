//! The round limit, the repetition guard and budgets.

use std::time::Duration;

use crate::support::*;

/// A model that calls `look` for ever, with labels that repeat after `cycle` rounds.
fn circling(cycle: usize) -> Scripted {
    Scripted::from_fn(move |request| {
        let round = request.messages().iter().flat_map(Message::calls).count();
        Step::call("look", job(&(round % cycle).to_string(), 0)).usage(Usage::new(900, 100))
    })
}

async fn run_with(model: &Scripted, options: RunOptions) -> Outcome {
    agent(model).run_with("go", options).unwrap().await
}

#[tokio::test]
async fn the_default_limit_is_sixteen_rounds() {
    let outcome = run_with(&circling(99), RunOptions::new()).await;
    assert_eq!((outcome.stop(), outcome.rounds()), (StopReason::MaxRounds, 16));
}

#[tokio::test]
async fn a_cycle_draws_a_warning_at_its_third_pass_and_stops_at_its_sixth() {
    for cycle in 1..=3 {
        let model = circling(cycle);
        let outcome = run_with(&model, RunOptions::new().max_rounds(99)).await;
        assert_eq!(
            (outcome.stop(), outcome.rounds() as usize),
            (StopReason::Repetition, 6 * cycle)
        );
        let warned =
            |request: &Request| request.messages().last().unwrap().text().contains("same calls");
        assert_eq!(model.requests().iter().position(warned), Some(3 * cycle));
    }
}

#[tokio::test]
async fn polling_is_not_repetition() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}
    let poll = tool("poll", "", |_: Nothing, _| async { Ok("not yet") })
        .with_timing(Timing::default().polled());
    let model = Scripted::from_fn(|_| Step::call("poll", json!({})));
    assert_eq!(run_with(&model, RunOptions::new().tool(poll)).await.stop(), StopReason::MaxRounds);
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_cuts_a_stalled_stream_or_tool() {
    for step in [Step::say("slow").then_stall(), Step::call("act", job("a", 99))] {
        let started = tokio::time::Instant::now();
        let budget = Budget::new().time(Duration::from_secs(3));
        let outcome = run_with(&Scripted::new([step]), RunOptions::new().hook(budget)).await;
        assert_eq!((outcome.stop(), started.elapsed().as_secs()), (StopReason::Budget, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn failed_attempts_count_against_the_token_budget() {
    let model = Scripted::from_fn(|_| {
        Step::say("x").usage(Usage::new(900, 100)).then_fail(fault(ErrorKind::Network))
    });
    let outcome = run_with(&model, RunOptions::new().hook(Budget::new().tokens(1500))).await;
    assert_eq!((outcome.stop(), model.requests().len()), (StopReason::Budget, 2));
}

#[tokio::test]
async fn a_cost_limit_uses_the_models_prices_and_needs_them() {
    let options = || RunOptions::new().hook(Budget::new().cost(2.5));
    let mut priced = Model::new("test", "priced");
    priced.prices = Some(Prices::new(1000.0, 1000.0));
    let outcome = run_with(&circling(99).with_model(priced), options()).await;
    assert_eq!((outcome.stop(), outcome.usage().cost), (StopReason::Budget, Some(3.0)));

    let unpriced = circling(99);
    assert!(run_with(&unpriced, options()).await.explanation().contains("needs a price"));
    assert!(unpriced.requests().is_empty());
}
