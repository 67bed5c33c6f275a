//! Tools that a vendor runs: asking for them, reading their blocks, and sending those back.

use agent_protocol::{
    Block, Citation, Entry, Finish, History, Message, Rebase, Request, ToolSpec, VendorTool,
};
use agent_providers::Api;
use serde_json::{Value, json};

use super::server::{Pair, delta, history, say, sse, stop};
use crate::support::{call, hear, prompt};

const PAGE: &str = "https://tides.example/";

fn offering(tool: VendorTool) -> Request {
    let mut spec = ToolSpec::new("web_search", "", json!({}));
    spec.run_by_vendor = Some(tool);
    Request::new("", vec![spec], vec![Message::user("go")])
}

fn citations(blocks: &[Block]) -> Vec<Citation> {
    let of = |block: &Block| match block {
        Block::Text(text) => text.citations.clone(),
        _ => Vec::new(),
    };
    blocks.iter().flat_map(of).collect()
}

fn after_saving(history: &History) -> Request {
    serde_json::from_value::<History>(json!(history)).unwrap().request()
}

fn search_call() -> Value {
    json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}})
}

fn anthropic_stream(rest: &[Value], stop_reason: &str) -> String {
    let mut start = search_call();
    start["input"] = json!({});
    let input = json!({"type": "input_json_delta", "partial_json": r#"{"query": "tides"}"#});
    let call = [
        json!({"type": "content_block_start", "index": 0, "content_block": start}),
        json!({"type": "content_block_delta", "index": 0, "delta": input}),
    ];
    let end = [
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}}),
        json!({"type": "message_stop"}),
    ];
    sse(&[&call, rest, &end].concat())
}

#[tokio::test]
async fn web_search_has_its_form_at_each_vendor_that_has_one() {
    for (preset, api, tool) in [
        ("openai", Api::Responses, json!({"type": "web_search"})),
        ("anthropic", Api::Anthropic, json!({"type": "web_search_20250305", "name": "web_search"})),
        ("openrouter", Api::Chat, json!({"type": "openrouter:web_search"})),
    ] {
        let pair = Pair::new(preset, "", |it| it.api(api)).await;
        assert_eq!(pair.body(offering(VendorTool::WebSearch)).await["tools"], json!([tool]));
    }
    let pair = Pair::plain("openai", "").await;
    let error = hear(&pair.provider, offering(VendorTool::WebSearch)).await.end.unwrap_err();
    assert!(error.message.contains("has no web search"), "{error}");
    let own = json!({"type": "code_interpreter"});
    assert_eq!(pair.body(offering(VendorTool::Custom(own.clone()))).await["tools"], json!([own]));
}

#[tokio::test]
async fn anthropic_gets_its_own_blocks_back_until_a_rebase_and_others_never() {
    let result = json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [
        {"type": "web_search_result", "url": PAGE, "title": "Tides", "encrypted_content": "SEAL"},
    ]});
    let cited = json!({"type": "web_search_result_location", "url": PAGE, "title": "Tides",
        "encrypted_index": "SEAL", "cited_text": "Noon"});
    let more = |delta: Value| json!({"type": "content_block_delta", "index": 2, "delta": delta});
    let rest = [
        json!({"type": "content_block_start", "index": 1, "content_block": result}),
        json!({"type": "content_block_start", "index": 2, "content_block": {"type": "text", "text": ""}}),
        more(json!({"type": "citations_delta", "citation": cited})),
        more(json!({"type": "text_delta", "text": "At noon."})),
    ];
    let pair = Pair::plain("anthropic", &anthropic_stream(&rest, "end_turn")).await;
    let mut history = pair.first_round().await;
    let blocks = history.messages()[1].blocks();
    assert_eq!(citations(blocks), [Citation::new(PAGE, "Tides")]);
    assert!(matches!(&blocks[0], Block::Vendor(it) if it.title == "web_search: tides"));

    history.apply(&Message::user("And then?").into());
    let text = json!({"type": "text", "text": "At noon.", "citations": [cited]});
    let body = pair.body(after_saving(&history)).await;
    assert_eq!(body["messages"][1]["content"], json!([search_call(), result, text]));

    let other = Pair::plain("bedrock", "").await.body(history.request()).await;
    history.apply(&Entry::from(Rebase::new("compacted")));
    for body in [other, pair.body(after_saving(&history)).await] {
        assert_eq!(body["messages"][1]["content"], json!([{"type": "text", "text": "At noon."}]));
    }
}

#[tokio::test]
async fn a_paused_reply_is_a_whole_request_to_its_vendor_and_nothing_to_another() {
    let pair = Pair::plain("anthropic", &anthropic_stream(&[], "pause_turn")).await;
    let (mut history, reply) =
        (history(json!({})), hear(&pair.provider, prompt("go")).await.end.unwrap());
    assert_eq!(reply.finish, Finish::Paused);
    say(&mut history, &pair.provider, reply.blocks);
    history.request().validate().unwrap();
    assert_eq!(
        pair.body(history.request()).await["messages"][1]["content"],
        json!([search_call()])
    );
    let other = Pair::plain("bedrock", "").await.body(history.request()).await;
    assert_eq!(other["messages"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_call_inside_the_start_of_a_message_is_read() {
    let block = json!({"type": "tool_use", "id": "a", "name": "look", "input": {"at": "sea"}});
    let start = json!({"type": "message_start", "message": {"content": [block], "stop_reason": "tool_use"}});
    let pair = Pair::plain("anthropic", &sse(&[start, json!({"type": "message_stop"})])).await;
    let reply = hear(&pair.provider, prompt("go")).await.end.unwrap();
    assert_eq!(reply.blocks, [call("a", "look", json!({"at": "sea"}))]);
}

#[tokio::test]
async fn responses_gets_its_own_items_and_annotations_back() {
    let search = json!({"type": "web_search_call", "id": "ws_1", "status": "completed",
        "action": {"type": "search", "query": "tides"}});
    let cited = json!({"type": "url_citation", "url": PAGE, "title": "Tides", "start_index": 0, "end_index": 8});
    let content =
        json!([{"type": "output_text", "text": "At noon.", "annotations": [cited, cited]}]);
    let message = json!({"type": "message", "role": "assistant", "content": content});
    let done = |at: u8, item: &Value| json!({"type": "response.output_item.done", "output_index": at, "item": item});
    let events = [done(0, &search), done(1, &message), json!({"type": "response.completed"})];
    let pair = Pair::new("openai", &sse(&events), |it| it.api(Api::Responses)).await;
    let mut history = pair.first_round().await;
    assert_eq!(citations(history.messages()[1].blocks()), [Citation::new(PAGE, "Tides")]);
    history.apply(&Message::user("And then?").into());
    assert_eq!(
        pair.body(after_saving(&history)).await["input"].as_array().unwrap()[1..3],
        [search, message]
    );
}

#[tokio::test]
async fn chat_annotations_are_citations() {
    let cited = json!({"type": "url_citation", "url_citation": {"url": PAGE, "title": "Tides"}});
    let events = [
        delta(json!({"content": "At "})),
        delta(json!({"content": "noon.", "annotations": [cited]})),
        stop("stop"),
    ];
    let pair = Pair::plain("openrouter", &sse(&events)).await;
    let reply = hear(&pair.provider, prompt("go")).await.end.unwrap();
    assert_eq!(citations(&reply.blocks), [Citation::new(PAGE, "Tides")]);
}
