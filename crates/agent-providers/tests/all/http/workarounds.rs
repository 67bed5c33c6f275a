//! Conversations that a server refuses as they stand.

use agent_protocol::{Block, Document, History, Image, Input, Message, RequestOptions, ToolChoice};
use agent_providers::Api;
use serde_json::{Value, json};
use wiremock::matchers::{any, body_string_contains};
use wiremock::{Mock, Request, ResponseTemplate};

use super::server::{Pair, full_reply, history, ok, say, sse};
use crate::support::hear;

/// Gets a reply, and returns the request that earned it.
async fn accepted(pair: &Pair, history: &mut History) -> Value {
    hear(&pair.provider, history.request()).await.end.unwrap();
    say(history, &pair.provider, vec![Block::text("ok")]);
    pair.server.received_requests().await.unwrap().pop().unwrap().body_json().unwrap()
}

#[tokio::test]
async fn only_the_refused_image_is_left_out() {
    let images = [b"GIF89a1", b"GIF89a2", b"GIF89a3", b"GIF89a4"];
    let images = images.map(|bytes| Image::from_bytes(bytes).unwrap());
    let report = json!({"error": {"message": "This is not a valid image."}});
    for refusal in [ResponseTemplate::new(400).set_body_json(&report), ok(&sse(&[report]))] {
        let pair = Pair::plain("llamacpp", &full_reply(Api::Chat)).await;
        let bad = Mock::given(body_string_contains(&*images[2].data));
        bad.respond_with(refusal).mount(&pair.server).await;
        let (mut history, mut last) = (history(json!({})), String::new());
        for batch in [&images[..1], &images[1..3], &images[3..]] {
            let input = batch.iter().cloned().fold(Input::from("See"), Input::with_image);
            history.apply(&Message::user(input).into());
            last = accepted(&pair, &mut history).await.to_string();
        }
        assert_eq!(images.each_ref().map(|it| last.contains(&*it.data)), [true, true, false, true]);
        assert_eq!(pair.server.received_requests().await.unwrap().len(), 5);
    }
}

#[tokio::test]
async fn a_template_that_wants_roles_in_turn_gets_them() {
    let pair = Pair::plain("llamacpp", &full_reply(Api::Chat)).await;
    let is_out_of_turn = |request: &Request| {
        let body: Value = request.body_json().unwrap();
        body["messages"].as_array().unwrap().windows(2).any(|it| it[0]["role"] == it[1]["role"])
    };
    let report = json!({"error": {"message": "Jinja Exception: roles must alternate"}});
    let refusal = ResponseTemplate::new(500).set_body_json(report);
    Mock::given(is_out_of_turn).respond_with(refusal).mount(&pair.server).await;
    let (mut history, mut earlier) = (history(json!({})), Vec::new());
    for _ in 0..2 {
        history.apply(&Message::notice("date", "A new day.").into());
        history.apply(&Message::user("Go on").into());
        let messages = accepted(&pair, &mut history).await["messages"].as_array().unwrap().clone();
        assert!(messages.starts_with(&earlier));
        earlier = messages;
    }
    assert_eq!(pair.server.received_requests().await.unwrap().len(), 3);
}

/// A server for Chat, two PDFs, and a history that ends with both.
async fn with_two_pdfs() -> (Pair, [Document; 2], History) {
    let pair = Pair::new("llamacpp", &full_reply(Api::Chat), |it| it.takes_documents(true)).await;
    let pdfs = [b"%PDF-1", b"%PDF-2"].map(|bytes| Document::from_bytes("a", bytes).unwrap());
    let mut history = history(json!({}));
    let input = pdfs.iter().cloned().fold(Input::from("See"), Input::with_document);
    history.apply(&Message::user(input).into());
    (pair, pdfs, history)
}

fn vague_refusal() -> ResponseTemplate {
    ResponseTemplate::new(400).set_body_json(json!({"error": {"message": "Invalid value."}}))
}

#[tokio::test]
async fn a_pdf_that_is_refused_in_any_words_stays_out_whatever_the_options() {
    let (pair, pdfs, mut history) = with_two_pdfs().await;
    let bad = Mock::given(body_string_contains(&*pdfs[1].data));
    bad.respond_with(vague_refusal()).mount(&pair.server).await;
    let heard = hear(&pair.provider, history.request()).await;
    assert!(heard.end.is_ok() && heard.notes[0].contains("without the refused PDFs"), "{heard:?}");

    history.apply(&Message::user("Go on").into());
    let mut options = RequestOptions::default();
    options.tool_choice = ToolChoice::None;
    let next = pair.body(history.request().with_options(options)).await.to_string();
    assert_eq!(pdfs.map(|it| next.contains(&*it.data)), [true, false]);
    assert_eq!(pair.server.received_requests().await.unwrap().len(), 4);
}

#[tokio::test]
async fn pdfs_that_were_not_the_cause_are_sent_again() {
    let (pair, pdfs, mut history) = with_two_pdfs().await;
    Mock::given(any()).respond_with(vague_refusal()).up_to_n_times(4).mount(&pair.server).await;
    let heard = hear(&pair.provider, history.request()).await;
    assert!(heard.end.is_err() && heard.notes.is_empty(), "{heard:?}");
    let next = accepted(&pair, &mut history).await.to_string();
    assert!(pdfs.iter().all(|it| next.contains(&*it.data)));
}
