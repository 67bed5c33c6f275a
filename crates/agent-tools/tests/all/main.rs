//! Tests of how one call is carried out, through the public API.
#![allow(clippy::unwrap_used)]

mod facts;
mod repair;

use std::future::pending;
use std::time::Duration;

use agent_protocol::{ResultStatus, ToolCall, ToolResult};
use agent_tools::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// What to do.
    action: String,
}

fn obedient() -> impl Tool {
    let obey = |order: Order, cx: ToolContext| async move {
        cx.progress("so far").await;
        match order.action.as_str() {
            "fail" => Err(std::io::Error::other("it broke").into()),
            "panic" => panic!("boom"),
            "hang" => pending().await,
            "tidy" => {
                cx.cancellation().cancelled().await;
                tokio::time::sleep(Duration::from_millis(10)).await;
                Err("tidied up".into())
            }
            "flood" => Ok("字".repeat(MAX_OUTPUT_BYTES)),
            other => Ok(other.to_owned()),
        }
    };
    tool("obey", "Obeys.", obey).with_timing(Timing::default().timeout(Duration::from_secs(1)))
}

async fn result_of(arguments: Value, cancel: CancellationToken) -> ToolResult {
    let mut tools = Toolset::new();
    tools.add(obedient()).unwrap();
    let prepared = match tools.prepare(&ToolCall::new("id", "obey", arguments)) {
        Ok(prepared) => prepared,
        Err(result) => return result,
    };
    match prepared.run(ToolContext::new("id").with_cancellation(cancel)).await {
        CallEnd::Finished(result) => result,
        deferred => panic!("{deferred:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn every_ending_is_a_result() {
    use ResultStatus::*;
    for (arguments, aborted, status, text) in [
        (json!({"action": "hello", "description": "Greet."}), false, Ok, "hello"),
        (json!({"action": "fail"}), false, Error, "it broke"),
        (json!({"action": "panic"}), false, Error, "boom"),
        (json!({"action": "hang"}), false, Error, "Timed out after 1s"),
        (json!({"action": 7}), false, Error, "action: invalid type"),
        (json!([]), false, Error, "not a JSON object"),
        (json!({"action": "flood"}), false, Ok, "bytes left out"),
        (json!({"action": "hang"}), true, Interrupted, "Output so far:\nso far"),
        (json!({"action": "tidy"}), true, Interrupted, "tidied up"),
        (json!({"action": "quick"}), true, Ok, "quick"),
    ] {
        let cancel = CancellationToken::new();
        if aborted {
            cancel.cancel();
        }
        let result = result_of(arguments.clone(), cancel).await;
        assert_eq!(result.status, status, "{arguments}");
        assert!(
            result.text().contains(text) && result.text().len() <= MAX_OUTPUT_BYTES,
            "{arguments}"
        );
    }
}

#[test]
fn the_schema_comes_from_the_type() {
    let action = json!({"description": "What to do.", "type": "string"});
    let schema =
        json!({"type": "object", "properties": {"action": action}, "required": ["action"]});
    assert_eq!(obedient().spec().parameters, schema);
}

#[test]
fn tools_that_providers_would_reject_are_refused() {
    let mut tools = Toolset::new();
    tools.add(obedient()).unwrap();
    assert_eq!(tools.add(obedient()), Err(ToolsetError::Duplicate("obey".into())));
    let spaced = tool("a b", "", |_: Order, _| async { Ok("") });
    assert_eq!(tools.add(spaced), Err(ToolsetError::InvalidName("a b".into())));
    let bare = tool("bare", "", |_: String, _| async { Ok("") });
    assert_eq!(tools.add(bare), Err(ToolsetError::NotAnObject("bare".into())));
}

#[test]
fn later_extensions_replace_those_of_the_same_type() {
    let (mut base, mut top) = (Extensions::default(), Extensions::default());
    base.insert(1_u8);
    base.insert("kept");
    top.insert(2_u8);
    base.extend(&top);
    assert_eq!((base.get::<u8>(), base.get::<&str>()), (Some(&2), Some(&"kept")));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_cap_keeps_both_ends_and_counts_the_rest(text in "[a字😀]{0,200}", limit in 64..400usize) {
        let capped = cap_text(&text, limit);
        prop_assert!(capped.len() <= limit);
        if let Some((head, rest)) = capped.split_once("\n[... ") {
            let (missing, tail) = rest.split_once(" bytes left out ...]\n").unwrap();
            prop_assert!(text.starts_with(head) && text.ends_with(tail));
            prop_assert_eq!(head.len() + missing.parse::<usize>().unwrap() + tail.len(), text.len());
        } else {
            prop_assert_eq!(&capped, &text);
        }
    }
}
