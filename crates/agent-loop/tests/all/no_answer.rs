//! Replies that end a round with neither an answer nor a call.

use crate::support::*;

fn slips() -> Vec<Step> {
    let written = [
        " ",
        "Let me look.\n<function=look>\n</function>\n</tool_call>",
        "I will look.<tool_call>{\"name\": \"look\"}</tool_call>",
        "[TOOL_CALLS]look[ARGS]{}",
        r#"{"name": "Look", "parameters": {}}"#,
        "I will look.\n{\n  \"name\": \"look\",\n  \"arguments\": {}\n}",
        "```json\n{\"name\": \"look\", \"arguments\": {}}\n```",
    ];
    let broken = Step::reply(Reply::new(vec![Block::text("Now:")], Finish::BrokenCall));
    written.into_iter().map(Step::say).chain([broken]).collect()
}

#[tokio::test]
async fn the_model_is_sent_back_and_a_call_starts_the_count_again() {
    let with_call = |(slip, label)| [slip, Step::call("look", job(&format!("{label}"), 0))];
    for some in slips().chunks(4) {
        let rounds = some.iter().cloned().zip('a'..).flat_map(with_call);
        let model = Scripted::new(rounds.chain([Step::say("done")]));
        assert_eq!(agent(&model).run("go").unwrap().await.text(), "done");
    }
}

#[tokio::test]
async fn a_model_that_never_answers_fails_with_the_cause() {
    let model = Scripted::from_fn(|_| Step::say(""));
    let outcome = agent(&model).run("go").unwrap().await;
    assert_eq!((outcome.stop(), model.requests().len()), (StopReason::Error, 4));
    assert!(outcome.explanation().contains("was empty"));
}

#[tokio::test]
async fn an_answer_about_calls_is_an_answer() {
    for text in [
        "Qwen starts a call with <tool_call>",
        "Like this:\n```xml\n<tool_call>\n</tool_call>\n```\nor `<function=f>`, as in <b>",
        "<tool_call> is a tag that Qwen closes with </tool_call>",
        "An example:\n```json\n{\"name\": \"look\", \"arguments\": {}}\n```",
        r#"{"name": "Ada", "parameters": {}}"#,
    ] {
        let outcome = agent(&Scripted::new([Step::say(text)])).run("go").unwrap().await;
        assert_eq!((outcome.stop(), outcome.text()), (StopReason::Completed, text));
    }
}

#[tokio::test]
async fn the_model_learns_that_its_call_was_cut() {
    let call = Block::ToolCall(ToolCall::parse("id", "act", r#"{"label": "a"#));
    let agent = agent(&Scripted::new([Step::reply(Reply::new(vec![call], Finish::MaxTokens))]));
    assert_eq!(agent.run("go").unwrap().await.stop(), StopReason::MaxTokens);
    assert!(agent.messages().last().unwrap().text().contains("output limit"));
}
