//! Typed answers.

use crate::support::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Forecast {
    days: Vec<i32>,
}

async fn ask(model: &Scripted) -> Result<Forecast, AnswerError> {
    let options = RunOptions::new().hook(AnswerFormat::of::<Forecast>());
    agent(model).run_with("go", options).unwrap().await.answer()
}

#[tokio::test]
async fn tools_work_on_the_way_and_a_misfit_goes_back_with_its_path() {
    let model = Scripted::new([
        Step::call("look", job("a", 0)),
        Step::say(r#"{"days":[1,"x"]}"#),
        Step::say(r#"{"days":[1]}"#),
    ]);
    assert_eq!(ask(&model).await, Ok(Forecast { days: vec![1] }));
    assert!(model.requests()[2].messages().last().unwrap().text().contains("at `days[1]`"));
}

#[tokio::test]
async fn a_fence_or_a_sentence_around_the_json_is_forgiven() {
    for text in [
        "```json\n{\"days\":[]}\n```",
        "Here {it} is:\n```\n{\"days\":[]}```",
        "Sure: {\"days\":[]}.",
    ] {
        assert_eq!(
            ask(&Scripted::new([Step::say(text)])).await,
            Ok(Forecast { days: vec![] }),
            "{text}"
        );
    }
}

#[tokio::test]
async fn corrections_are_bounded_and_then_it_is_a_typed_error() {
    let model = Scripted::from_fn(|_| Step::say("} no {"));
    assert!(matches!(ask(&model).await, Err(AnswerError::Misfit { .. })));
    assert_eq!(model.requests().len(), 3);
    let failed = ask(&Scripted::new([Step::fail(fault(ErrorKind::Auth))])).await;
    assert!(
        matches!(failed, Err(AnswerError::Missing { explanation, .. }) if explanation == "the fault")
    );
}

#[tokio::test]
async fn a_list_of_one_object_after_a_sentence_is_still_a_list() {
    let model = Scripted::new([Step::say(r#"Here it is: [{"days":[1]}]"#)]);
    let options = RunOptions::new().hook(AnswerFormat::of::<Vec<Forecast>>());
    let outcome = agent(&model).run_with("go", options).unwrap().await;
    assert_eq!(outcome.answer(), Ok(vec![Forecast { days: vec![1] }]));
}
