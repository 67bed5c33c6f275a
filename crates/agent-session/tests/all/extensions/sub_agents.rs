//! The `task` tool, and any agent as a tool.

use std::sync::{Arc, Mutex};

use agent_builtins::{Workspace, read, write};
use agent_loop::providers::{Scripted, Step};
use agent_loop::*;
use agent_session::approval::{Mode, Permissions, Policy};
use agent_session::store::{ListQuery, MemoryStore, Store};
use agent_session::sub_agent::{Task, owner_of_children};
use agent_session::{Context, Session};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::Barrier;

use super::{assert_has, everything_in, results, say, tool_names};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

fn task(prompt: &str) -> Step {
    Step::call("task", json!({ "description": "a title", "prompt": prompt }))
}

fn look() -> impl Tool {
    tool("look", "", |_: Nothing, _| async { Ok("bulky detail") }).read_only()
}

fn parent(model: &Scripted, options: RunOptions) -> Session {
    let options = options.tool(look()).tool(Task::new());
    Session::builder(model.clone()).options(options).build().unwrap()
}

fn file_tools(workspace: &Workspace) -> Toolset {
    let mut tools = Toolset::new();
    tools.add(read(workspace)).and(tools.add(write(workspace))).unwrap();
    tools
}

#[tokio::test]
async fn only_the_report_comes_back_while_usage_progress_and_the_log_are_kept() {
    let model = Scripted::new([
        task("child job").usage(Usage::new(1, 1)),
        Step::call("look", json!({})).usage(Usage::new(10, 10)),
        Step::say("child report"),
        Step::say("done"),
    ]);
    let store = Arc::new(MemoryStore::new());
    let options = RunOptions::new().tool(look()).tool(Task::new());
    let builder = Session::builder(model.clone()).options(options).store(store.clone());
    let session = builder.owner("me").build().unwrap();
    let (outcome, shown) = say(&session, "parent job").await;

    let requests = model.requests();
    assert!(!everything_in(&requests[1]).contains("parent job"));
    assert_eq!(tool_names(&requests[1]), ["look"]);
    assert!(!everything_in(&requests[3]).contains("bulky detail"));
    assert_eq!(results(&session)[0].text(), "child report");
    assert_eq!((outcome.usage().total(), shown.as_str()), (22, "look {}\n"));

    let owned_by = async |owner: String| {
        let mut query = ListQuery::new(10);
        query.owner = Some(owner);
        store.list(&query).await.unwrap()
    };
    assert_eq!(owned_by("me".into()).await.len(), 1);
    let child = owned_by(owner_of_children(&session.id())).await.remove(0).header;
    let (_lease, log) = store.open(&child.id).await.unwrap();
    assert_eq!((child.title.as_str(), log.history().messages().len()), ("a title", 4));
}

#[tokio::test]
async fn a_child_has_the_current_model_and_rules() {
    let folder = TempDir::new().unwrap();
    let builder = Session::builder(Scripted::new([Step::say("hi")]));
    let builder = builder.prompt_context(Context::new(folder.path()));
    let session = builder.options(RunOptions::new().tool(Task::new())).build().unwrap();
    say(&session, "hello").await;

    std::fs::write(folder.path().join("AGENTS.md"), "a new rule").unwrap();
    let second = Scripted::new([task("job"), Step::say("report"), Step::say("done")]);
    session.set_provider(second.clone());
    say(&session, "go").await;
    assert_has(second.requests()[1].system(), "a new rule");
}

