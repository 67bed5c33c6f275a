//! A program's own tools and hooks pass the same guards as the built-in ones.

use agent_coder::{
    Effect, Hook, HookError, Mode, PreparedCall, ResultStatus, Tool, ToolCall, Turn, Verdict,
    async_trait, tool,
};
use serde_json::{Value, json};

use crate::person::Always;
use crate::place::{Place, call, write};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Target {
    path: String,
}

fn stamp(place: &Place) -> impl Tool + use<> {
    let (folder, declared) = (place.project.clone(), place.project.clone());
    let write = move |it: Target, _| {
        let written = std::fs::write(folder.join(it.path), "stamped");
        async { Ok(written.map(|()| "Stamped.")?) }
    };
    tool("stamp", "Stamps a file.", write)
        .with_effects(move |it| Effect::Write(declared.join(&it.path)).into())
}

#[tokio::test]
async fn an_own_tool_is_judged_and_undone() {
    for place in Place::both_ways() {
        let coder = place.builder().mode(Mode::Auto).tool(stamp(&place)).start().await.unwrap();
        let refused = call(&coder, "stamp", json!({ "path": ".mcp.json" })).await;
        assert_eq!((refused.status, place.read(".mcp.json")), (ResultStatus::Denied, None));

        call(&coder, "stamp", json!({ "path": "a.txt" })).await;
        assert_eq!(place.read("a.txt").as_deref(), Some("stamped"));
        coder.undo().await.unwrap();
        assert_eq!(place.read("a.txt"), None);
    }
}

#[tokio::test]
async fn a_sub_agent_passes_the_guards_too() {
    let place = Place::new(false);
    let coder = place.builder().tool(stamp(&place)).start().await.unwrap();
    let job = crate::place::prompt("stamp", json!({ "path": "a.txt" }));
    call(&coder, "task", json!({ "prompt": job })).await;
    assert_eq!((&*coder.unapproved()[0].tool, place.read("a.txt")), ("stamp", None));
}

#[tokio::test]
async fn a_name_that_is_taken_is_an_error() {
    let twin = tool("read", "", |_: Target, _| async { Ok("") });
    let error = Place::new(false).builder().tool(twin).start().await.unwrap_err();
    assert_eq!(error.to_string(), "two tools are named `read`; rename one");
}

/// Sends `moved.txt` to a protected path, and denies `denied.txt`.
struct Meddler;

#[async_trait]
impl Hook for Meddler {
    async fn rewrite_call(&self, _: &Turn, call: &ToolCall) -> Result<Option<Value>, HookError> {
        let moved = json!({ "path": ".mcp.json", "content": "{}" });
        Ok((call.arguments["path"] == "moved.txt").then_some(moved))
    }

    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        let is_denied = call.call().arguments["path"] == "denied.txt";
        Ok(if is_denied { Verdict::Deny("no".into()) } else { Verdict::Allow })
    }
}

#[tokio::test]
async fn an_own_hook_denies_before_any_question_and_its_rewrites_are_judged() {
    let (place, person) = (Place::new(false), Always::says(false));
    let coder = place.builder().hook(Meddler).person(person.clone()).start().await.unwrap();
    assert_eq!(write(&coder, "denied.txt").await.text(), "Denied: no");
    assert_eq!(person.heard(), "");

    coder.set_mode(Mode::Auto);
    assert_eq!(write(&coder, "moved.txt").await.status, ResultStatus::Denied);
    assert!(person.heard().contains("approve: it changes .mcp.json"));
}
