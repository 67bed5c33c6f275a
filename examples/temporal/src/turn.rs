//! The activity: one turn. Temporal runs it again if its worker dies, so each attempt first reads
//! from the session's log how far the turn has come.

use std::sync::Arc;
use std::time::Duration;

use agent_loop::providers::Demo;
use agent_loop::{
    Decision, Entry, Message, PendingCall, Role, RunOptions, Source, Start, TakeOver, ToolContext,
    ToolError, ToolOutput, tool,
};
use agent_session::store::{Body, Header, SessionId, Store, StoreError};
use agent_session::{Session, SessionError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::conversation::Approval;

/// The note in the log after which all belongs to one activity.
const BEGAN: &str = "temporal.activity";

#[derive(Serialize, Deserialize)]
pub enum Request {
    Prompt(String),
    Decide(Approval),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ended {
    text: String,
    explanation: String,
    pub pending: Vec<PendingCall>,
}

impl Ended {
    pub fn failed(explanation: String) -> Self {
        Self { explanation, ..Self::default() }
    }
}

pub struct Turns {
    pub store: Arc<dyn Store>,
}

#[activities]
impl Turns {
    #[activity]
    pub async fn run_turn(
        self: Arc<Self>,
        ctx: ActivityContext,
        request: Request,
    ) -> Result<Ended, ActivityError> {
        let info = ctx.info();
        let id = SessionId::try_from(info.workflow_id.clone().unwrap_or_default())?;
        // While an earlier attempt holds the lease, this fails, and Temporal tries again later.
        let session = self.open(id).await?;
        let earlier = messages_of(&session, json!([info.workflow_run_id, info.activity_id]));
        let is_answer = |it: &&Message| it.role() == Role::Assistant && it.calls().count() == 0;
        if let Some(answer) = earlier.last().filter(is_answer) {
            let explanation = "completed".into();
            return Ok(Ended { text: answer.text(), explanation, pending: Vec::new() });
        }

        let (start, options) = go_on(&session, request, &earlier);
        let mut run = session.run_turn_with(start, options)?.into_future();
        let mut heartbeat = tokio::time::interval(Duration::from_secs(1));
        let outcome = loop {
            tokio::select! {
                outcome = &mut run => break outcome,
                _ = heartbeat.tick() => ctx.record_heartbeat(()).await?,
            }
            if ctx.is_cancelled() {
                session.close().await?;
                return Err(ActivityError::cancelled());
            }
        };
        session.close().await?;
        let (text, explanation) = (outcome.text().into(), outcome.explanation().into());
        Ok(Ended { text, explanation, pending: outcome.pending().to_vec() })
    }
}

impl Turns {
    async fn open(&self, id: SessionId) -> Result<Session, SessionError> {
        let mut header = Header::new("");
        header.id = id.clone();
        match self.store.create(&header).await {
            Ok(lease) => lease.release().await?,
            Err(StoreError::Conflict(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let options = RunOptions::new().tool(tool("refund", "Refunds an order.", refund));
        Session::builder(Demo::new()).options(options).store(self.store.clone()).open(&id).await
    }
}

/// The messages that earlier attempts at `activity` logged. The first attempt marks its start.
fn messages_of(session: &Session, activity: Value) -> Vec<Message> {
    let (records, mark) = (session.log().records, Body::Note(BEGAN.into(), activity.clone()));
    let Some(start) = records.iter().position(|record| record.body == mark) else {
        session.note(BEGAN, activity);
        return Vec::new();
    };
    let messages = records.into_iter().skip(start).filter_map(|record| match record.body {
        Body::Entry(Entry::Message(message)) => Some(message),
        _ => None,
    });
    messages.collect()
}

/// Starts with whatever part of the request no earlier attempt has carried out.
fn go_on(session: &Session, request: Request, earlier: &[Message]) -> (Start, RunOptions) {
    let mut decisions = Vec::new();
    match request {
        Request::Prompt(text) if !earlier.iter().any(|it| *it.source() == Source::User) => {
            return (text.into(), RunOptions::new());
        }
        Request::Decide(Approval { call_id, approve })
            if session.history().pending().iter().any(|it| it.call.id == call_id) =>
        {
            let denial = Decision::Deny("not approved".into());
            decisions.push((call_id, if approve { Decision::Approve } else { denial }));
        }
        _ => {}
    }
    let mut so_far = TakeOver::default();
    for message in earlier {
        if let Source::Model { usage, .. } = message.source() {
            so_far.usage += *usage;
            so_far.rounds += 1;
        }
    }
    (Start::Resume(decisions), RunOptions::new().take_over(so_far))
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    /// The order's number.
    order: String,
}

/// It is slow, which leaves time to kill the worker.
async fn refund(Refund { order }: Refund, cx: ToolContext) -> Result<ToolOutput, ToolError> {
    if !cx.is_approved() {
        return Ok(ToolOutput::deferred("A refund needs a manager's approval."));
    }
    println!("refund of {order:?}");
    tokio::time::sleep(Duration::from_secs(10)).await;
    Ok(format!("Refunded order {order}.").into())
}
