use agent_protocol::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

fn assistant(blocks: Vec<Block>) -> Message {
    Message::assistant(ModelId::new("test", "test"), blocks, Usage::default())
}

fn call(id: &str) -> ToolCall {
    ToolCall::new(id, "tool", json!({}))
}

fn calling(ids: &[&str]) -> Entry {
    assistant(ids.iter().map(|id| Block::ToolCall(call(id))).collect()).into()
}

fn finished(id: &str, text: &str) -> Entry {
    Entry::CallFinished(ToolResult::from_text(id.into(), ResultStatus::Ok, text))
}

fn edit(edit: Edit) -> Entry {
    let mut rebase = Rebase::new("test");
    rebase.edits.push(edit);
    rebase.into()
}

fn image() -> Image {
    Image::from_bytes(b"GIF89a").unwrap()
}

fn statuses(history: &History) -> Vec<ResultStatus> {
    history.messages().iter().flat_map(Message::results).map(|result| result.status).collect()
}

#[test]
fn a_log_that_ends_mid_batch_tells_the_truth_about_each_call() {
    let mut history = History::from_iter([
        Message::user("go").into(),
        calling(&["done", "running", "waiting", "queued"]),
        Entry::CallDeferred(PendingCall::new(call("waiting"), "why")),
        Entry::call_started("running".into()),
        Entry::call_started("done".into()),
        finished("done", "42"),
    ]);
    use ResultStatus::*;
    assert_eq!(statuses(&history), [Ok, Unknown, Denied, NotStarted]);
    assert_eq!(history.pending().len(), 1);

    history.apply(&Message::user("never mind").into());
    assert_eq!(history.pending(), []);
    history.apply(&finished("running", "too late"));
    assert_eq!(statuses(&history), [Ok, Unknown, Denied, NotStarted]);
}

#[test]
fn a_damaged_call_is_left_out_and_its_neighbour_kept() {
    for (field, damage) in [("id", json!("")), ("name", json!("")), ("arguments", json!("text"))] {
        let mut saved = serde_json::to_value(calling(&["damaged", "whole"])).unwrap();
        saved["data"]["blocks"][0][field] = damage;
        let history = History::from_iter([
            Message::user("go").into(),
            serde_json::from_value(saved).unwrap(),
            finished("whole", "42"),
        ]);
        assert_eq!(history.request().validate(), Ok(()));
        assert_eq!(statuses(&history), [ResultStatus::Ok]);
    }
}

#[test]
fn a_message_keeps_only_the_blocks_that_its_role_can_have() {
    let blocks = vec![
        Block::text("words"),
        Block::Image(image()),
        Block::Reasoning(Reasoning::new("hmm")),
        Block::ToolCall(call("a")),
        Block::ToolResult(ToolResult::not_started("b".into())),
    ];
    for (message, kept) in [(Message::user(""), &[0, 1][..]), (assistant(vec![]), &[0, 2, 3])] {
        let history = History::from_iter([Entry::from(message.with_blocks(blocks.clone()))]);
        let kept: Vec<_> = kept.iter().map(|&at| blocks[at].clone()).collect();
        assert_eq!(history.messages()[0].blocks(), kept);
    }
}

#[test]
fn a_rebase_drops_reasoning_and_vendor_data() {
    let (mut signed_call, mut signed_text) = (call("a"), Text::new("words"));
    signed_call.vendor_data = Some(Box::new(json!("signature")));
    signed_text.vendor_data = Some(Box::new(json!("signature")));
    let search = |data| Block::Vendor(VendorBlock::new("search", Box::new(data)));
    for (before, after) in [
        (vec![Block::Reasoning(Reasoning::new("hmm")), Block::text("a")], Block::text("a")),
        (vec![Block::ToolCall(signed_call)], Block::ToolCall(call("a"))),
        (vec![Block::Text(signed_text)], Block::text("words")),
        (vec![search(json!({"encrypted": "x"}))], search(json!({}))),
    ] {
        let history = History::from_iter::<[Entry; 3]>([
            Message::user("go").into(),
            assistant(before).into(),
            Rebase::new("test").into(),
        ]);
        assert_eq!(history.request().messages()[1].blocks(), [after]);
    }
}

#[test]
fn a_rebase_starts_an_epoch_and_keeps_what_it_does_not_set() {
    let (model, tools) = (ModelId::new("a", "b"), [ToolSpec::new("tool", "", json!({}))]);
    let mut setup = Rebase::new("test");
    setup.model = Some(model.clone());
    setup.system = Some("be brief".into());
    setup.tools = Some(tools.clone().into());
    let history = History::from_iter([
        setup.into(),
        calling(&["a"]),
        Rebase::new("test").into(),
        Message::user("go").into(),
    ]);
    assert_eq!(
        (history.model(), history.system(), history.tools(), history.epoch_start()),
        (Some(&model), "be brief", &tools[..], 2)
    );
    assert_ne!(history, History::new());
}

