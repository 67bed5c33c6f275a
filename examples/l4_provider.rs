//! Layer 4: one streamed call. A history makes a request, and a provider streams the reply.

use agent_loop::providers::Demo;
use agent_loop::{Entry, History, Message, Provider, StreamEvent};
use futures_util::StreamExt;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut history = History::new();
    history.apply(&Entry::Message(Message::user("My name is Ada.")));

    let mut stream = Demo::new().stream(history.request());
    while let Some(event) = stream.next().await {
        match event? {
            // Deltas are for display. Only the whole reply would go into the history.
            StreamEvent::Text(delta) => println!("delta: {delta:?}"),
            StreamEvent::Done(reply) => {
                println!("done: {:?}, {} block", reply.finish, reply.blocks.len())
            }
            _ => {}
        }
    }
    Ok(())
}
