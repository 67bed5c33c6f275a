//! The agent: a shop's assistant. Its tools learn the tenant from typed context, never from the
//! model. They print what a real service would do.

use std::time::Duration;

use agent_loop::providers::Demo;
use agent_loop::{Budget, Hook, HookError, PreparedCall, RunOptions, ToolContext, ToolError};
use agent_loop::{Turn, Verdict, async_trait, tool};
use agent_session::store::SessionId;
use agent_session::{Session, SessionBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_TURN_TIME: Duration = Duration::from_secs(600);

/// Whose request this is.
struct Tenant(String);

/// Builds the agent for one turn, on whichever machine runs it. This is where to look up the
/// tenant's settings and key, and to put a real model in place of the demo.
pub async fn set_up(tenant: String, _: SessionId) -> Result<SessionBuilder, HookError> {
    let options = RunOptions::new()
        .context(Tenant(tenant))
        .system("You help the staff of a shop with its orders.")
        .tool(tool("refund", "Refunds an order.", refund))
        .tool(tool("audit", "Checks the latest orders. It is slow.", audit))
        .hook(RefundsNeedApproval)
        .hook(Budget::new().time(MAX_TURN_TIME));
    Ok(Session::builder(Demo::new()).options(options))
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    /// The order's number.
    order: String,
}

async fn refund(Refund { order }: Refund, cx: ToolContext) -> Result<String, ToolError> {
    let Tenant(tenant) = cx.get().ok_or("the request has no tenant")?;
    println!("refund of {order:?} for {tenant:?}");
    Ok(format!("Refunded order {order} of {tenant}."))
}

#[derive(Deserialize, JsonSchema)]
struct Audit {
    /// How many orders to check, in digits.
    count: String,
}

async fn audit(Audit { count }: Audit, cx: ToolContext) -> Result<String, ToolError> {
    let Tenant(tenant) = cx.get().ok_or("the request has no tenant")?;
    let count: u64 = count.parse()?;
    println!("audit of {count} for {tenant:?}");
    for order in 1..=count {
        if cx.cancellation().is_cancelled() {
            return Err("the audit was stopped".into());
        }
        cx.progress(format!("order {order} of {tenant} is fine\n")).await;
        if order % 100 == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    Ok(format!("Checked {count} orders of {tenant}."))
}

/// Pauses the turn at a refund. It goes on when a decision arrives, on any machine, at any time.
struct RefundsNeedApproval;

#[async_trait]
impl Hook for RefundsNeedApproval {
    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        Ok(match call.call().name.as_str() {
            "refund" => Verdict::Defer("A refund needs a manager's approval.".into()),
            _ => Verdict::Allow,
        })
    }
}