#[test]
fn a_position_between_calls_and_their_results_counts_as_the_one_after() {
    use Role::*;
    for (change, roles) in [
        (Edit::remove(0..1), &[User][..]),
        (Edit::remove(1..3), &[Assistant, Tool]),
        (Edit::insert(1, Message::user("new")), &[Assistant, Tool, User, User]),
    ] {
        let history =
            History::from_iter([calling(&["a"]), Message::user("go").into(), edit(change)]);
        assert_eq!(history.messages().iter().map(Message::role).collect::<Vec<_>>(), roles);
    }
}

#[test]
fn clearing_results_spares_those_no_longer_than_the_placeholder() {
    let picture = ToolResult::new("d".into(), ResultStatus::Ok, vec![Content::Image(image())]);
    let history = History::from_iter([
        calling(&["a", "b", "c", "d"]),
        finished("a", "a long, long output"),
        finished("b", "ok"),
        finished("c", "123456"),
        Entry::CallFinished(picture),
        edit(Edit::clear_results(0..2, "[gone]")),
    ]);
    let texts: Vec<String> = history.messages()[1].results().map(ToolResult::text).collect();
    assert_eq!(texts, ["[gone]", "ok", "123456", "[gone]"]);
}

#[test]
fn validation_rejects_what_providers_reject() {
    let Entry::Message(unanswered) = calling(&["a"]) else { unreachable!() };
    let user = || Message::user("go");
    for messages in [
        vec![],
        vec![Message::user(" ")],
        vec![user(), unanswered, user()],
        vec![user(), assistant(vec![Block::text("prefill")])],
    ] {
        assert!(Request::new("", vec![], messages.clone()).validate().is_err(), "{messages:?}");
    }
}

fn any_entry() -> impl Strategy<Value = Entry> {
    let id = || prop::sample::select(vec!["a", "b", "c", ""]);
    let message = prop_oneof![
        "[ a]{0,2}".prop_map(Message::user),
        ("[xy]", "[ a-z]{0,2}").prop_map(|(topic, text)| Message::notice(topic, text)),
        ("[ a]{0,2}", prop::collection::vec(id(), 0..4)).prop_map(|(text, ids)| {
            let calls = ids.into_iter().map(|id| Block::ToolCall(call(id)));
            assistant(
                [Block::Reasoning(Reasoning::new("hmm")), Block::text(text)]
                    .into_iter()
                    .chain(calls)
                    .collect(),
            )
        }),
    ];
    let range = || (0..9usize, 0..9usize).prop_map(|(start, end)| start..end);
    prop_oneof![
        4 => message.clone().prop_map(Entry::from),
        1 => id().prop_map(|id| Entry::call_started(id.into())),
        2 => id().prop_map(|id| finished(id, "some output")),
        1 => id().prop_map(|id| Entry::CallDeferred(PendingCall::new(call(id), "why"))),
        1 => range().prop_map(|range| edit(Edit::remove(range))),
        1 => range().prop_map(|range| edit(Edit::clear_results(range, "-"))),
        1 => (0..9usize, message).prop_map(|(at, message)| edit(Edit::insert(at, message))),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_entries_fold_to_a_valid_history_that_survives_serialising(entries in prop::collection::vec(any_entry(), 0..24)) {
        let mut history = History::from_iter(&entries);
        let reloaded: History = serde_json::from_str(&serde_json::to_string(&history).unwrap()).unwrap();
        prop_assert_eq!(reloaded.messages(), history.messages());
        prop_assert_eq!(reloaded.pending(), history.pending());
        prop_assert_eq!(&reloaded, &history);
        let refolded = History::from_iter(&entries);
        prop_assert_eq!(refolded.messages(), history.messages());

        history.apply(&Message::user("next").into());
        prop_assert_eq!(history.request().validate(), Ok(()));
    }

    #[test]
    fn the_last_notice_is_the_one_that_a_search_of_the_messages_finds(entries in prop::collection::vec(any_entry(), 0..24)) {
        let history = History::from_iter(&entries);
        let reloaded: History = serde_json::from_str(&serde_json::to_string(&history).unwrap()).unwrap();
        let is_on_x = |it: &&Message| matches!(it.source(), Source::Notice { topic, .. } if topic == "x");
        let found = history.messages().iter().rfind(is_on_x);
        prop_assert_eq!(history.last_notice("x"), found);
        prop_assert_eq!(reloaded.last_notice("x"), found);
    }
}
