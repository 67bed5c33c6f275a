//! What a server offers and returns, as the model sees it.

use agent_protocol::{Content, ResultStatus, ToolCall};
use agent_tools::Effects;
use serde_json::json;

use crate::server::PNG;
use crate::{assert_has, call, returning, started};

#[tokio::test]
async fn an_unusable_tool_costs_only_itself() {
    let (servers, _folder) = started().await;
    let tools = servers.tools();
    let spec = |name: &str| tools.specs().iter().find(|it| it.name == format!("mcp__own__{name}"));
    let warnings = servers.take_warnings().join("\n");
    for bad in ["bad_root", "bad_type", "bad_ref"] {
        assert!(spec(bad).is_none());
        assert_has(&warnings, &format!("the tool \"{bad}\" is left out"));
    }
    assert_has(&warnings, "listed twice");
    let mended = json!({ "properties": { "list": { "type": "array", "items": {} } } });
    assert_eq!(spec("mended").unwrap().parameters, mended);
}

#[tokio::test]
async fn names_that_a_provider_would_reject_are_cleaned_and_still_reach_their_tool() {
    let (servers, _folder) = started().await;
    let long = format!("{}l_82c15705", "long".repeat(11));
    for (ours, theirs) in
        [("a_b_11342354", "a.b"), ("a_b_fb363f49", "a/b"), (&long, &"long".repeat(30))]
    {
        assert_eq!(call(&servers, ours, json!({})).await.text(), theirs);
    }
}

#[tokio::test]
async fn a_read_only_hint_permits_nothing() {
    let (servers, _folder) = started().await;
    let call = ToolCall::new("id", "mcp__own__hinted", json!({}));
    assert_eq!(*servers.tools().prepare(&call).unwrap().effects(), Effects::default());
}

#[tokio::test]
async fn every_kind_of_content_becomes_text_or_a_picture() {
    let (servers, _folder) = started().await;
    let image = json!({ "type": "image", "data": PNG, "mimeType": "image/jpeg" });
    let result = returning(&servers, json!({ "content": [image] })).await;
    assert!(matches!(&result.content[..], [Content::Image(it)] if it.media_type == "image/png"));

    let blob = json!({ "uri": "a://b", "mimeType": "text/plain", "blob": "aGk=" });
    for (block, expected) in [
        (
            json!({ "type": "image", "data": "aGk=", "mimeType": "image/png" }),
            "2 bytes of image/png",
        ),
        (json!({ "type": "image", "data": "?", "mimeType": "image/png" }), "not valid base64"),
        (
            json!({ "type": "audio", "data": "aGk=", "mimeType": "audio/wav" }),
            "audio/wav are left out",
        ),
        (json!({ "type": "resource_link", "uri": "a://b", "name": "B" }), "Resource: a://b | B"),
        (json!({ "type": "resource", "resource": blob }), "Resource a://b:\nhi"),
        (json!({ "type": "hologram" }), "unknown type `hologram`"),
    ] {
        assert_has(&returning(&servers, json!({ "content": [block] })).await.text(), expected);
    }
}

#[tokio::test]
async fn a_structured_result_is_shown_once() {
    let (servers, _folder) = started().await;
    for (text, structured, expected) in [
        ("", json!({ "n": 1 }), r#"{"n":1}"#),
        (r#"{ "n": 1 }"#, json!({ "n": 1 }), r#"{ "n": 1 }"#),
        ("one", json!({ "result": "one" }), "one"),
        ("Done.", json!({ "n": 1 }), "Done.\n{\"n\":1}"),
    ] {
        let result = json!({ "content": [{ "type": "text", "text": text }], "structuredContent": structured });
        assert_eq!(returning(&servers, result).await.text(), expected);
    }
}

#[tokio::test]
async fn both_kinds_of_error_are_results() {
    let (servers, _folder) = started().await;
    let failed = json!({ "content": [{ "type": "text", "text": "no luck" }], "isError": true });
    let result = returning(&servers, failed).await;
    assert_eq!((result.status, result.text().as_str()), (ResultStatus::Error, "no luck"));
    let result = call(&servers, "refuse", json!({})).await;
    assert_eq!(result.text(), "MCP server `own`: no such thing (code -32601)");
}

#[tokio::test]
async fn resources_are_listed_and_read_even_if_the_list_never_ends() {
    let (servers, _folder) = started().await;
    assert_has(&call(&servers, "list_resources", json!({})).await.text(), "note://a | A\n");
    assert_has(&servers.take_warnings().join("\n"), "resources/list does not end");
    let read = call(&servers, "read_resource", json!({ "uri": "note://a" })).await;
    assert_eq!(read.text(), "Resource note://a:\nmilk");
}

#[tokio::test]
async fn a_list_of_huge_pages_is_cut_by_its_size() {
    let (servers, _folder) = started().await;
    call(&servers, "grow", json!({})).await;
    let listed = call(&servers, "list_resources", json!({})).await.text();
    assert_eq!(listed.matches("big://").count(), 2, "{listed}");
}

#[tokio::test]
async fn a_prompt_becomes_one_input() {
    let (servers, _folder) = started().await;
    let prompt = servers.prompts().remove(0);
    assert_eq!(prompt.name, "mcp__own__greet");
    let input = prompt.get([("who".into(), "Ada".into())]).await.unwrap();
    assert_eq!(input.text(), "Ada\n[assistant]\nHello");
}
