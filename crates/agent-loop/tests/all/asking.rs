//! What the requests of a run ask for.

use std::sync::Arc;

use agent_loop::providers::{Scripted, Step};
use agent_loop::{
    Agent, AnswerFormat, Block, Finish, Hook, Reply, RequestOptions, Role, RunOptions, ToolChoice,
    Turn, VendorBlock, VendorTool,
};
use serde_json::json;

/// The options of each request of a turn that has two rounds of calls.
async fn asked(options: RunOptions) -> Vec<RequestOptions> {
    let steps = [Step::call("a", json!({})), Step::call("b", json!({})), Step::say("1")];
    let model = Arc::new(Scripted::new(steps));
    let agent = Agent::builder(model.clone()).options(options).build().unwrap();
    agent.run("go").unwrap().await.into_result().unwrap();
    model.requests().iter().map(|request| request.options().clone()).collect()
}

async fn choices(options: RunOptions) -> Vec<ToolChoice> {
    asked(options).await.into_iter().map(|it| it.tool_choice).collect()
}

#[tokio::test]
async fn a_choice_holds_for_the_run_unless_it_would_never_let_the_model_answer() {
    use ToolChoice::{Any, Auto, None};
    assert_eq!(choices(RunOptions::new().tool_choice(None)).await, [None, None, None]);
    assert_eq!(choices(RunOptions::new().tool_choice(Any)).await, [Any, Auto, Auto]);
}

#[tokio::test]
async fn a_hook_chooses_for_one_round() {
    struct SecondRound;
    impl Hook for SecondRound {
        fn request_options(&self, turn: &Turn, options: &mut RequestOptions) {
            if turn.round() == 2 {
                options.tool_choice = ToolChoice::Any;
            }
        }
    }
    let found = choices(RunOptions::new().hook(SecondRound)).await;
    assert_eq!(found, [ToolChoice::Auto, ToolChoice::Any, ToolChoice::Auto]);
}

#[tokio::test]
async fn every_request_carries_the_answer_schema_and_the_limit_on_calls() {
    let schema = json!({"type": "integer"});
    let format = AnswerFormat::from_schema(schema.clone(), |_| Ok(()));
    let asked = asked(RunOptions::new().one_call_at_a_time().hook(format)).await;
    let found = asked.iter().map(|it| (it.one_call_at_a_time, it.answer_schema.as_deref()));
    assert_eq!(Vec::from_iter(found), [(true, Some(&schema)); 3]);
}

#[tokio::test]
async fn a_paused_search_goes_on_with_nothing_added() {
    let search = Block::Vendor(VendorBlock::new("web_search", json!({"any": "thing"}).into()));
    let paused = Step::reply(Reply::new(vec![search], Finish::Paused));
    let model = Arc::new(Scripted::new([paused, Step::say("At noon.")]));
    let agent = Agent::builder(model.clone()).tool(VendorTool::WebSearch).build().unwrap();
    assert_eq!(agent.run("go").unwrap().await.text(), "At noon.");
    let last = model.requests().pop().unwrap();
    assert_eq!(last.tools()[0].run_by_vendor, Some(VendorTool::WebSearch));
    assert_eq!(
        Vec::from_iter(last.messages().iter().map(|it| it.role())),
        [Role::User, Role::Assistant]
    );
}
