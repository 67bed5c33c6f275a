//! Permissions joined to the loop. The `bash` here only records what it is asked to run.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use agent_builtins::Workspace;
use agent_loop::providers::{Scripted, Step};
use agent_loop::{
    Agent, Block, Decision, Effect, Event, Finish, Hook, HookError, Message, PreparedCall, Reply,
    Start, StopReason, ToolCall, Turn, Verdict, async_trait, tool,
};
use agent_session::Session;
use agent_session::approval::{
    Approval, ApprovalRequest, Approver, Mark, Mode, Permissions, Policy, Subject,
};
use agent_session::commands::{Action, Commands, Unattended};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::Notify;

/// Gives its answers in order. Once they run out, it waits to be released and says "always".
#[derive(Default)]
struct Person {
    answers: Mutex<VecDeque<Approval>>,
    asked: Mutex<Vec<ApprovalRequest>>,
    is_thinking: Notify,
    release: Notify,
}

impl Person {
    fn answering(answers: impl IntoIterator<Item = Approval>) -> Arc<Self> {
        Arc::new(Self { answers: Mutex::new(answers.into_iter().collect()), ..Self::default() })
    }

    fn asked(&self) -> Vec<ApprovalRequest> {
        self.asked.lock().unwrap().clone()
    }
}

#[async_trait]
impl Approver for Person {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        self.asked.lock().unwrap().push(request.clone());
        if let Some(answer) = self.answers.lock().unwrap().pop_front() {
            return answer;
        }
        self.is_thinking.notify_one();
        self.release.notified().await;
        Approval::Always
    }
}

/// Marks every call, as a command hook would.
struct Marker(Permissions, Vec<Mark>);

#[async_trait]
impl Hook for Marker {
    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        self.1.iter().for_each(|mark| self.0.mark(call.call(), mark.clone()));
        Ok(Verdict::Allow)
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Line {
    command: String,
}

struct Stage {
    folder: TempDir,
    ran: Arc<Mutex<Vec<String>>>,
    marks: Vec<Mark>,
}

impl Stage {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), ran: Arc::default(), marks: Vec::new() }
    }

    fn permissions(&self) -> Permissions {
        let deny = ["bash(rm *)".parse().unwrap()];
        Permissions::new(Policy::builder(self.folder.path()).deny(deny).build())
    }

    fn agent(&self, permissions: &Permissions, model: Scripted) -> Agent {
        let ran = self.ran.clone();
        let bash = tool("bash", "Records a command.", move |line: Line, _| {
            ran.lock().unwrap().push(line.command);
            async { Ok("done") }
        });
        Agent::builder(model)
            .tool(bash.with_effects(|line| Effect::Command(line.command.clone()).into()))
            .tool(agent_builtins::write(&Workspace::new(self.folder.path())))
            .hook(Marker(permissions.clone(), self.marks.clone()))
            .hook(permissions.clone())
            .build()
            .unwrap()
    }

    fn ran(&self) -> Vec<String> {
        self.ran.lock().unwrap().clone()
    }
}

/// A model that runs each command in a round of its own, and then answers twice.
fn running(commands: &[&str]) -> Scripted {
    let calls = commands.iter().map(|command| Step::call("bash", json!({ "command": command })));
    Scripted::new(calls.chain([Step::say("Finished."), Step::say("Again.")]))
}

fn results(agent: &Agent) -> Vec<String> {
    agent.messages().iter().flat_map(Message::results).map(|result| result.text()).collect()
}

async fn notices(agent: &Agent) -> Vec<String> {
    let mut run = agent.run("Go.").unwrap();
    let mut notices = Vec::new();
    while let Some(event) = run.next().await {
        if let Event::Notice { text, .. } = event {
            notices.push(text);
        }
    }
    notices
}

#[tokio::test]
async fn with_nobody_to_ask_the_call_is_denied_and_the_rule_is_named_once() {
    let stage = Stage::new();
    let permissions = stage.permissions();
    let agent = stage.agent(&permissions, running(&["touch a", "ls", "touch a", "rm a"]));

    let notices = notices(&agent).await;

    assert_eq!(stage.ran(), ["ls"]);
    assert!(results(&agent)[0].contains("nobody can be asked"));
    assert!(results(&agent)[3].starts_with("Denied: the user's rule bash(rm *)"));
    assert!(matches!(&notices[..], [only] if only.ends_with("would allow it: bash(touch *)")));
    let unapproved = permissions.take_unapproved();
    assert_eq!(unapproved.iter().map(ToString::to_string).collect::<Vec<_>>(), notices);
}

#[tokio::test]
async fn each_turn_starts_with_nothing_unapproved() {
    let stage = Stage::new();
    let permissions = stage.permissions();
    let agent = stage.agent(&permissions, running(&["touch a"]));
    agent.run("Go.").unwrap().await;
    agent.run("And now?").unwrap().await;
    assert_eq!(permissions.take_unapproved(), []);
}

