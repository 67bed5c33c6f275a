//! Streams in, replies out: by the book, in arbitrary pieces, and with the oddities of real hosts.

use agent_protocol::{Block, ErrorKind, Finish, Reply, Usage};
use agent_providers::Api;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::server::{Bare, Then, delta, full_reply, runtime, seeded, sse, stop};
use crate::support::Heard;

async fn hear(api: Api, events: &[Value]) -> Heard {
    Bare::new([sse(events)], Then::End).await.hear(api).await
}

/// Each call as `id name arguments`.
fn calls(reply: &Reply) -> Vec<String> {
    let calls = reply.blocks.iter().filter_map(|block| match block {
        Block::ToolCall(call) if call.malformed.is_some() => Some(format!("{} malformed", call.id)),
        Block::ToolCall(call) => Some(format!("{} {} {}", call.id, call.name, call.arguments)),
        _ => None,
    });
    calls.collect()
}

fn hear_pieces<'a>(api: Api, pieces: impl IntoIterator<Item = &'a [u8]>, then: Then) -> Heard {
    runtime().block_on(async { Bare::new(pieces, then).await.hear(api).await })
}

fn any_api() -> impl Strategy<Value = Api> {
    prop::sample::select(Api::ALL)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn a_reply_reads_the_same_however_it_is_split(
        api in any_api(),
        line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        sizes in prop::collection::vec(1_usize..90, 1..20),
    ) {
        let stream = format!("\u{feff}: hello\n\n{}", full_reply(api)).replace('\n', line_end);
        let mut rest = stream.as_bytes();
        let pieces = sizes.iter().cycle().map_while(|&size| {
            rest.split_off(..size.min(rest.len())).filter(|piece| !piece.is_empty())
        });
        let heard = hear_pieces(api, pieces, Then::End);

        let mut usage = Usage::new(10, 5);
        usage.cache_read = 4;
        prop_assert_eq!((&*heard.text, &*heard.reasoning), ("你好, \"you\"\n", "Hm…"));
        prop_assert_eq!(heard.usage, Some(usage));
        let reply = heard.end.unwrap();
        prop_assert_eq!(calls(&reply), [r#"a look {"at":"é"}"#, "b look {}"]);
        prop_assert_eq!((reply.blocks.len(), reply.finish), (4, Finish::Complete));
    }

    #[test]
    fn a_stream_cut_anywhere_is_whole_or_worth_a_retry(
        api in any_api(),
        cut in any::<prop::sample::Index>(),
        hangs_up in any::<bool>(),
    ) {
        let stream = full_reply(api).into_bytes();
        let start = &stream[..cut.index(stream.len())];
        let then = if hangs_up { Then::HangUp } else { Then::End };
        match hear_pieces(api, [start], then).end {
            Ok(reply) => prop_assert_eq!(calls(&reply), [r#"a look {"at":"é"}"#, "b look {}"]),
            Err(error) => prop_assert!(error.kind == ErrorKind::Network && error.transient),
        }
    }

    #[test]
    fn a_damaged_stream_still_ends_in_a_reply_or_a_named_error(
        api in any_api(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let mut stream = full_reply(api).into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut stream) = byte;
        }
        let heard = hear_pieces(api, [&stream[..]], Then::End);
        prop_assert!(heard.end.is_ok() || heard.end.unwrap_err().message.starts_with("127.0.0.1"));
    }
}

#[tokio::test]
async fn fragments_of_calls_are_joined_whatever_the_host_does() {
    type Fragment = (Option<u8>, &'static str, &'static str, &'static str);
    let (first, second) = (Some(0), Some(1));
    let two = [r#"a f {"x":1}"#, r#"b g {"y":2}"#];
    let cases: [(&str, &[Fragment], &[&str]); 10] = [
        (
            "no index",
            &[(None, "a", "f", r#"{"x""#), (None, "", "", ":1}"), (None, "b", "g", r#"{"y":2}"#)],
            &two,
        ),
        ("one index", &[(first, "a", "f", r#"{"x":1}"#), (first, "b", "g", r#"{"y":2}"#)], &two),
        (
            "interleaved from 1",
            &[
                (second, "a", "f", r#"{"x""#),
                (Some(2), "b", "g", r#"{"y""#),
                (second, "", "", ":1}"),
                (Some(2), "", "", ":2}"),
            ],
            &two,
        ),
        (
            "id and name repeated",
            &[
                (first, "a", "f", r#"{"x":"#),
                (first, "a", "f", r#"{"s":"}\""}"#),
                (first, "a", "f", "}"),
                (first, "a", "f", ""),
            ],
            &[r#"a f {"x":{"s":"}\""}}"#],
        ),
        (
            "a shared id",
            &[(None, "a", "f", "{}"), (None, "a", "f", r#"{"x":1}"#)],
            &["a f {}", r#"a f {"x":1}"#],
        ),
        (
            "no ids, and the name before the arguments",
            &[(first, "", "f", "{}"), (first, "", "f", ""), (first, "", "", r#"{"x":1}"#)],
            &[" f {}", r#" f {"x":1}"#],
        ),
        ("a new id in each", &[(first, "a", "f", r#"{"x""#), (first, "b", "", ":1}")], &two[..1]),
        ("an empty last one", &[(first, "a", "f", r#"{"x":1}"#), (second, "", "", "")], &two[..1]),
        ("no name", &[(first, "a", "", "{}")], &["a  {}"]),
        ("invalid JSON", &[(first, "a", "f", r#"{"x":"#)], &["a malformed"]),
    ];
    for (what, fragments, expected) in cases {
        let events = fragments.iter().map(|(index, id, name, arguments)| {
            let function = json!({"name": name, "arguments": arguments});
            delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
        });
        let events: Vec<_> = events.chain([stop("stop"), stop("stop")]).collect();
        assert_eq!(calls(&hear(Api::Chat, &events).await.end.unwrap()), expected, "{what}");
    }
}

#[tokio::test]
async fn arguments_may_come_as_an_object() {
    let call = json!({"id": "a", "function": {"name": "f", "arguments": {"x": 1}}});
    let heard = hear(Api::Chat, &[delta(json!({"tool_calls": [call]})), stop("tool_calls")]).await;
    assert_eq!(calls(&heard.end.unwrap()), [r#"a f {"x":1}"#]);
}

#[tokio::test]
async fn each_way_of_stopping_is_told_apart() {
    use {Api::*, Finish::*};
    let stopped = |reason: &str| json!({"type": "message_delta", "delta": {"stop_reason": reason}});
    let incomplete = |reason: &str| {
        json!({
            "type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}},
        })
    };
    let hidden_cut =
        json!({"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "length"}]});
    let refusing = json!({"type": "response.refusal.delta", "delta": "No."});
    let window = "model_context_window_exceeded";
    let cases = [
        (Chat, vec![stop("length"), stop("stop")], Ok(MaxTokens)),
        (Chat, vec![hidden_cut], Ok(MaxTokens)),
        (Chat, vec![stop("sensitive")], Ok(Refusal)),
        (Chat, vec![delta(json!({"refusal": "No."})), stop("stop")], Ok(Refusal)),
        (Chat, vec![delta(json!({"content": "a"})), stop(window)], Ok(MaxTokens)),
        (Chat, vec![stop(window)], Err(ErrorKind::ContextOverflow)),
        (Chat, vec![stop("network_error")], Err(ErrorKind::Server)),
        (Chat, vec![stop("")], Err(ErrorKind::Network)),
        (Anthropic, vec![stopped("stop_sequence")], Ok(Complete)),
        (Anthropic, vec![stopped("max_tokens")], Ok(MaxTokens)),
        (Anthropic, vec![stopped("refusal")], Ok(Refusal)),
        (Anthropic, vec![stopped("pause_turn")], Ok(Paused)),
        (Anthropic, vec![stopped("schema_enforcement_failed")], Err(ErrorKind::Server)),
        (Responses, vec![incomplete("max_output_tokens")], Ok(MaxTokens)),
        (Responses, vec![incomplete("content_filter")], Ok(Refusal)),
        (Responses, vec![refusing, json!({"type": "response.completed"})], Ok(Refusal)),
    ];
    for (api, events, expected) in cases {
        let end = hear(api, &events).await.end;
        assert_eq!(end.map(|r| r.finish).map_err(|e| e.kind), expected, "{events:?}");
    }
}

#[tokio::test]
async fn done_alone_ends_only_a_chat_stream() {
    let server = Bare::new(["data: [DONE]"], Then::End).await;
    for &api in Api::ALL {
        assert_eq!(server.hear(api).await.end.is_ok(), api == Api::Chat, "{api}");
    }
}

#[tokio::test]
async fn usage_is_found_wherever_it_is_put() {
    let counts = json!({"prompt_tokens": 9, "completion_tokens": 2, "cached_tokens": 3});
    let in_total = json!({"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 11,
        "prompt_cache_hit_tokens": 3, "cost": 0.5});
    let cases = [
        (json!({"choices": [{"usage": counts}]}), None),
        (json!({"x_groq": {"usage": counts}}), None),
        (json!({"usage": in_total}), Some(0.5)),
    ];
    for (event, cost) in cases {
        let mut expected = Usage::new(9, 2);
        (expected.cache_read, expected.cost) = (3, cost);
        let heard = hear(Api::Chat, &[event.clone(), event, json!({"error": "boom"})]).await;
        assert_eq!((heard.usage, heard.end.is_err()), (Some(expected), true));
    }
}

#[tokio::test]
async fn odd_text_costs_no_more_than_itself() {
    let stream = [
        "data: keep-alive\n\n",
        "data: {\"choices\":null,\"novel\":1}\n\n",
        "data: {\"choices\":[{\"delta\":{\"content\":\"a\\ud83d\",\"reasoning\":7}}]}\n\n",
        "data: {\"choices\":[{\"delta\":{\"reasoning\":\"hm\",\"reasoning_content\":\"hm\"}}]}\n\n",
        r#"data: {"choices":[{"delta":{"content":"\ud83d\ude00"},"finish_reason":"stop"}]}"#,
    ];
    let heard = Bare::new(stream, Then::End).await.hear(Api::Chat).await;
    assert_eq!((&*heard.text.replace('\u{fffd}', ""), &*heard.reasoning), ("a😀", "hm"));
    assert!(heard.end.is_ok());
}

#[tokio::test]
async fn responses_items_are_found_in_deltas_or_in_the_last_event() {
    let item = json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"});
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "hi"}]});
    let completed =
        |output: Value| json!({"type": "response.completed", "response": {"output": output}});
    let one_index = vec![
        json!({"type": "response.output_text.delta", "output_index": 0, "delta": "hi"}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
        json!({"type": "response.function_call_arguments.delta", "output_index": 0, "delta": "{}"}),
        completed(json!([])),
    ];
    for events in [one_index, vec![completed(json!([message, item]))]] {
        let heard = hear(Api::Responses, &events).await;
        assert_eq!(heard.text, "hi");
        assert_eq!(calls(&heard.end.unwrap()), ["a f {}"]);
    }
}

#[tokio::test]
async fn unknown_events_and_items_may_have_any_shape() {
    let anthropic = [
        json!({"type": "novel", "delta": "x", "content_block": 1}),
        json!({"type": "content_block_start", "content_block": {"type": "text", "text": "hi"}}),
        json!({"type": "message_stop"}),
    ];
    let novel = json!({"type": "novel", "content": "x", "summary": {"a": 1}});
    let responses = [
        json!({"type": "response.output_item.done", "item": novel}),
        json!({"type": "response.output_text.delta", "output_index": 1, "delta": "hi"}),
        json!({"type": "response.completed"}),
    ];
    for (api, events, blocks) in [(Api::Anthropic, anthropic, 1), (Api::Responses, responses, 2)] {
        let heard = hear(api, &events).await;
        assert_eq!((&*heard.text, heard.end.unwrap().blocks.len()), ("hi", blocks));
    }
}

#[tokio::test]
async fn a_responses_delta_under_a_stray_index_is_not_a_second_item() {
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "hi"}]});
    let events = [
        json!({"type": "response.output_item.added", "output_index": 1, "item": message}),
        json!({"type": "response.output_text.delta", "delta": "hi"}),
        json!({"type": "response.output_item.done", "output_index": 1, "item": message}),
        json!({"type": "response.completed"}),
    ];
    let heard = hear(Api::Responses, &events).await;
    assert_eq!((&*heard.text, heard.end.unwrap().blocks.len()), ("hi", 1));
}

#[tokio::test]
async fn placeholder_arguments_give_way_to_the_real_ones() {
    let fragment = |function| delta(json!({"tool_calls": [{"id": "a", "function": function}]}));
    let events = [
        fragment(json!({"name": "f", "arguments": "{}"})),
        fragment(json!({"arguments": "{\"x\":"})),
        fragment(json!({"arguments": "{}}"})),
        stop("tool_calls"),
    ];
    assert_eq!(calls(&hear(Api::Chat, &events).await.end.unwrap()), [r#"a f {"x":{}}"#]);
}

#[tokio::test]
async fn chunks_that_nearly_repeat_the_one_before_are_still_read_whole() {
    let fragment = |index: u64, text: &str| {
        delta(json!({"tool_calls": [{"index": index, "function": {"arguments": text}}]}))
    };
    let open = |index: u64, id: &str| {
        delta(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": "f"}}]}))
    };
    let events = [
        delta(json!({"content": "a"})),
        delta(json!({"content": "\"é\n"})),
        // It starts and ends as the last did, with more than one string in between.
        delta(json!({"content": "b", "reasoning_content": "hidden"})),
        delta(json!({"content": "c", "reasoning_content": "hidden"})),
        delta(json!({"content": "d"})),
        delta(json!({"content": [{"type": "text", "text": "e"}]})),
        open(0, "x"),
        open(1, "y"),
        fragment(0, "{\"n\""),
        fragment(0, ":"),
        fragment(1, "{}"),
        fragment(0, "1}"),
        stop("tool_calls"),
    ];
    let reply = hear(Api::Chat, &events).await.end.unwrap();
    assert!(matches!(&reply.blocks[0], Block::Reasoning(it) if it.text == "hiddenhidden"));
    assert_eq!(reply.blocks[1], Block::text("a\"é\nbcde"));
    assert_eq!(calls(&reply), ["x f {\"n\":1}", "y f {}"]);
}
