//! What a request can ask for, in each dialect, and the error where a model cannot do it.

use agent_protocol::{
    Content, Document, Entry, ErrorKind, Input, Message, Request, RequestOptions, ResultStatus,
    ToolChoice, ToolSpec,
};
use agent_providers::{Api, Thinking};
use serde_json::{Value, json};

use super::server::{Pair, answer, history, say};
use crate::support::{call, hear};

/// Chat, Responses and Anthropic, each with a model that can do everything.
async fn capable() -> [Pair; 3] {
    [
        Pair::new("openai", "", |it| it.model("gpt-5.5").api(Api::Chat)).await,
        Pair::new("openai", "", |it| it.model("gpt-5.5").api(Api::Responses)).await,
        Pair::new("anthropic", "", |it| it.model("claude-sonnet-5")).await,
    ]
}

fn asking(tool_choice: ToolChoice, one_call_at_a_time: bool) -> Request {
    let mut options = RequestOptions::default();
    (options.tool_choice, options.one_call_at_a_time) = (tool_choice, one_call_at_a_time);
    history(json!({})).request().with_options(options)
}

fn answering(schema: Value, request: Request) -> Request {
    let mut options = RequestOptions::default();
    options.answer_schema = Some(schema.into());
    request.with_options(options)
}

fn pdf() -> Document {
    Document::from_bytes("a.pdf", b"%PDF-1").unwrap()
}

#[tokio::test]
async fn a_tool_choice_has_its_form_in_each_dialect() {
    let look = || ToolChoice::Named("look".into());
    for (choice, expected) in [
        (ToolChoice::Auto, json!([null, null, null])),
        (ToolChoice::None, json!(["none", "none", {"type": "none"}])),
        (ToolChoice::Any, json!(["required", "required", {"type": "any"}])),
        (
            look(),
            json!([
                {"type": "function", "function": {"name": "look"}},
                {"type": "function", "name": "look"},
                {"type": "tool", "name": "look"},
            ]),
        ),
    ] {
        for (at, pair) in capable().await.iter().enumerate() {
            assert_eq!(pair.body(asking(choice.clone(), false)).await["tool_choice"], expected[at]);
        }
    }
    let [chat, responses, anthropic] = capable().await;
    let one = || asking(ToolChoice::Auto, true);
    assert_eq!(chat.body(one()).await["parallel_tool_calls"], false);
    assert_eq!(responses.body(one()).await["parallel_tool_calls"], false);
    let expected = json!({"type": "auto", "disable_parallel_tool_use": true});
    assert_eq!(anthropic.body(one()).await["tool_choice"], expected);
}

#[tokio::test]
async fn a_choice_for_one_round_changes_nothing_else_and_does_not_stay() {
    for pair in capable().await {
        let history = history(json!({}));
        let forced =
            history.request().with_options(asking(ToolChoice::Any, false).options().clone());
        let mut first = pair.body(forced).await;
        first.as_object_mut().unwrap().remove("tool_choice").unwrap();
        assert_eq!(pair.body(history.request()).await, first);
    }
}

#[tokio::test]
async fn what_a_model_cannot_do_is_an_error_before_any_request() {
    let any = || asking(ToolChoice::Any, false);
    let with_pdf = Message::user(Input::from("see").with_document(pdf()));
    let then_a_notice = vec![with_pdf.clone(), Message::notice("job", "It ended.")];
    for (preset, model, request, words) in [
        ("anthropic", "claude-opus-5-5", any(), "cannot be made to call a tool."),
        ("anthropic", "claude-haiku-4-5", any(), "while it thinks"),
        ("deepseek", "deepseek-v4-pro", any(), "Turn thinking off"),
        ("ollama", "m", asking(ToolChoice::None, false), "takes no tool choice"),
        ("gemini", "m", asking(ToolChoice::Auto, true), "one call at a time"),
        ("openai", "m", asking(ToolChoice::Named("peek".into()), false), "`peek`"),
        ("deepseek", "m", Request::new("", Vec::new(), vec![with_pdf]), "takes no PDFs"),
        ("deepseek", "m", Request::new("", Vec::new(), then_a_notice), "takes no PDFs"),
    ] {
        let pair = Pair::new(preset, "", |it| it.model(model).thinking(Thinking::High)).await;
        let error = hear(&pair.provider, request).await.end.unwrap_err();
        assert!(
            error.kind == ErrorKind::InvalidRequest && error.message.contains(words),
            "{error}"
        );
        assert!(pair.server.received_requests().await.unwrap().is_empty());
    }
    let not_thinking = Pair::new("deepseek", "", |it| it.thinking(Thinking::Off)).await;
    assert_eq!(not_thinking.body(any()).await["tool_choice"], "required");
}