#[tokio::test]
async fn once_asks_again_no_tells_why_and_always_saves_the_rule() {
    let stage = Stage::new();
    let person =
        Person::answering([Approval::Once, Approval::No("use b".into()), Approval::Always]);
    let saved = Arc::new(Mutex::new(Vec::new()));
    let file = saved.clone();
    let permissions = stage.permissions().with_approver(person.clone()).with_saver(move |rule| {
        file.lock().unwrap().push(rule.to_string());
        Ok(())
    });
    let agent = stage.agent(&permissions, running(&["touch 1", "touch 2", "touch 3", "touch 4"]));

    agent.run("Go.").unwrap().await;

    assert_eq!(stage.ran(), ["touch 1", "touch 3", "touch 4"]);
    assert_eq!(results(&agent)[1], "Denied: the user said no: use b");
    assert_eq!(person.asked().len(), 3);
    assert_eq!(person.asked()[0].subject, Subject::Command("touch 1".into()));
    assert_eq!(*saved.lock().unwrap(), ["bash(touch *)"]);
    assert_eq!(permissions.take_unapproved(), []);
}

#[tokio::test]
async fn a_rule_that_cannot_be_saved_still_holds_and_the_user_is_told() {
    let stage = Stage::new();
    let permissions = stage.permissions().with_approver(Person::answering([Approval::Always]));
    let permissions = permissions.with_saver(|_| Err(io::Error::other("disk full")));
    let notices = notices(&stage.agent(&permissions, running(&["touch 1", "touch 2"]))).await;
    assert_eq!(stage.ran().len(), 2);
    assert!(notices[0].ends_with("was not saved: disk full"));
}

#[tokio::test]
async fn a_write_is_shown_as_a_diff_before_it_happens() {
    let stage = Stage::new();
    let person = Person::answering([Approval::No(String::new())]);
    let write = Step::call("write", json!({ "path": "a.txt", "content": "hello\n" }));
    let permissions = stage.permissions().with_approver(person.clone());
    stage.agent(&permissions, Scripted::new([write, Step::say("Oh.")])).run("Go.").unwrap().await;
    assert!(matches!(&person.asked()[0].subject, Subject::Diff(diff) if diff.contains("+hello")));
    assert_eq!(fs::read_dir(&stage.folder).unwrap().count(), 0);
}

#[tokio::test]
async fn a_deferred_call_pauses_and_runs_when_approved_unless_denied_since() {
    for is_denied_since in [false, true] {
        let stage = Stage::new();
        let permissions = stage.permissions().with_approver(Person::answering([Approval::Defer]));
        let agent = stage.agent(&permissions, running(&["touch a"]));
        let paused = agent.run("Go.").unwrap().await;
        let pending = &paused.pending()[0];
        assert_eq!(pending.detail["facts"], json!({ "kind": "execute", "title": "touch a" }));
        assert_eq!(pending.detail["subject"], json!({ "command": "touch a" }));
        assert_eq!(pending.detail["rules"], json!(["bash(touch *)"]));

        if is_denied_since {
            permissions.policy().deny("bash(touch *)".parse().unwrap());
        }
        let approve = Start::Resume(vec![(pending.call.id.clone(), Decision::Approve)]);
        assert_eq!(agent.run(approve).unwrap().await.stop(), StopReason::Completed);
        assert_eq!(stage.ran().is_empty(), is_denied_since);
    }
}

#[tokio::test]
async fn an_abort_ends_a_question_and_frees_the_next() {
    let stage = Stage::new();
    let person = Person::answering([]);
    let permissions = stage.permissions().with_approver(person.clone());
    let agent = stage.agent(&permissions, running(&["touch a", "touch b"]));
    let run = agent.run("Go.").unwrap();
    person.is_thinking.notified().await;
    agent.abort();
    assert_eq!(run.await.stop(), StopReason::Aborted);

    person.release.notify_one();
    agent.run("Go on.").unwrap().await;
    assert_eq!(stage.ran(), ["touch b"]);
}

#[tokio::test]
async fn agents_that_share_the_hook_share_one_question() {
    let stage = Stage::new();
    let person = Person::answering([]);
    let permissions = stage.permissions().with_approver(person.clone());
    let write = || Step::call("write", json!({ "path": "a.txt", "content": "" }));
    let agents =
        [(); 2].map(|()| stage.agent(&permissions, Scripted::new([write(), Step::say("OK.")])));

    let first = agents[0].run("Go.").unwrap();
    person.is_thinking.notified().await;
    let mut second = agents[1].run("Go.").unwrap();
    let has_call =
        |event| matches!(event, Event::Message { message, .. } if message.calls().count() > 0);
    while !has_call(second.next().await.unwrap()) {}
    person.release.notify_one();
    tokio::join!(first.into_future(), second.into_future());

    assert_eq!(person.asked().len(), 1);
    assert!(!results(&agents[1])[0].starts_with("Denied"));
}

