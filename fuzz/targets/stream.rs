//! Stream assembly. An input is a byte for the dialect, a byte for the size of the pieces, and the
//! body of a response.
#![no_main]

use std::sync::LazyLock;

use agent_fuzz::{block_on, split};
use agent_protocol::{
    Block, Entry, History, Message, Provider, ProviderError, Reply, StreamEvent, Usage,
};
use agent_providers::{Api, HttpProvider, Preset};
use futures_util::StreamExt;
use serde_json::Value;

const KEY: &str = "sk-fuzz-0123456789";

static PROVIDERS: LazyLock<[HttpProvider; 3]> = LazyLock::new(|| {
    [Api::Chat, Api::Anthropic, Api::Responses].map(|api| {
        let preset = Preset::new("fuzz", "https://example.invalid/v1");
        HttpProvider::builder(preset).api(api).model("model").key(KEY).build().unwrap()
    })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [dialect, longest_piece, body @ ..] = input else { return };
    let provider = &PROVIDERS[usize::from(*dialect) % PROVIDERS.len()];
    let whole = Seen::decode(provider, vec![body]);
    let in_pieces = Seen::decode(provider, split(body, *longest_piece));
    assert_eq!(whole, in_pieces, "where the bytes are split must not matter");

    match whole.ending {
        Ok(reply) => check_can_be_sent_back(provider, reply),
        Err(error) => {
            assert!(!error.message.contains(char::is_control), "{error:?}");
            assert!(!error.message.contains(KEY), "{error:?}");
        }
    }
});

/// All that a caller learns from a stream.
#[derive(Debug, PartialEq)]
struct Seen {
    text: String,
    reasoning: String,
    usage: Option<Usage>,
    ending: Result<Reply, ProviderError>,
}

impl Seen {
    fn decode(provider: &HttpProvider, pieces: Vec<&[u8]>) -> Self {
        let stream = provider.decode(pieces.into_iter().map(<[u8]>::to_vec).collect());
        let mut events: Vec<_> = block_on(stream.collect());
        let ending = events.pop().unwrap().map(|last| match last {
            StreamEvent::Done(reply) => reply,
            other => panic!("a stream ends with a reply or an error, not with {other:?}"),
        });
        let mut seen = Self { text: String::new(), reasoning: String::new(), usage: None, ending };
        for event in events {
            match event {
                Ok(StreamEvent::Text(more)) => seen.text += &more,
                Ok(StreamEvent::Reasoning(more)) => seen.reasoning += &more,
                Ok(StreamEvent::Usage(usage)) => seen.usage = Some(usage),
                other => panic!("{other:?} came before the end"),
            }
        }
        seen
    }
}

/// Whatever a model said must survive the log and make a valid request, in any dialect.
fn check_can_be_sent_back(provider: &HttpProvider, reply: Reply) {
    assert!(!reply.blocks.iter().any(|block| matches!(block, Block::ToolResult(_))));
    let said = Message::assistant(provider.model().id.clone(), reply.blocks, Usage::default());
    let entries = [Message::user("Hello."), said, Message::user("Go on.")].map(Entry::from);
    let saved = serde_json::to_string(&entries).unwrap();
    assert_eq!(serde_json::from_str::<[Entry; 3]>(&saved).unwrap(), entries);

    let request = entries.iter().collect::<History>().request();
    request.validate().unwrap();
    for reader in PROVIDERS.iter() {
        assert!(serde_json::from_slice::<Value>(&reader.encode(&request)).unwrap().is_object());
    }
}
