//! An agent with a tool of your own.

use agent_loop::{Agent, providers, tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    /// The city, in English.
    city: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The offline demo model. For a real one, set a key and use `providers::from_env()?`.
    let model = providers::Demo::new();

    let weather = tool("weather", "Current weather in a city.", |place: Place, _cx| async move {
        Ok(format!("4°C and raining in {}", place.city))
    });
    let agent = Agent::builder(model).system("Be brief.").tool(weather).build()?;

    let outcome = agent.run("weather Oslo")?.await.into_result()?;
    println!("{}", outcome.text());
    Ok(())
}