#[tokio::test]
async fn a_change_to_read_only_during_a_question_wins_over_the_answer() {
    let stage = Stage::new();
    let person = Person::answering([]);
    let permissions = stage.permissions().with_approver(person.clone());
    let agent = stage.agent(&permissions, running(&["touch a"]));
    let run = agent.run("Go.").unwrap();
    person.is_thinking.notified().await;
    permissions.set_mode(Mode::ReadOnly);
    person.release.notify_one();
    run.await;
    assert!(stage.ran().is_empty());
}

#[tokio::test]
async fn marks_skip_or_force_a_question_but_never_beat_a_deny_rule() {
    let must_ask = || Mark::MustAsk("a hook asks".into());
    let cases = [
        (vec![Mark::Approved], vec!["ls", "touch a"], 1),
        (vec![must_ask()], vec![], 3),
        (vec![must_ask(), Mark::Approved], vec![], 3),
    ];
    for (marks, ran, unapproved) in cases {
        let stage = Stage { marks, ..Stage::new() };
        let permissions = stage.permissions();
        let model = running(&["ls", "touch a", "rm a", "touch .git/hooks/x"]);
        stage.agent(&permissions, model).run("Go.").unwrap().await;
        assert_eq!(stage.ran(), ran);
        assert_eq!(permissions.take_unapproved().len(), unapproved);
    }
}

#[tokio::test]
async fn a_forced_question_outlasts_any_number_of_marks_that_are_left_over() {
    let must_ask = || Mark::MustAsk("a hook asks".into());
    for left_over in [Mark::Approved, must_ask()] {
        let stage = Stage::new();
        let permissions = stage.permissions();
        let call = ToolCall::new("marked", "bash", json!({ "command": "ls" }));
        permissions.mark(&call, must_ask());
        for number in 0..1000 {
            let other = ToolCall::new(format!("other_{number}"), "bash", json!({}));
            permissions.mark(&other, left_over.clone());
        }
        let reply = Reply::new(vec![Block::ToolCall(call)], Finish::Complete);
        let model = Scripted::new([Step::reply(reply), Step::say("Finished.")]);
        stage.agent(&permissions, model).run("Go.").unwrap().await;
        assert!(stage.ran().is_empty());
        assert_eq!(permissions.take_unapproved().len(), 1);

        stage.agent(&permissions, running(&["pwd"])).run("Go.").unwrap().await;
        assert_eq!(stage.ran(), ["pwd"]);
    }
}

#[tokio::test]
async fn the_model_hears_once_when_read_only_mode_begins_and_ends() {
    let stage = Stage::new();
    let permissions = stage.permissions();
    let agent = stage.agent(&permissions, running(&["ls"]));
    let told = |text| agent.messages().iter().filter(|m| m.text().starts_with(text)).count();

    permissions.set_mode(Mode::ReadOnly);
    agent.run("Go.").unwrap().await;
    assert!(results(&agent)[0].contains("Propose a plan"));
    assert_eq!(permissions.take_unapproved(), []);
    permissions.set_mode(Mode::Auto);
    agent.run("Do it.").unwrap().await;

    assert_eq!([told("The session is in read-only mode"), told("Read-only mode is over")], [1, 1]);
}

#[tokio::test]
async fn the_command_shows_and_changes_mode_and_rules() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let listener = heard.clone();
    let permissions = Stage::new()
        .permissions()
        .with_mode_listener(move |mode| listener.lock().unwrap().push(mode));
    let session = Session::builder(running(&[])).build().unwrap();
    let commands = Commands::new();
    commands.add(permissions.command());

    let cases = [
        ("", "Deny:  bash(rm *)"),
        ("auto", "Mode:  auto"),
        ("mode read-only", "Mode:  read-only"),
        ("allow 'bash(cargo test *)'", "Allow: bash(cargo test *)"),
        ("remove bash(rm *)", "Deny:  (no rules)"),
        ("deny read(.env)", "Deny:  read(.env)"),
        ("remove bash(rm *)", "there is no rule"),
        ("allow bash(", "is not a rule"),
        ("yolo", "is not a permission mode"),
        ("grant all", "does not know"),
    ];
    for (arguments, expected) in cases {
        let line = format!("/permissions {arguments}");
        let shown = match commands.handle(&line, &session, Arc::new(Unattended)).await {
            Ok(Action::Show(text)) => text,
            Ok(other) => panic!("{other:?}"),
            Err(error) => error.to_string(),
        };
        assert!(shown.contains(expected), "{line}: {shown}");
    }
    assert_eq!(*heard.lock().unwrap(), [Mode::Auto, Mode::ReadOnly]);
}