#[tokio::test]
async fn a_schema_is_enforced_in_the_subset_that_vendors_take() {
    let schema = json!({"type": "object", "required": ["n"], "properties": {
        "n": {"type": "integer", "minimum": 0},
        "note": {"type": ["string", "null"]},
    }});
    let strict = |required: Value| {
        let properties = json!({"n": {"type": "integer"}, "note": {"type": ["string", "null"]}});
        json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
    };
    let (all, as_given) = (strict(json!(["n", "note"])), strict(json!(["n"])));
    let mut tool = ToolSpec::new("look", "", schema.clone());
    tool.strict = true;
    let request = answering(schema, Request::new("", vec![tool], vec![Message::user("go")]));
    let places = [
        ("/response_format/json_schema/schema", "/tools/0/function", "parameters", &all),
        ("/text/format/schema", "/tools/0", "parameters", &all),
        ("/output_config/format/schema", "/tools/0", "input_schema", &as_given),
    ];
    for (pair, (answer, tool, field, expected)) in capable().await.iter().zip(places) {
        let body = pair.body(request.clone()).await;
        let tool = body.pointer(tool).unwrap();
        assert_eq!(
            (body.pointer(answer), &tool[field], &tool["strict"]),
            (Some(expected), expected, &json!(true))
        );
    }
    let unknown = Pair::new("openai", "", |it| it.api(Api::Responses)).await.body(request).await;
    assert_eq!((unknown.get("text"), &unknown["tools"][0]["strict"]), (None, &json!(false)));
}

#[tokio::test]
async fn a_schema_that_the_subset_cannot_express_is_left_to_the_prompt() {
    let holding = |it: Value| json!({"type": "object", "required": ["a"], "properties": {"a": it}});
    let mut circle = holding(json!({"$ref": "#/$defs/Node"}));
    circle["$defs"] = json!({"Node": circle.clone()});
    let [_, responses, _] = capable().await;
    for schema in [
        json!({"type": "array", "items": {"type": "string"}}),
        json!({"type": "object", "properties": {"optional": {"type": "string"}}}),
        holding(json!({"type": "object"})),
        holding(json!({"oneOf": [{"type": "string"}]})),
        holding(json!({"$ref": "#"})),
        holding(json!(true)),
        circle,
    ] {
        let body = responses.body(answering(schema.clone(), history(json!({})).request())).await;
        assert_eq!(body.get("text"), None, "{schema}");
    }
}

#[tokio::test]
async fn a_pdf_goes_out_from_the_user_and_from_a_tool_or_becomes_a_note() {
    let url = "data:application/pdf;base64,JVBERi0x";
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": "JVBERi0x"});
    let forms = [
        json!({"type": "file", "file": {"filename": "a.pdf", "file_data": url}}).to_string(),
        json!({"type": "input_file", "filename": "a.pdf", "file_data": url}).to_string(),
        json!({"type": "document", "source": source, "title": "a.pdf"}).to_string(),
        "A PDF was left out".into(),
    ];
    let pairs = capable().await.into_iter().chain([Pair::plain("deepseek", "").await]);
    for (pair, form) in pairs.zip(forms) {
        let mut history = history(json!({}));
        history.apply(&Entry::from(Message::user(Input::from("see").with_document(pdf()))));
        say(&mut history, &pair.provider, vec![call("a", "look", json!({}))]);
        answer(&mut history, "a", ResultStatus::Ok, vec![Content::Document(pdf())]);
        let saved: agent_protocol::History = serde_json::from_value(json!(history)).unwrap();
        assert_eq!(saved, history);
        assert_eq!(
            pair.body(saved.request()).await.to_string().matches(&form).count(),
            2,
            "{form}"
        );
    }
}
