use std::sync::Arc;
pub(crate) use std::time::Duration;

use agent_loop::providers::{Scripted, Step};
pub(crate) use agent_loop::*;
use agent_service::engine::LocalEngine;
pub(crate) use agent_service::*;
use agent_session::Session;
use agent_session::store::MemoryStore;
pub(crate) use agent_session::store::SessionId;
use serde_json::json;
use tokio::sync::{Semaphore, watch};

pub(crate) const ACME: &str = "acme";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

/// What the copies share. The model calls, one reply each, the tools that the words of a prompt
/// name, and then repeats the user's last message. Each call waits until it is let through.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) engine: LocalEngine,
    pub(crate) options: RunOptions,
    /// The key of each call that began.
    calls: watch::Sender<Vec<String>>,
    gate: Arc<Semaphore>,
}

fn reply(request: &Request) -> Step {
    let messages = request.messages();
    let turn = messages.rsplit(|it| it.role() == Role::Assistant && it.calls().count() == 0).next();
    let (turn, is_user) = (turn.unwrap(), |it: &&Message| *it.source() == Source::User);
    let prompt = turn.iter().find(is_user).unwrap().text();
    let mut tools = prompt.split(' ').filter(|word| ["act", "safe", "ask"].contains(word));
    let step = match tools.nth(turn.iter().flat_map(Message::calls).count()) {
        Some(name) => Step::call(name, json!({})),
        None => Step::say(turn.iter().rfind(is_user).unwrap().text()),
    };
    step.usage(Usage::new(100, 0))
}

impl World {
    pub(crate) fn new() -> Self {
        Self {
            engine: LocalEngine::in_memory(Arc::new(MemoryStore::new())),
            options: RunOptions::new(),
            calls: watch::Sender::default(),
            gate: Arc::new(Semaphore::new(0)),
        }
    }

    /// It polls so seldom that only signals can make a test pass.
    pub(crate) fn copy(&self) -> ServiceBuilder {
        let (calls, gate) = (self.calls.clone(), self.gate.clone());
        let work = move |Nothing {}, cx: ToolContext| {
            let (calls, gate) = (calls.clone(), gate.clone());
            async move {
                calls.send_modify(|calls| calls.push(cx.idempotency_key().into()));
                gate.acquire().await?.forget();
                Ok("done")
            }
        };
        let idempotent = Timing::default().idempotent();
        let options = (self.options.clone().hook(AskFirst))
            .tool(tool("act", "", work.clone()))
            .tool(tool("safe", "", work.clone()).with_timing(idempotent))
            .tool(tool("ask", "", work).with_timing(idempotent));
        let session = Session::builder(Scripted::from_fn(reply)).options(options);
        Service::builder(self.engine.clone(), move |_, _| std::future::ready(Ok(session.clone())))
            .poll_interval(Duration::from_secs(3600))
    }

    /// A copy that only serves requests.
    pub(crate) fn front(&self) -> Service {
        self.copy().max_turns(0).start()
    }

    pub(crate) async fn until_calls(&self, count: usize) -> Vec<String> {
        self.calls.subscribe().wait_for(|calls| calls.len() >= count).await.unwrap().clone()
    }

    pub(crate) fn calls(&self) -> usize {
        self.calls.borrow().len()
    }

    pub(crate) fn let_through(&self, count: usize) {
        self.gate.add_permits(count);
    }
}

struct AskFirst;

#[async_trait]
impl Hook for AskFirst {
    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        Ok(if call.call().name == "ask" { Verdict::Defer("why".into()) } else { Verdict::Allow })
    }
}

/// A new conversation that has been sent `text`.
pub(crate) async fn begin(service: &Service, tenant: &str, text: &str) -> SessionId {
    let id = service.create(tenant).await.unwrap();
    service.send(tenant, &id, text, None).await.unwrap();
    id
}

pub(crate) async fn all(mut follower: Follower) -> Vec<Update> {
    let mut updates = Vec::new();
    while let Some(update) = follower.next().await.unwrap() {
        updates.push(update);
    }
    updates
}

/// The outcome of every turn, once none is left.
pub(crate) async fn outcomes(service: &Service, id: &SessionId) -> Vec<Outcome> {
    let updates = all(service.follow(ACME, id, 0).await.unwrap()).await.into_iter();
    updates
        .filter_map(|it| if let Event::Result(it) = it.event { Some(*it) } else { None })
        .collect()
}

pub(crate) async fn answers(service: &Service, id: &SessionId) -> Vec<String> {
    outcomes(service, id).await.iter().map(|outcome| outcome.text().into()).collect()
}

pub(crate) async fn activity(service: &Service, id: &SessionId) -> Activity {
    service.status(ACME, id).await.unwrap().activity
}
