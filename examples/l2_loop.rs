//! Layer 2: the loop. The model is asked again after each batch of results, until it answers.

use std::sync::Arc;

use agent_loop::providers::{Scripted, Step};
use agent_loop::{
    Event, History, Message, Request, RunOptions, ToolResult, event_channel, query, tool,
};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    city: String,
}

/// All that a model knows is in the request: here, the results so far.
fn results(request: &Request) -> Vec<String> {
    request.messages().iter().flat_map(Message::results).map(ToolResult::text).collect()
}

#[tokio::main]
async fn main() {
    run("A model that needs two tools", |request| match results(request).as_slice() {
        [] => Step::call("time", json!({ "city": "Oslo" })),
        [_time] => Step::call("weather", json!({ "city": "Oslo" })),
        [time, weather, ..] => Step::say(format!("It is {time}, and {weather}.")),
    })
    .await;

    run("A model that asks for a tool that does not exist", |request| {
        match results(request).first() {
            None => Step::call("horoscope", json!({})),
            Some(error) => Step::say(format!("I was told: {error}")),
        }
    })
    .await;

    run("A model that never stops", |request| {
        Step::call("time", json!({ "city": format!("city {}", results(request).len() + 1) }))
    })
    .await;
}

async fn run(title: &str, model: fn(&Request) -> Step) {
    println!("\n{title}");
    let options = RunOptions::new()
        .tool(tool("time", "The time.", |it: Place, _| async move {
            Ok(format!("14:05 in {}", it.city))
        }))
        .tool(tool("weather", "The weather.", |it: Place, _| async move {
            Ok(format!("raining in {}", it.city))
        }))
        .max_rounds(3);

    let mut history = History::new();
    let (sender, mut events) = event_channel();
    let turn = query(
        &mut history,
        Arc::new(Scripted::from_fn(model)),
        "What is it like in Oslo?",
        options,
        sender,
    );
    let watch = async {
        while let Some(event) = events.next().await {
            match event {
                Event::RoundStarted { round, .. } => println!("  round {round}"),
                Event::ToolFinished { call, result, .. } => {
                    println!("    {}: {}", call.name, result.text())
                }
                _ => {}
            }
        }
    };
    let (outcome, ()) = tokio::join!(turn, watch);
    println!("  {:?}: {}", outcome.stop(), outcome.text());
}
