//! Layer 3: how one call is carried out. Whatever goes wrong, there is a result for the model.

use agent_loop::{CallEnd, ToolCall, ToolContext, Toolset, tool};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Division {
    dividend: i64,
    divisor: i64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let divide = tool("divide", "Divides whole numbers.", |it: Division, _cx| async move {
        Ok(it.dividend.checked_div(it.divisor).ok_or("cannot divide by zero")?.to_string())
    });
    let mut tools = Toolset::new();
    tools.add(divide.read_only())?;
    tools.add(agent_builtins::echo())?;
    println!("the model is told: {}\n", tools.specs()[0].parameters);

    for call in [
        ToolCall::new("1", "divide", json!({ "dividend": 84, "divisor": 2 })),
        ToolCall::new("2", "divide", json!({ "dividend": 1, "divisor": 0 })),
        ToolCall::new("3", "divide", json!({ "dividend": "many", "divisor": 2 })),
        ToolCall::new("4", "multiply", json!({})),
    ] {
        let end = match tools.prepare(&call) {
            Ok(prepared) => prepared.run(ToolContext::new(call.id.clone())).await,
            Err(refusal) => CallEnd::Finished(refusal),
        };
        if let CallEnd::Finished(result) = end {
            println!("{} {}\n  {:?}: {}", call.name, call.arguments, result.status, result.text());
        }
    }
    Ok(())
}