/// The parent hands out `jobs` in one reply, then calls `look`. A child calls each word of its job.
fn delegating(jobs: &'static [&'static str]) -> Scripted {
    Scripted::from_fn(move |request| match request.messages() {
        [only] if only.text() == "go" => {
            let hand_out = |step: Step, job| step.and_call("task", json!({ "prompt": job }));
            jobs[1..].iter().fold(task(jobs[0]), hand_out).and_call("look", json!({}))
        }
        messages => match messages[0].text().split(' ').nth(messages.len() / 2) {
            Some(name) if name != "go" => Step::call(name, json!({})),
            _ => Step::say("done"),
        },
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn children_read_side_by_side_and_make_changes_alone_and_in_order() {
    let (all_here, done) = (Arc::new(Barrier::new(3)), Arc::new(Mutex::new(Vec::new())));
    let meet = tool("meet", "", move |_: Nothing, _| {
        let all_here = all_here.clone();
        async move { Ok(format!("{:?}", all_here.wait().await)) }
    });
    let noting = |name: &'static str| {
        let done = done.clone();
        tool(name, "", move |_: Nothing, _| {
            done.lock().unwrap().push(name);
            async { Ok("noted") }
        })
    };
    let options = RunOptions::new().tool(meet.read_only()).tool(Task::new());
    let options = options.tool(noting("peek").read_only()).tool(noting("look").read_only());
    let options = options.tool(noting("first")).tool(noting("second"));
    let model = delegating(&["meet peek first first", "meet second", "meet peek peek"]);
    say(&Session::builder(model).options(options).build().unwrap(), "go").await;
    assert_eq!(*done.lock().unwrap(), ["peek", "peek", "peek", "first", "first", "second", "look"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn children_run_commands_that_only_read_side_by_side() {
    let (all_here, done) = (Arc::new(Barrier::new(3)), Arc::new(Mutex::new(Vec::new())));
    let command = |name: &'static str, line: &'static str| {
        let (all_here, done) = (all_here.clone(), done.clone());
        let run = move |_: Nothing, _| {
            let (all_here, done) = (all_here.clone(), done.clone());
            async move {
                if name == "meet" {
                    all_here.wait().await;
                }
                done.lock().unwrap().push(name);
                Ok("ran")
            }
        };
        let timing = Timing::default().timeout(std::time::Duration::from_secs(30));
        let effects = move |_: &Nothing| Effect::Command(line.into()).into();
        tool(name, "", run).with_effects(effects).with_timing(timing)
    };
    let folder = TempDir::new().unwrap();
    let permissions = Permissions::new(Policy::builder(folder.path()).mode(Mode::Bypass).build());
    let options = RunOptions::new().hook(permissions).tool(command("meet", "ls / | head"));
    let options = options.tool(command("list", "ls")).tool(command("change", "ls > out"));
    let session = parent(&delegating(&["meet change", "meet list list", "meet"]), options);
    say(&session, "go").await;
    let mut done = done.lock().unwrap();
    // Those that run side by side end in any order.
    done[..5].sort_unstable();
    assert_eq!(*done, ["list", "list", "meet", "meet", "meet", "change"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn more_children_than_run_at_once_all_make_their_changes() {
    let change = tool("change", "", |_: Nothing, _| async { Ok("changed") });
    let session = parent(&delegating(&["look change"; 20]), RunOptions::new().tool(change));
    say(&session, "go").await;
    assert_eq!(results(&session).iter().filter(|it| it.text() == "done").count(), 20);
}

#[tokio::test]
async fn an_abort_reaches_a_child_that_waits_to_be_alone() {
    let stall = tool("stall", "", |_: Nothing, _| std::future::pending::<Result<String, _>>());
    let session = parent(&delegating(&["stall", "stall"]), RunOptions::new().tool(stall));
    let mut run = session.run_turn("go").unwrap();
    while !matches!(run.next().await.unwrap(), Event::ToolProgress { .. }) {}
    session.abort();
    assert_eq!(run.await.stop(), StopReason::Aborted);
    results(&session)[..2].iter().for_each(|it| assert_has(&it.text(), "did not finish: aborted"));
}

#[tokio::test]
async fn the_parents_permissions_judge_the_childs_calls() {
    let folder = TempDir::new().unwrap();
    let permissions = Permissions::new(Policy::builder(folder.path()).mode(Mode::Ask).build());
    let writing = || Step::call("write", json!({ "path": "a", "content": "" }));
    let model = Scripted::new([
        task("one"),
        writing(),
        Step::say("no"),
        task("two"),
        Step::say("ok"),
        Step::say("done"),
    ]);
    let options = RunOptions::new().tools(&file_tools(&Workspace::new(folder.path())));
    let (_, shown) = say(&parent(&model, options.hook(permissions.clone())), "go").await;
    assert!(!folder.path().join("a").exists());
    assert_has(&shown, "needed approval");
    // The start of the second child did not wipe the record of the parent's turn.
    assert_eq!(permissions.take_unapproved().len(), 1);
}

#[tokio::test]
async fn what_a_child_has_read_does_not_count_as_read_by_the_parent() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("a"), "precious").unwrap();
    let model = Scripted::new([
        task("read a"),
        Step::call("read", json!({ "path": "a" })),
        Step::say("read"),
        Step::call("write", json!({ "path": "a", "content": "blind" })),
        Step::say("done"),
    ]);
    let workspace = Workspace::new(folder.path());
    let options = RunOptions::new().tools(&file_tools(&workspace));
    let task = Task::new().with_own_tools(move || file_tools(&workspace.with_own_reads()));
    say(&Session::builder(model).options(options.tool(task)).build().unwrap(), "go").await;
    assert_eq!(std::fs::read_to_string(folder.path().join("a")).unwrap(), "precious");
}

#[tokio::test]
async fn a_child_that_stops_short_says_so_and_returns_what_it_has() {
    let working = || Step::say("half way").and_call("look", json!({})).usage(Usage::new(100, 0));
    let failure = Step::fail(ProviderError::new(ErrorKind::Auth, "bad key"));
    for (options, third, why, stop) in [
        (RunOptions::new(), failure, "bad key", StopReason::Completed),
        (RunOptions::new().max_rounds(2), working(), "limit of 2 rounds", StopReason::Completed),
        (
            RunOptions::new().hook(Budget::new().tokens(50)),
            working(),
            "budget of 50",
            StopReason::Budget,
        ),
    ] {
        let session =
            parent(&Scripted::new([task("job"), working(), third, Step::say("done")]), options);
        assert_eq!(say(&session, "go").await.0.stop(), stop);
        let report = results(&session).remove(0);
        assert!(report.is_error());
        for part in ["did not finish", why, "- look {} (Ok)", "half way"] {
            assert_has(&report.text(), part);
        }
    }
}

#[tokio::test]
async fn an_abort_reaches_the_child() {
    let model =
        Scripted::new([task("job"), Step::call("look", json!({})), Step::say("so").then_stall()]);
    let session = parent(&model, RunOptions::new());
    let mut run = session.run_turn("go").unwrap();
    while !matches!(run.next().await.unwrap(), Event::ToolProgress { .. }) {}
    session.abort();
    assert_eq!(run.await.stop(), StopReason::Aborted);
    let report = results(&session).remove(0);
    assert_eq!(report.status, ResultStatus::Interrupted);
    assert_has(&report.text(), "did not finish: aborted");
}

/// Defers `look`, and notes all that it hears.
#[derive(Clone, Default)]
struct Watcher(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Hook for Watcher {
    async fn before_request(&self, _: &Turn) -> Result<Vec<Entry>, HookError> {
        self.0.lock().unwrap().push("request".into());
        Ok(Vec::new())
    }

    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        self.0.lock().unwrap().push(call.call().name.clone());
        Ok(if call.call().name == "look" { Verdict::Defer(json!(null)) } else { Verdict::Allow })
    }

    async fn on_end(&self, _: &Turn, _: StopReason) -> Result<(), HookError> {
        self.0.lock().unwrap().push("end".into());
        Ok(())
    }
}

#[tokio::test]
async fn any_agent_is_a_tool_whose_calls_alone_reach_the_callers_hooks() {
    let helper = Scripted::new([Step::call("look", json!({})), Step::say("one"), Step::say("two")]);
    let expert = Agent::builder(helper.clone()).tool(look()).into_tool("expert", "").unwrap();
    let ask = json!({ "prompt": "help" });
    let model = Scripted::new([
        Step::call("expert", ask.clone()),
        Step::call("expert", ask),
        Step::say("done"),
    ]);
    let watcher = Watcher::default();
    let agent = Agent::builder(model).tool(expert).hook(watcher.clone()).build().unwrap();
    agent.run("go").unwrap().await.into_result().unwrap();

    assert_eq!(
        *watcher.0.lock().unwrap(),
        ["request", "expert", "look", "request", "expert", "request", "end"]
    );
    assert_has(&everything_in(&helper.requests()[1]), "a sub-agent cannot wait");
    assert_eq!(helper.requests()[2].messages().len(), 1);
}
