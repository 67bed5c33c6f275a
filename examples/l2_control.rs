//! Layer 2: controlling a running turn. Abort it, steer it, try to re-enter it, and watch it.

use std::sync::Arc;

use agent_loop::providers::{Scripted, Step};
use agent_loop::{Agent, Event, Message, Run, tool};
use serde_json::json;
use tokio::sync::Notify;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The model answers a prompt to work with a call, and anything else by repeating it.
    let model = Scripted::from_fn(|request| match request.messages().last().map(Message::text) {
        Some(said) if said != "Work." => Step::say(format!("I heard: {said}")),
        _ => Step::call("work", json!({})),
    });
    // The tool works until it is told that it is done.
    let done = Arc::new(Notify::new());
    let work = tool("work", "Takes a while.", |_: Nothing, cx| async move {
        cx.progress("half-way").await;
        cx.get::<Arc<Notify>>().ok_or("no signal to wait for")?.notified().await;
        Ok("finished")
    });
    let agent = Agent::builder(model).tool(work).context(done.clone()).build()?;

    // Abort: the call still gets a result, so the conversation can go on.
    let mut run = agent.run("Work.")?;
    until_half_way(&mut run).await;
    agent.abort();
    println!("abort: {:?}", run.await.stop());
    for result in agent.messages().iter().flat_map(Message::results) {
        println!("the model will read: {}", result.text());
    }

    // Re-entry is refused. Steering is the way to speak to a running turn.
    let mut run = agent.run("Work.")?;
    until_half_way(&mut run).await;
    if let Err(busy) = agent.run("Something else.") {
        println!("re-entry: {busy}");
    }
    agent.steer("Use Celsius.")?;

    // Anyone can subscribe, even in the middle of a turn.
    let mut subscription = agent.subscribe();
    done.notify_one();
    println!("steered: {}", run.await.text());
    while let Some(event) = subscription.next().await {
        match event {
            Event::Message { message, .. } => {
                println!("subscriber: {:?} said {:?}", message.role(), message.text())
            }
            Event::Result(_) => break,
            _ => {}
        }
    }
    Ok(())
}

async fn until_half_way(run: &mut Run) {
    while run.next().await.is_some_and(|event| !matches!(event, Event::ToolProgress { .. })) {}
}
