//! Random histories, written by one provider and sent to another, against the rules of each.

use std::collections::HashSet;

use agent_protocol::{Block, Content, History, Input, Message, ResultStatus};
use agent_providers::Api;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::server::{Pair, answer, full_reply, history, image, runtime, say, seeded};
use crate::support::{call, hear, prompt};

/// Two of these differ only in their dialect.
const HOSTS: [(&str, Api); 6] = [
    ("openai", Api::Chat),
    ("openai", Api::Responses),
    ("anthropic", Api::Anthropic),
    ("deepseek", Api::Chat),
    ("mistral", Api::Chat),
    ("gemini", Api::Chat),
];

#[derive(Clone, Debug)]
enum Move {
    User {
        text: String,
        image: bool,
    },
    /// The server's full reply: so many of its blocks, then these calls, by id and name.
    Reply {
        blocks: usize,
        text: String,
        calls: Vec<(String, String)>,
        result: (String, bool),
    },
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let text = "| |\n|word|\"é\"";
    let id = "|a|call_0|functions\\.look:0|[a-z0-9]{9}|[a-z_|é]{38,70}";
    let calls = prop::collection::vec((id, "|look|a\\.b c|é|[a-z]{70}"), 0..3);
    let user = (text, any::<bool>()).prop_map(|(text, image)| Move::User { text, image });
    let reply = (0_usize..5, text, calls, (text, any::<bool>()))
        .prop_map(|(blocks, text, calls, result)| Move::Reply { blocks, text, calls, result });
    prop::collection::vec(prop_oneof![user, reply], 1..7)
}

fn play(history: &mut History, writer: &Pair, reply: &[Block], moves: &[Move]) {
    for step in moves.iter().cloned() {
        match step {
            Move::User { text, image: true } => {
                history.apply(&Message::user(Input::from(text).with_image(image())).into());
            }
            Move::User { text, .. } => history.apply(&Message::notice("test", text).into()),
            Move::Reply { blocks, text, calls, result: (output, fails) } => {
                let mut blocks = reply[..blocks].to_vec();
                blocks.push(Block::text(text));
                blocks.extend(calls.iter().map(|(id, name)| call(id, name, json!({}))));
                // Reasoning that leads to nothing, as when a call after it was cut.
                blocks.extend(reply.first().filter(|_| fails).cloned());
                say(history, &writer.provider, blocks);
                let Some((id, _)) = calls.first() else { continue };
                let mut parts = vec![Content::text(output)];
                parts.extend(fails.then(|| Content::Image(image())));
                answer(
                    history,
                    id,
                    if fails { ResultStatus::Error } else { ResultStatus::Ok },
                    parts,
                );
            }
        }
    }
    history.apply(&Message::user("Go on").into());
}

/// What a strict host checks in every dialect.
#[derive(Default)]
struct Ledger {
    open: Vec<String>,
    seen: HashSet<String>,
}

impl Ledger {
    fn call(&mut self, id: &Value, name: &Value, id_is_valid: impl Fn(&str) -> bool) {
        let id = id.as_str().unwrap();
        assert!(id_is_valid(id) && self.seen.insert(id.into()), "bad or repeated id {id}");
        assert!(is_plain(name.as_str().unwrap(), 64), "bad name {name}");
        self.open.push(id.into());
    }

    fn result(&mut self, id: &Value, content: &Value) {
        assert_eq!(*id, self.open.remove(0));
        assert!(content.is_array() || has_words(content), "an empty result");
    }

    fn other(&self) {
        assert!(self.open.is_empty(), "a call without its result");
    }
}

