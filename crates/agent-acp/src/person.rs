//! The editor's user, as the person whom a coder asks and warns. The protocol has one kind of
//! question, which is about a call, so every other question is shown as a call too.

use std::sync::Arc;

use agent_coder::{
    Approval, ApprovalRequest, CancellationToken, Hunk, Person, Picked, Subject, async_trait,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::calls;
use crate::content::{self, fenced, visible};
use crate::params::{Chosen, PermissionResponse};
use crate::view::View;

/// How many warnings may wait for a prompt to show them. Later ones are dropped.
const WAITING_WARNINGS: usize = 256;
/// An editor draws a button for each choice. With more, a command lists them instead.
const MAX_CHOICES: usize = 20;

const ONCE: &str = "allow_once";
const ALWAYS: &str = "allow_always";
const NO: &str = "reject_once";

#[derive(Clone)]
pub(crate) struct EditorUser(Arc<Shared>);

struct Shared {
    view: Arc<View>,
    warnings: mpsc::Sender<String>,
    /// That of the latest prompt. It is also cancelled when that prompt ends.
    cancel: Mutex<Option<CancellationToken>>,
    catch_up: Mutex<Option<mpsc::Sender<CaughtUp>>>,
}

/// A turn drops this once it has shown every event that is ready.
pub(crate) type CaughtUp = oneshot::Sender<()>;

impl EditorUser {
    /// Also returns the warnings, for prompts to show.
    pub(crate) fn new(view: Arc<View>) -> (Self, mpsc::Receiver<String>) {
        let (warnings, unshown) = mpsc::channel(WAITING_WARNINGS);
        (
            Self(Arc::new(Shared { view, warnings, cancel: None.into(), catch_up: None.into() })),
            unshown,
        )
    }

    /// What cancels the new prompt, or `None` if one is running.
    pub(crate) fn begin_prompt(&self) -> Option<CancellationToken> {
        let mut latest = self.0.cancel.lock();
        let is_idle = latest.as_ref().is_none_or(CancellationToken::is_cancelled);
        is_idle.then(|| latest.insert(CancellationToken::new()).clone())
    }

    pub(crate) fn cancel_prompt(&self) {
        self.0.cancel.lock().iter().for_each(CancellationToken::cancel);
    }

    /// Until the receiver is dropped, each question waits for its holder to show the events before it.
    pub(crate) fn hold_questions(&self) -> mpsc::Receiver<CaughtUp> {
        let (sender, receiver) = mpsc::channel(1);
        *self.0.catch_up.lock() = Some(sender);
        receiver
    }

    async fn wait_for_earlier_events(&self) {
        let (turn, (caught_up, wait)) = (self.0.catch_up.lock().clone(), oneshot::channel());
        if let Some(turn) = turn {
            _ = turn.send(caught_up).await;
            _ = wait.await;
        }
    }

    /// The id of the option that is chosen, or `None` if the editor cannot ask. `call` has been shown.
    async fn ask(&self, call: Value, options: Vec<Value>) -> Option<String> {
        let (params, prompt) =
            (json!({ "toolCall": call, "options": options }), self.0.cancel.lock().clone());
        let response: PermissionResponse =
            self.0.view.request("session/request_permission", params).await?;
        match response.outcome {
            Chosen::Selected { option_id } => Some(option_id),
            // The editor's own notice of that may come only after this answer.
            Chosen::Cancelled => {
                prompt.iter().for_each(CancellationToken::cancel);
                Some(NO.into())
            }
        }
    }

    /// Asks about something that no event will report on, so the answer also ends it.
    async fn ask_apart(&self, mut call: Value, options: Vec<Value>) -> Option<String> {
        let view = &self.0.view;
        let id = view.calls.lock().begin_question();
        call["toolCallId"] = id.as_str().into();
        view.update("tool_call", call.clone()).await;
        let chosen = self.ask(call, options).await;
        let ended = view.calls.lock().end_question(&id, chosen.as_ref().is_some_and(|it| it != NO));
        view.send_all(ended).await;
        chosen
    }

    async fn ask_in_words(
        &self,
        title: &str,
        details: &str,
        options: Vec<Value>,
    ) -> Option<String> {
        self.wait_for_earlier_events().await;
        let details = Vec::from_iter((!details.is_empty()).then(|| literal("", details)));
        let call = json!({ "title": visible(title), "kind": "other", "status": "pending", "content": details });
        self.ask_apart(call, options).await
    }

    fn subject(&self, request: &ApprovalRequest) -> Vec<Value> {
        match &request.subject {
            Subject::Diff(diff) => match Hunk::of_preview(&self.0.view.folder, diff) {
                Some(hunks) => hunks.iter().map(content::diff).collect(),
                None => vec![literal("diff", diff)],
            },
            Subject::Command(line) => vec![literal("sh", line)],
            Subject::Other(text) => vec![literal("", text)],
            _ => vec![literal("json", &request.call.arguments.to_string())],
        }
    }
}

#[async_trait]
impl Person for EditorUser {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        self.wait_for_earlier_events().await;
        let mut call = calls::describe(&request.call, &request.facts, "pending");
        let why = format!(
            "It asks because {}.\n{}",
            request.reason,
            request.tip.as_deref().unwrap_or_default()
        );
        call["content"] = [self.subject(request), vec![literal("", &why)]].concat().into();

        let rules: Vec<_> = request.rules.iter().map(ToString::to_string).collect();
        let always = (!rules.is_empty())
            .then(|| option(ALWAYS, ALWAYS, &format!("Always allow {}", rules.join(", "))));
        let options = [Some(option(ONCE, ONCE, "Allow once")), always, Some(option(NO, NO, "No"))];
        let options = options.into_iter().flatten().collect();

        let id = self.0.view.calls.lock().begin_approval(&request.call);
        let chosen = match id {
            Some(id) => {
                call["toolCallId"] = id.into();
                self.0.view.update("tool_call", call.clone()).await;
                self.ask(call, options).await
            }
            // It comes from a sub-agent, or from the sandbox.
            None => self.ask_apart(call, options).await,
        };
        match chosen.as_deref() {
            Some(ONCE) => Approval::Once,
            Some(ALWAYS) if !rules.is_empty() => Approval::Always,
            Some(_) => Approval::No(String::new()),
            None => Approval::CannotAsk,
        }
    }

    async fn confirm(&self, question: &str, details: &str) -> bool {
        let options = vec![option(ONCE, ONCE, "Yes"), option(NO, NO, "No")];
        self.ask_in_words(question, details, options).await.is_some_and(|chosen| chosen == ONCE)
    }

    async fn pick(&self, title: &str, choices: &[String]) -> Picked {
        if choices.len() > MAX_CHOICES {
            return Picked::CannotAsk;
        }
        let options = choices.iter().enumerate().map(|(at, it)| option(&at.to_string(), ONCE, it));
        let options = options.chain([option(NO, NO, "None of these")]).collect();
        match self.ask_in_words(title, "", options).await.map(|chosen| chosen.parse()) {
            Some(Ok(at)) if at < choices.len() => Picked::Choice(at),
            Some(_) => Picked::Cancelled,
            None => Picked::CannotAsk,
        }
    }

    /// The protocol's question has buttons and no field.
    async fn text(&self, question: &str, _details: &str) -> Option<String> {
        self.warn(&format!("only the terminal can take a typed answer to this: {question}"));
        None
    }

    fn warn(&self, text: &str) {
        _ = self.0.warnings.try_send(text.into());
    }
}

fn option(id: &str, kind: &str, name: &str) -> Value {
    json!({ "optionId": id, "kind": kind, "name": visible(name) })
}

fn literal(language: &str, text: &str) -> Value {
    content::in_call(content::text(&fenced(language, &visible(text))))
}
