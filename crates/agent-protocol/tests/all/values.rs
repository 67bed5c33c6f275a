use agent_protocol::*;
use serde_json::json;

#[test]
fn arguments_are_always_an_object() {
    let too_deep = format!("{}1{}", "{\"a\":".repeat(100), "}".repeat(100));
    for (json, malformed) in
        [("", false), ("null", false), ("{\"a\":", true), ("[1]", true), (&too_deep, true)]
    {
        let call = ToolCall::parse("id", "tool", json);
        assert_eq!((&*call.arguments, call.malformed.is_some()), (&json!({}), malformed), "{json}");
    }
}

#[test]
fn millions_of_values_are_refused_but_not_a_text_with_as_many_commas() {
    let many = "0,".repeat(1_100_000);
    let list = ToolCall::parse("id", "tool", &format!(r#"{{"a": [{many}0]}}"#));
    assert_eq!(list.malformed.as_deref(), Some("more than 1000000 values"));
    let text = ToolCall::parse("id", "tool", &format!(r#"{{"a": "\"{many}"}}"#));
    assert_eq!(text.malformed, None);
}

#[test]
fn calls_get_names_and_ids_of_their_own() {
    let blocks = ["x", "x", ""].map(|id| Block::ToolCall(ToolCall::new(id, "", json!({}))));
    let message = Message::assistant(ModelId::new("a", "b"), blocks.into(), Usage::default());
    let history = History::from_iter([Entry::from(message)]);
    assert_eq!(history.messages()[0].calls().count(), 3);
    assert_eq!(history.request().validate(), Ok(()));
}

#[test]
fn nul_never_enters_a_message() {
    assert_eq!(Message::user("a\0b").text(), "a␀b");
}

#[test]
fn only_supported_pictures_of_a_safe_size_become_images() {
    let mut png = b"\x89PNG\r\n\x1a\n".to_vec();
    assert_eq!(Image::from_bytes(&png).unwrap().media_type, "image/png");
    png.resize(Image::MAX_BYTES + 1, 0);
    assert_eq!(Image::from_bytes(&png), None);
    assert_eq!(Image::from_bytes(b"BM"), None);
}

#[test]
fn cached_tokens_cost_their_own_rates() {
    let mut prices = Prices::new(10.0, 50.0);
    (prices.cache_read, prices.cache_write) = (1.0, 12.5);
    let mut usage = Usage::new(4_000_000, 1_000_000);
    (usage.cache_read, usage.cache_write) = (2_000_000, 1_000_000);
    assert_eq!(prices.cost_of(&usage), 10.0 + 2.0 + 12.5 + 50.0);
}