fn is_plain(text: &str, max: usize) -> bool {
    (1..=max).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn has_words(text: &Value) -> bool {
    text.as_str().is_some_and(|text| !text.trim().is_empty())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn check_chat(messages: &[Value], ledger: &mut Ledger, host: &str, has_own_ids: bool) {
    for (at, message) in messages.iter().enumerate() {
        if message["role"] == "tool" {
            assert!(message["content"].is_string());
            ledger.result(&message["tool_call_id"], &message["content"]);
            continue;
        }
        ledger.other();
        let (content, calls) = (&message["content"], list(&message["tool_calls"]));
        assert!(
            has_words(content) || content.is_array() || (content.is_null() && !calls.is_empty())
        );
        for call in calls {
            ledger.call(&call["id"], &call["function"]["name"], |id| match host {
                "mistral" => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
                _ => has_own_ids || is_plain(id, 40),
            });
        }
        let is_assistant = message["role"] == "assistant";
        match host {
            "deepseek" => {
                assert!(!content.is_array(), "an image for a text-only model");
                assert_eq!(message["reasoning_content"].is_string(), is_assistant);
            }
            "mistral" if at > 0 => assert!(is_assistant || messages[at - 1]["role"] != "tool"),
            "gemini" => assert!(calls.iter().take(1).all(|call| call["extra_content"].is_object())),
            _ => {}
        }
    }
}

fn check_anthropic(messages: &[Value], ledger: &mut Ledger) {
    for message in messages {
        let blocks = list(&message["content"]);
        assert_ne!(blocks.last().unwrap()["type"], "thinking");
        if message["role"] == "assistant" {
            ledger.other();
        }
        for block in blocks {
            match block["type"].as_str().unwrap() {
                "tool_use" => ledger.call(&block["id"], &block["name"], |id| is_plain(id, 64)),
                "tool_result" => {
                    ledger.result(&block["tool_use_id"], &block["content"]);
                    let has_image = list(&block["content"]).iter().any(|b| b["type"] == "image");
                    assert!(!(has_image && block["is_error"] == true));
                }
                "thinking" => assert!(has_words(&block["signature"])),
                "text" => assert!(has_words(&block["text"])),
                _ => ledger.other(),
            }
        }
    }
}

fn check_responses(items: &[Value], ledger: &mut Ledger) {
    for (at, item) in items.iter().enumerate() {
        match item["type"].as_str().unwrap() {
            "function_call" => ledger.call(&item["call_id"], &item["name"], |id| is_plain(id, 64)),
            "function_call_output" => ledger.result(&item["call_id"], &item["output"]),
            "reasoning" => {
                let next = &items[at + 1];
                assert!(next["type"] == "function_call" || next["role"] == "assistant");
            }
            _ => {
                ledger.other();
                assert!(!list(&item["content"]).is_empty());
            }
        }
    }
}

async fn check_every_pair(pairs: &[(Pair, Vec<Block>)], before: &[Move], after: &[Move]) {
    for (from, (writer, reply)) in pairs.iter().enumerate() {
        let mut start = history(json!({}));
        play(&mut start, writer, reply, before);
        for (to, (reader, own_reply)) in pairs.iter().enumerate() {
            let (host, api) = HOSTS[to];
            let field = if api == Api::Responses { "input" } else { "messages" };
            let mut history = start.clone();
            let first = reader.body(history.request()).await[field].take();
            let text = first.to_string();
            assert!(from == to || !(text.contains("SEAL") || text.contains("Hm…")), "{text}");

            play(&mut history, reader, own_reply, after);
            let second = reader.body(history.request()).await[field].take();
            assert!(list(&second).starts_with(list(&first)), "the request did not only grow");
            let mut ledger = Ledger::default();
            match api {
                Api::Anthropic => check_anthropic(list(&second), &mut ledger),
                Api::Responses => check_responses(list(&second), &mut ledger),
                _ => {
                    check_chat(list(&first), &mut Ledger::default(), host, HOSTS[from].0 == host);
                    check_chat(list(&second), &mut ledger, host, true);
                }
            }
            ledger.other();
            let calls = history.messages().iter().flat_map(Message::calls).count();
            assert_eq!(ledger.seen.len(), calls);
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_history_moves_between_any_two_providers(before in moves(), after in moves()) {
        runtime().block_on(async {
            let mut pairs = Vec::new();
            for (host, api) in HOSTS {
                let pair = Pair::new(host, &full_reply(api), |builder| builder.api(api)).await;
                let reply = hear(&pair.provider, prompt("go")).await.end.unwrap();
                pairs.push((pair, reply.blocks));
            }
            check_every_pair(&pairs, &before, &after).await;
        });
    }
}
